"""The results of an unfinished sweep, so that it can go on after a kill."""

from __future__ import annotations

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec

from ..errors import FileError
from .results import Result

_HEADER = b"spadsketch sweep journal\n"


def fingerprint(*values: Any) -> str:
    """Of dataclasses and plain values, the same in every process."""
    text = json.dumps(values, default=lambda value: value.tolist() if hasattr(value, "tolist") else asdict(value))
    return hashlib.sha256(text.encode()).hexdigest()[:32]


class Journal:
    """A JSON line for each result, under the fingerprint of all that decides it. With no path, nothing is kept on disk.

    A line that a kill cut short is passed over, and so is one that another version wrote.
    """

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self.results: dict[str, Result | None] = {}
        self._path, self._version = Path(path) if path else None, version("spadsketch")
        if self._path and self._path.exists():
            self._read(self._path)

    def add(self, key: str, result: Result | None) -> None:
        self.results[key] = result
        if self._path:
            with self._path.open("ab") as file:  # the opening newline ends a line that was cut
                line = json.dumps([self._version, key, result and asdict(result)]).encode()
                file.write((b"\n" if file.tell() else _HEADER) + line)

    def _read(self, path: Path) -> None:
        with path.open("rb") as file:
            if not _HEADER.startswith(file.read(len(_HEADER))):
                raise FileError(f"{path} is in the way of the sweep's journal; move it, or choose another output.")
            if file.tell() < len(_HEADER):
                path.write_bytes(b"")
            for line in file:
                with suppress(ValueError, TypeError):
                    written_by, key, result = json.loads(line)
                    if written_by == self._version:
                        self.results[key] = msgspec.convert(result, Result | None)
