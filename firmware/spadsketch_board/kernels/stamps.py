"""Adds time stamps to their pixels' sums, or only counts them into histograms."""

from . import decorator, indent, phase
from .layout import Layout

# `entry` arrives as the number of stamps, so that the hottest locals come first. Returns those out of range.
_TEMPLATE = """
{decorator}
def {name}(entry: int, sums: ptr32, table: {table}, stamps: ptr16) -> int:
    {prologue}
    at = entry + entry
    rejected = 0
    while at:
        at -= 2
        time = stamps[at]{gate}
        entry = stamps[at + 1]
        if ({last_pixel} - entry | {last_bin} - time{early}) >> 31:
            rejected += 1
            continue
        {body}
    return rejected
"""


def add_stamps(layout: Layout) -> str:
    count = layout.word(0)
    body = [layout.select("entry")] + (_by_rows(layout) if layout.rows else _by_entries(layout))
    body += [f"entry = {count} + 1", f"{count} = entry", f"if not entry & {(1 << layout.split) - 1}:"]
    return _function(layout, "add_stamps", body + _deeper(layout.flush()))


def count_stamps(layout: Layout) -> str:
    """The same signature, but `sums` is a histogram for each pixel."""
    return _function(
        layout, "count_stamps", [f"entry = entry * {layout.config['bins']} + time", _add("sums[entry]", "+ 1")]
    )


def _function(layout: Layout, name: str, body: list) -> str:
    return _TEMPLATE.format(
        decorator=decorator(layout.viper),
        name=name,
        table="ptr32" if layout.lanes else "ptr16",
        prologue=layout.prologue() + ("; rows = int(table)" if layout.rows else ""),
        gate=f" - {layout.offset}" if layout.offset else "",
        last_pixel=layout.span - 1,
        last_bin=layout.config["bins"] - 1,
        early=" | time" if layout.offset > 0 else "",
        body=indent(body, 2),
    )


def _add(element: str, term: str) -> str:
    return f"{element} = {element} {term}"  # viper makes `+=` on an element 28 cycles slower


def _deeper(lines: list) -> list:
    return ["    " + line for line in lines]


def _by_entries(layout: Layout) -> list:
    lines = []
    for j, find in enumerate(phase.entries(layout)):
        lines += find
        if layout.lanes:
            lines.append(_add(layout.word(1 + j), "+ table[entry]"))
        else:
            lines.append(_add(layout.low(2 * j), "+ table[entry + entry]"))
            lines.append(_add(layout.low(2 * j + 1), "+ table[entry + entry + 1]"))
    return lines


def _by_rows(layout: Layout) -> list:
    pointer = "ptr32" if layout.lanes else "ptr16"
    words = layout.first_high - 1

    def half(row: str, mirrored: bool) -> list:
        lines = [f"table = {pointer}(rows + {row} * {2 * layout.slots})"]
        for k in range(words):
            negated = mirrored and layout.holds_sines(k)
            lines.append(_add(layout.word(1 + k), f"- table[{k}] + entry" if negated else f"+ table[{k}]"))
        return _deeper(lines)

    mirrored = [f"    entry = {layout.mirror_bias()}"] + half(f"({layout.table_size} - time)", True)
    return [f"if time < {layout.rows}:"] + half("time", False) + ["else:"] + mirrored
