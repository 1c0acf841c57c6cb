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
from ...geometry import ASSUMED_FOV_DEG
from ...notes import Notify, log
from ...surfaces import Surfaces
from ..output import check_free, new_file

NUMBER = "{frame}"  # in a file's name, it asks for a file for each frame


@dataclass(frozen=True)
class _Format:
    """`module` has `write(surfaces, path, **options)`. A picture takes one frame, and the others an iterator."""

    module: str
    picture: bool = False
    cloud: bool = False
    options: tuple[str, ...] = ()


_FORMATS = {
    ".npz": _Format("arrays"),
    ".16.png": _Format("depth_image", picture=True, options=("step",)),
    ".png": _Format("figure", picture=True, options=("title",)),
    ".ply": _Format("ply", cloud=True),
    ".laz": _Format("las", cloud=True),
    ".las": _Format("las", cloud=True),
    ".mcap": _Format("ros", cloud=True),
}
SUFFIXES = tuple(_FORMATS)


def export(
    surfaces: Surfaces | Iterable[Surfaces],
    path: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    notify: Notify = log,
    **options: Any,
) -> None:
    """Write one frame's surfaces, or any number as they come, in the format that the suffix names.

    A picture shows the last frame. With `{frame}` in the name, each frame gets a file of its own.

    Args:
        notify: Takes a sentence about each thing that a point cloud has to assume. By default it is logged.
        options: `title` for a figure, and `step` for a depth image.
    """
    path, kind = Path(path), _format(path)
    check_export(path, overwrite=overwrite, **options)
    write = import_module(f".{kind.module}", __package__).write
    stream = iter(surfaces if isinstance(surfaces, Iterable) else [surfaces])
    first = next(stream, None)
    if first is None:
        raise InputError("There are no frames to export; give at least one.")
    if not isinstance(first, Surfaces):
        raise InputError(f"export takes Surfaces, not {type(first).__name__}; get them from reconstruct or srt3d.")
    if kind.cloud and first.range_m is None:
        notify("The points are in bins, because the bin width is unknown; --bin-width or a calibration gives metres.")
    if kind.cloud and not first.fov_deg and first.shape != (1, 1):
        notify(f"The points assume a field of view of {ASSUMED_FOV_DEG:g} degrees; --fov gives the true one.")

    def save(frames: Iterator[Surfaces], path: Path) -> None:
        with new_file(path, overwrite=overwrite) as scratch:
            write(deque(frames, 1).pop() if kind.picture else frames, scratch, **options)

    if NUMBER in path.name:
        for number, found in enumerate(chain([first], stream)):
            save(iter([found]), _numbered(path, number))
    else:
        save(chain([first], stream), path)


def check_export(path: str | os.PathLike[str], *, overwrite: bool = False, **options: Any) -> bool:
    """Refuse, before work is spent, what `export` would. Returns whether it writes every frame, or only the last."""
    path, kind = Path(path), _format(path)
    if unknown := options.keys() - kind.options:
        raise InputError(f"{path} is of a format that has no {', '.join(sorted(unknown))}; leave that out.")
    check_free(_numbered(path, 0), overwrite=overwrite)
    return NUMBER in path.name or not kind.picture


def _format(path: str | os.PathLike[str]) -> _Format:
    for suffix, found in _FORMATS.items():
        if Path(path).name.lower().endswith(suffix):
            return found
    raise FileError(f"{path} names no format to export; end it in {', '.join(SUFFIXES)}.")


def _numbered(path: Path, number: int) -> Path:
    return path.with_name(path.name.replace(NUMBER, f"{number:06}"))
