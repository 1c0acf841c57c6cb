"""NumPy's `.npz`: every array of every frame."""

from __future__ import annotations

import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from ...surfaces import Surfaces


def write(frames: Iterator[Surfaces], path: Path) -> None:
    """A zip file takes one array after the other, each headed by its shape. So frames wait in scratch files."""
    spools: dict[str, _Spool] = {}
    count = 0
    with ExitStack() as stack:
        for count, found in enumerate(frames, 1):
            for name, values in _arrays(found).items():
                if name not in spools:
                    spools[name] = _Spool(stack.enter_context(tempfile.TemporaryFile(dir=path.parent)), values.dtype)
                spools[name].add(count - 1, values)
        with zipfile.ZipFile(path, "w") as archive:
            for name, spool in spools.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    spool.empty_into(member, count)


def _arrays(found: Surfaces) -> dict[str, NDArray]:
    arrays = {name: getattr(found, name) for name in ("depth", "depth_std", "photons", "broadening", "range_m")}
    arrays["points"] = found.points if found.scale and found.fov_deg else None
    arrays |= {name: np.array(getattr(found, name), np.int64) for name in ("sequence", "time_ns")}
    return {name: values for name, values in arrays.items() if values is not None}


class _Spool:
    """One array of each frame. Where a configuration changes, what is smaller or missing is filled up with NaN."""

    def __init__(self, file: IO[bytes], dtype: np.dtype) -> None:
        self._file, self._dtype = file, dtype
        self._runs: list[tuple[range, tuple[int, ...]]] = []  # consecutive frames of one shape

    def add(self, number: int, values: NDArray) -> None:
        first = number
        if self._runs and (self._runs[-1][0].stop, self._runs[-1][1]) == (number, values.shape):
            first = self._runs.pop()[0].start
        self._runs.append((range(first, number + 1), values.shape))
        self._file.write(values.astype(self._dtype, copy=False).tobytes())

    def empty_into(self, member: IO[bytes], count: int) -> None:
        largest = tuple(map(max, zip(*(shape for _, shape in self._runs), strict=True)))
        header = {"descr": self._dtype.str, "fortran_order": False, "shape": (count, *largest)}
        np.lib.format.write_array_header_1_0(member, header)
        self._file.seek(0)
        runs = iter(self._runs)
        numbers, shape = next(runs)
        for number in range(count):
            if number == numbers.stop:
                numbers, shape = next(runs, (numbers, shape))
            values = np.empty(shape if number in numbers else (0,) * len(shape), self._dtype)
            self._file.readinto(values)  # type: ignore[attr-defined]
            if values.shape != largest:
                values = np.pad(
                    values, [(0, gap) for gap in np.subtract(largest, values.shape)], constant_values=np.nan
                )
            member.write(values.tobytes())
        self._file.close()
