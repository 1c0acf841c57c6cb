"""Refusals that several commands share."""

from __future__ import annotations

from pathlib import Path

from ..errors import InputError


def check_frames(frames: int | None) -> None:
    if frames is not None and frames < 1:
        raise InputError(f"--frames must be at least 1, not {frames}.")


def check_not_source(output: Path, source: str | Path) -> None:
    """Not even --overwrite replaces what is being read."""
    file = Path(str(source).removeprefix("virtual:"))
    if output.is_file() and file.exists() and output.samefile(file):
        raise InputError(f"{output} is the source; write to another file.")
