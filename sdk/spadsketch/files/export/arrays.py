"""NumPy's `.npz`: every array of every frame."""

from __future__ import annotations

import tempfile
import zipfile
from array import array
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ...surfaces import Surfaces


def write(frames: Iterator[Surfaces], path: Path) -> None:
    """A zip file takes one array after the other, each headed by its shape. So frames wait in scratch files."""
    first = next(frames)
    layers = array("B")
    with ExitStack() as stack:
        spools = {name: stack.enter_context(tempfile.TemporaryFile(dir=path.parent)) for name in _arrays(first)}
        for found in chain([first], frames):
            if (found.shape, found.unit) != (first.shape, first.unit):
                raise InputError(
                    f"Frame {len(layers)} changes the image's size or unit, which one array cannot hold; "
                    "put {frame} in the name to get a file for each."
                )
            layers.append(found.depth.shape[2])
            for name, values in _arrays(found).items():
                spools[name].write(np.ascontiguousarray(values).data)
        with zipfile.ZipFile(path, "w") as archive:
            for name, like in _arrays(first).items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    _copy(spools[name], member, like, layers)
                spools[name].close()


def _arrays(found: Surfaces) -> dict[str, NDArray]:
    arrays: dict[str, NDArray] = {name: getattr(found, name) for name in ("depth", "depth_std", "photons")}
    if found.range_m is not None:
        arrays["range_m"] = found.range_m
        if found.fov_deg:
            arrays["points"] = found.points
    return arrays | {"sequence": np.array(found.sequence, np.int64), "time_ns": np.array(found.time_ns, np.int64)}


def _copy(spool: IO[bytes], member: IO[bytes], like: NDArray, layers: array[int]) -> None:
    """Frames with fewer surfaces than the others are filled up with NaN."""

    def shape(surfaces: int) -> tuple[int, ...]:
        return (*like.shape[:2], surfaces, *like.shape[3:]) if like.ndim else ()

    most = max(layers)
    header = {"descr": like.dtype.str, "fortran_order": False, "shape": (len(layers), *shape(most))}
    np.lib.format.write_array_header_1_0(member, header)
    spool.seek(0)
    for surfaces in layers:
        values = np.empty(shape(surfaces), like.dtype)
        spool.readinto(values)  # type: ignore[attr-defined]
        if values.shape != shape(most):
            values = np.concatenate([values, np.full(shape(most - surfaces), np.nan, like.dtype)], 2)
        member.write(values.tobytes())
