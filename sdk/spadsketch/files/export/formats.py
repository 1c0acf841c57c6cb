"""Which writer takes which file."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any

from ...errors import FileError, InputError
from ...surfaces import Surfaces
from ..output import check_free, new_file

NUMBER = "{frame}"  # in a file's name, it asks for a file for each frame


@dataclass(frozen=True)
class Format:
    """`module` has `write(surfaces, path, **options)`, which takes an iterator of frames if the format is a `stream`."""

    module: str
    stream: bool = False
    options: tuple[str, ...] = ()


_FORMATS = {
    ".npz": Format("arrays", stream=True),
    ".png": Format("figure", options=("title",)),
}
SUFFIXES = tuple(_FORMATS)


def format_of(path: str | os.PathLike[str]) -> Format:
    for suffix, found in _FORMATS.items():
        if Path(path).name.lower().endswith(suffix):
            return found
    raise FileError(f"{path} names no format to export; end it in {', '.join(SUFFIXES)}.")


def export(
    surfaces: Surfaces | Iterable[Surfaces], path: str | os.PathLike[str], *, overwrite: bool = False, **options: Any
) -> None:
    """Write one frame's surfaces, or any number as they come, in the format that the suffix names.

    A format that holds one frame gets the last, unless the name has `{frame}` in it: then each frame gets a file.

    Args:
        options: `title` for a figure.
    """
    path, kind = Path(path), format_of(path)
    if unknown := options.keys() - kind.options:
        raise InputError(f"{path.suffix} files have no {', '.join(sorted(unknown))}; leave it out.")
    write = import_module(f".{kind.module}", __package__).write

    def save(frames: Iterator[Surfaces], path: Path) -> None:
        with new_file(path, overwrite=overwrite) as scratch:
            write(frames if kind.stream else deque(frames, 1).pop(), scratch, **options)

    if NUMBER in path.name:
        for number, found in enumerate(_frames(surfaces)):
            save(iter([found]), path.with_name(path.name.replace(NUMBER, f"{number:06}")))
    else:
        check_free(path, overwrite=overwrite)
        save(_frames(surfaces), path)


def _frames(surfaces: Surfaces | Iterable[Surfaces]) -> Iterator[Surfaces]:
    """At least one."""
    frames = iter(surfaces if isinstance(surfaces, Iterable) else [surfaces])
    first = next(frames, None)
    if first is None:
        raise InputError("There are no frames to export; give at least one.")
    if not isinstance(first, Surfaces):
        raise InputError(f"export takes Surfaces, not {type(first).__name__}; get them from reconstruct or srt3d.")
    return chain([first], frames)
