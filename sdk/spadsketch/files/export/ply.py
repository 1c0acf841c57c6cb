"""Binary PLY: one cloud of all the frames."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from ...surfaces import Surfaces
from .cloud import description, numbered, record, table

_COORDINATE = "<f8"  # floats would lose the millimetre at 10 km
_TYPES = {"<f8": "double", "<f4": "float", "<u4": "uint"}
_DIGITS = 20  # room for the count, which is known last


def write(frames: Iterator[Surfaces], path: Path) -> None:
    first = next(frames)
    with path.open("wb") as file:
        file.write(_header(first, 0))
        count = 0
        for number, found in numbered(first, frames):
            rows = table(found, number, _COORDINATE)
            file.write(rows.data)
            count += rows.size
        file.seek(0)
        file.write(_header(first, count))


def _header(found: Surfaces, count: int) -> bytes:
    """Its length does not depend on `count`: a comment takes up the slack."""
    lines = [
        "ply",
        "format binary_little_endian 1.0",
        f"comment spadsketch: {description(found)}{' ' * (_DIGITS - len(str(count)))}",
        f"element vertex {count}",
        *(f"property {_TYPES[kind]} {name}" for name, kind, *_ in record(_COORDINATE).descr),
        "end_header\n",
    ]
    return "\n".join(lines).encode()
