"""The points of one frame as a table, which every point-cloud format writes."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ...errors import InputError
from ...geometry import ASSUMED_FOV_DEG, AXES
from ...surfaces import Surfaces


def record(coordinate: DTypeLike) -> np.dtype:
    """Little-endian and without gaps. `intensity` is in photons, and `surface` counts from the nearest."""
    fields = [
        ("intensity", "<f4"),
        ("range_std", "<f4"),
        *((name, "<u4") for name in ("row", "col", "surface", "frame")),
    ]
    return np.dtype([*((axis, coordinate) for axis in "xyz"), *fields])


def table(found: Surfaces, number: int, coordinate: DTypeLike) -> NDArray[np.void]:
    """A record for each surface that is there, in frame `number`."""
    there = np.flatnonzero(np.isfinite(found.depth))
    rows = np.empty(there.size, record(coordinate))
    rows["x"], rows["y"], rows["z"] = found.points.reshape(-1, 3).take(there, 0).T
    rows["intensity"], rows["range_std"] = found.photons.take(there), found.distance_std.take(there)
    rows["row"], rows["col"], rows["surface"] = np.unravel_index(there, found.depth.shape)
    rows["frame"] = number
    return rows


def numbered(first: Surfaces, rest: Iterator[Surfaces]) -> Iterator[tuple[int, Surfaces]]:
    """Frames that can share one cloud."""
    yield 0, first
    for number, found in enumerate(rest, 1):
        if found.unit != first.unit:
            raise InputError(
                f"Frame {number} is in {found.unit}, and those before it in {first.unit}; "
                "put {frame} in the name to get a file for each."
            )
        yield number, found


def description(found: Surfaces) -> str:
    """What a reader needs to make sense of the coordinates."""
    angles = " x ".join(f"{angle:g}" for angle in found.fov_deg or (ASSUMED_FOV_DEG,))
    return f"unit {found.unit}; {AXES}; field of view {angles} degrees{'' if found.fov_deg else ' (assumed)'}"
