"""NumPy's .npy and .npz (the format is described in `numpy.lib.format`). Object arrays are never unpickled."""

from __future__ import annotations

import math
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO

from numpy.lib import format as npy

from ...errors import FileError
from .mapped import Place, mapped, unpacked
from .source import PIECE_BYTES
from .stored import Array, Other, Variable


def variables(path: Path) -> dict[str, Variable]:
    if path.suffix.lower() == ".npy":
        with path.open("rb") as file:
            array = _array(path, file, path.stat().st_size, lambda: path)
        cube = isinstance(array, Array) and len(array.shape) == 3
        return {"": replace(array, axes="rows,cols,bins") if isinstance(array, Array) and cube else array}
    found = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if member.filename.endswith(".npy"):
                with archive.open(member) as file:
                    place = unpacked(partial(_blocks, path, member))
                    found[member.filename.removesuffix(".npy")] = _array(path, file, member.file_size, place)
    return found


def _array(path: Path, file: IO[bytes], size: int, place: Place) -> Variable:
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, fortran, dtype = read_header(file)
    if dtype.kind not in "buif":
        return Other(shape, "pickled objects, which are never loaded" if dtype.hasobject else str(dtype))
    if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize > size - file.tell():
        raise FileError(f"{path} is too short for the array of shape {shape} that it announces; copy or save it again.")
    return mapped(place, file.tell(), shape, dtype, fortran=fortran)


def _blocks(path: Path, member: zipfile.ZipInfo) -> Iterator[bytes]:
    with zipfile.ZipFile(path) as archive, archive.open(member) as file:
        yield from iter(partial(file.read, PIECE_BYTES // 8), b"")
