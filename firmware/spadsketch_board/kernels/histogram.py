"""Folds a piece of one pixel's histogram into its sums."""

from spadsketch_wire.words import MAX_COUNT

from . import decorator, indent, phase
from .layout import Layout

# `entry` arrives as the pixel, and `counts[lag]` is its bin 0. Returns the counts that fell outside the image or the
# gate, or past the largest count.
_TEMPLATE = """
{decorator}
def fold(entry: int, sums: ptr32, table: ptr16, counts: ptr32, at: int, stop: int, lag: int, clear: int) -> int:
    {prologue}
    inside = entry >= 0 and entry < {span}
    if inside:
        {select}
        {flush}
    rejected = 0
    while at < stop:
        count = counts[at]
        at += 1
        if not count:
            continue
        if clear:
            counts[at - 1] = 0
        if count < 0 or count > {most}:
            count = {most}
            time = -1
        else:
            time = at - 1 - lag
        if not inside or time < 0 or time >= {bins} or count > {most} - {total}:
            rejected = rejected + count if count < {most} - rejected else {most}
            continue
        {total} = {total} + count
        upper = count >> {split}
        count &= {mask}
        {additions}
    return rejected
"""

_ADDITION = """value = table[entry + entry + {part}]
part = {low} + count * value
{low} = part & {mask}
{high} = {high} + upper * value + (part >> {split})"""


def fold(layout: Layout) -> str:
    parts = {"split": layout.split, "mask": (1 << layout.split) - 1}
    additions = []
    for j, find in enumerate(phase.entries(layout)):
        additions += find
        for part in range(2):
            slot = j * layout.pitch + part * layout.to_sine
            additions += _ADDITION.format(part=part, low=layout.low(slot), high=layout.high(slot), **parts).split("\n")
    return _TEMPLATE.format(
        decorator=decorator(layout.viper),
        prologue=layout.prologue(),
        span=layout.span,
        select=layout.select("entry"),
        flush=indent(layout.flush(), 2),
        most=MAX_COUNT,
        bins=layout.config["bins"],
        total=layout.word(0),
        additions=indent(additions, 2),
        **parts,
    )
