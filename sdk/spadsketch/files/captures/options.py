"""The choices that a file leaves open, as a program or a person gives them."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from ... import units
from ...errors import InputError

Amount = float | str  # ticks, or text with a unit


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each may be text, as on the command line. Plain numbers on the time axis are the file's own ticks.

    Attributes:
        variable: The array to import, or the arrays of a list: "pixel,time" or "row,col,time" by their names.
        gate: (start, stop), or "START:STOP". Photons outside it are dropped; `stop` is outside.
        bin_size: Ticks in one bin.
        bin_width: The length of one tick, such as "8ps".
        period: The laser's, such as "40MHz".
        live: Where there is background, written like the gate.
        axes: A name for each axis of an array: rows, cols, bins, pixels, or frames, which are added up.
        columns: A name for each column of a table of photons: time, pixel, row, col, or - for one to skip.
        shape: (rows, cols), or "ROWSxCOLS", for pixels that come as a list.
        channel: The detector, from 0.
        time_unit: The unit of time stamps that are not ticks, such as "ns".
    """

    variable: str | None = None
    gate: Sequence[Amount] | str | None = None
    bin_size: Amount | None = None
    bin_width: str | None = None
    period: Amount | None = None
    live: Sequence[Amount] | str | None = None
    axes: Sequence[str] | str | None = None
    columns: Sequence[str] | str | None = None
    shape: Sequence[int] | str | None = None
    channel: int | str | None = None
    time_unit: str | None = None

    @property
    def tick_ps(self) -> float | None:
        if self.bin_width is None:
            return None
        width = units.quantity(str(self.bin_width), "s") * 1e12
        if not 0 < width < math.inf:
            raise InputError(f"--bin-width must be a positive time such as 8ps, not {self.bin_width}.")
        return width

    @property
    def image(self) -> tuple[int, int] | None:
        if self.shape is None:
            return None
        rows, cols = (whole(side, "--shape", least=1) for side in pair(self.shape, "[xX,]", "--shape", "32x64"))
        return rows, cols


def names(value: Sequence[str] | str) -> tuple[str, ...]:
    return tuple(name.strip() for name in (value.split(",") if isinstance(value, str) else value))


def pair(value: Sequence[Amount] | str, separator: str, option: str, example: str) -> Sequence[Amount]:
    parts = re.split(separator, value) if isinstance(value, str) else value
    if not hasattr(parts, "__len__") or len(parts) != 2 or "" in parts:
        raise InputError(f"{option} takes two values, such as {example}, not {value}.")
    return parts


def whole(value: Amount, option: str, *, least: int) -> int:
    number, unit = units.split(str(value))
    if unit or not number.is_integer() or number < least:
        raise InputError(f"{option} takes whole numbers from {least}, not {value}.")
    return int(number)


def ticks(value: Amount, option: str, tick_ps: float | None) -> float:
    """A number of ticks, a time, or the frequency of that time, in ticks."""
    number, unit = units.split(str(value))
    if not 0 <= number < 2**53 or (number == 0 and unit.endswith("Hz")):
        raise InputError(f"{option} cannot be {value}; give a positive amount.")
    if not unit:
        return number
    seconds = 1 / units.quantity(str(value), "Hz") if unit.endswith("Hz") else units.quantity(str(value), "s")
    if tick_ps is None:
        raise InputError(f"{option} {value} needs the length of the file's ticks; give it as in --bin-width 8ps.")
    return round(seconds * 1e12 / tick_ps, 6)


def interval(value: Sequence[Amount] | str, option: str, tick_ps: float | None) -> range:
    """The ticks from START up to STOP."""
    start, stop = (math.ceil(ticks(end, option, tick_ps)) for end in pair(value, ":", option, "1000:8000"))
    if start >= stop:
        raise InputError(f"{option} must start before it stops, which {value} does not.")
    return range(start, stop)
