"""The options of every command that takes a capture."""

from __future__ import annotations

import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cyclopts import Group, Parameter

if TYPE_CHECKING:
    from ..files.captures import Capture

_QUIET_S = 0.3  # a shorter read shows no bar


# Every field is text, which `open_capture` parses: cyclopts would round 8.7 for an int, and knows no units.
@Parameter(name="*", group=Group("Capture"))
@dataclass(frozen=True, kw_only=True)
class CaptureOptions:
    """How to read a file of histograms or time stamps.

    Attributes:
        variable: The array to import, or a list's arrays in the order pixel,time or row,col,time.
        gate: START:STOP, in the file's ticks or with units (1000:8000, 10ns:60ns). Other photons are dropped.
        bin_size: The file's ticks in one bin, or a time (4, 100ps).
        bin_width: The length of one tick of the file (8ps).
        period: The laser's period or rate (25ns, 40MHz).
        live: START:STOP of the background, where the range that was found is wrong.
        axes: The array's axes in order, from rows, cols, bins, pixels and frames (bins,rows,cols).
        columns: The columns of a table of photons, from time, pixel, row, col and - (row,col,time), or of one
            histogram (-,counts).
        shape: ROWSxCOLS, where the pixels come as a list.
        channel: The detector of a .ptu or .sdt file, from 0.
        time_unit: The unit of time stamps that are not ticks (ns).
    """

    variable: str | None = None
    gate: str | None = None
    bin_size: str | None = None
    bin_width: str | None = None
    period: str | None = None
    live: str | None = None
    axes: str | None = None
    columns: str | None = None
    shape: str | None = None
    channel: str | None = None
    time_unit: str | None = None

    def given(self) -> dict[str, str]:
        """The options that were set."""
        return {name: value for name, value in asdict(self).items() if value is not None}

    def arguments(self) -> dict[str, Any]:
        """What `open_capture` takes: the options, and a progress bar on stderr for long reads."""
        return {**self.given(), "progress": _Bar()}

    def open(self, path: str | Path) -> Capture:
        from ..files.captures import open_capture

        return open_capture(path, **self.arguments())


class _Bar:
    """Redraws one line at each call. It holds no thread or terminal state, so a read that fails leaves none behind."""

    def __init__(self) -> None:
        self._began: float | None = None

    def __call__(self, done: int, total: int) -> None:
        from rich.console import Console
        from rich.control import Control, ControlType
        from rich.progress_bar import ProgressBar

        self._began = self._began or time.monotonic()
        console = Console(stderr=True)
        if console.is_terminal and time.monotonic() - self._began > _QUIET_S:
            console.control(Control((ControlType.ERASE_IN_LINE, 2)))
            if done < total:
                console.print(f"Reading {done / total:4.0%} ", ProgressBar(total, done, width=40), end="")
                console.control(Control(ControlType.CARRIAGE_RETURN))
        if done == total:
            self._began = None
