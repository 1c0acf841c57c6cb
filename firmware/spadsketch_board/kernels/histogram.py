"""Folds a piece of one pixel's histogram into its sums."""

from spadsketch_wire.words import MAX_COUNT

from . import decorator, indent, phase
from .layout import Layout

# `entry` arrives as the pixel. Returns the counts that fell outside the image or the gate, or past the largest count.
_TEMPLATE = """
{decorator}
def add_histogram(entry: int, sums: ptr32, table: ptr16, counts: ptr32, first: int, size: int) -> int:
    {prologue}
    inside = entry >= 0 and entry < {span}
    if inside:
        {select}
        {flush}
    rejected = 0
    for at in range(size):
        count = counts[at]
        if not count:
            continue
        if count < 0 or count > {most}:
            count = {most}
            time = -1
        else:
            time = first + at - {offset}
        if not inside or time < 0 or time >= {bins} or count > {most} - {total}:
            rejected = rejected + count if count < {most} - rejected else {most}
            continue
        {total} = {total} + count
        upper = count >> {split}
        count &= {mask}
        {additions}
    return rejected
"""

_ADDITION = """for k in range({first}, {last}):
    value = table[entry + entry + (k & 1)]
    part = {low} + count * value
    {low} = part & {mask}
    {high} = {high} + upper * value + (part >> {split})"""


def source(layout: Layout) -> str:
    parts = {"split": layout.split, "mask": (1 << layout.split) - 1}
    low, high = layout.low("k"), layout.word(f"{layout.high} + k")
    additions = []
    for j, lines in enumerate(phase.entries(layout)):
        additions += lines + _ADDITION.format(first=2 * j, last=2 * j + 2, low=low, high=high, **parts).split("\n")
    return _TEMPLATE.format(
        decorator=decorator(layout.viper),
        prologue=layout.prologue(),
        span=layout.span,
        select=layout.select("entry"),
        flush=indent(layout.flush(), 2),
        most=MAX_COUNT,
        offset=layout.offset,
        bins=layout.config["bins"],
        total=layout.word(0),
        additions=indent(additions, 2),
        **parts,
    )
