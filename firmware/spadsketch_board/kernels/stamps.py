"""Adds time stamps to their pixels' sums."""

from . import decorator, indent, phase
from .layout import Layout

# `entry` arrives as the number of stamps, so that the three hottest locals come first. Returns those out of range.
_TEMPLATE = """
{decorator}
def add_stamps(entry: int, sums: ptr32, table: {table}, stamps: ptr16) -> int:
    {prologue}
    end = 2 * entry
    at = 0
    rejected = 0
    while at < end:
        time = stamps[at]{gate}
        entry = stamps[at + 1]
        at += 2
        if entry >= {span} or time >= {bins}{early}:
            rejected += 1
            continue
        {select}
        {additions}
        entry = {count} + 1
        {count} = entry
        if not entry & {flush_mask}:
            {flush}
    return rejected
"""


def source(layout: Layout) -> str:
    additions = []
    for j, lines in enumerate(phase.entries(layout)):
        additions += lines
        if layout.lanes:
            terms = [(1 + j, "entry")]
        else:
            terms = [(1 + 2 * j, "entry + entry"), (2 + 2 * j, "entry + entry + 1")]
        for index, entry in terms:  # written out, because viper makes `+=` on an element 28 cycles slower
            additions.append(f"{layout.word(index)} = {layout.word(index)} + table[{entry}]")
    return _TEMPLATE.format(
        decorator=decorator(layout.viper),
        table="ptr32" if layout.lanes else "ptr16",
        prologue=layout.prologue(),
        gate=f" - {layout.offset}" if layout.offset else "",
        early=" or time < 0" if layout.offset > 0 else "",
        span=layout.span,
        bins=layout.config["bins"],
        select=layout.select("entry"),
        additions=indent(additions, 2),
        count=layout.word(0),
        flush_mask=(1 << layout.split) - 1,
        flush=indent(layout.flush(), 3),
    )
