"""LAS 1.4 and its compressed form LAZ: one cloud of all the frames, in point format 6."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..._extras import require
from ...errors import InputError
from ...surfaces import Surfaces
from .cloud import description, numbered, table

laspy = require("laspy", extra="files")

_STEP = 5e-5  # coordinates are 32-bit multiples of this, which reach 107 km either way from the file's offset
_REACH = _STEP * (2**31 - 1)
_EXTRA = ("range_std", "row", "col", "frame")
_GPS_S = 315_964_800 - 18 + 10**9  # Unix time at zero of adjusted GPS time, with the leap seconds up to 2017


def write(frames: Iterator[Surfaces], path: Path) -> None:
    first = next(frames)
    header, seen = laspy.LasHeader(version="1.4", point_format=6), table(first, 0, float)
    header.scales = np.full(3, _STEP)
    header.offsets = np.array([np.round(np.median(seen[axis]), -3) if seen.size else 0 for axis in "xyz"])
    header.generating_software = "spadsketch"
    header.global_encoding.gps_time_type = laspy.header.GpsTimeType.STANDARD
    header.vlrs.append(laspy.VLR("LASF_Spec", 3, "Text area description", description(first).encode()))
    header.add_extra_dims([laspy.ExtraBytesParams(name, seen.dtype[name]) for name in _EXTRA])
    header.add_extra_dim(laspy.ExtraBytesParams("photons", np.float32))
    with laspy.open(path, "w", header=header) as writer:
        for number, found in numbered(first, frames):
            rows = table(found, number, float)
            points = laspy.ScaleAwarePointRecord.zeros(rows.size, header=header)
            for axis, offset in zip("xyz", header.offsets, strict=True):
                if (abs(rows[axis] - offset) > _REACH).any():
                    raise InputError(f"Frame {number} spreads over more than LAS can hold; export it as .ply.")
                points[axis.upper()] = np.rint((rows[axis] - offset) / _STEP).astype(np.int32)
            for name in _EXTRA:
                points[name] = rows[name]
            points["photons"] = rows["intensity"]
            points["intensity"] = np.rint(rows["intensity"].clip(0, 2**16 - 1)).astype(np.uint16)
            there = np.isfinite(found.depth)
            points["return_number"] = there.cumsum(-1)[there]
            points["number_of_returns"] = there.sum(-1)[rows["row"], rows["col"]]
            points["gps_time"] = np.full(rows.size, found.time_ns / 1e9 - _GPS_S)
            writer.write_points(points)
