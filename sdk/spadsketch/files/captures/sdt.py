"""Becker & Hickl's .sdt. The fields' names and places are those of the makers' SPC_data_file_structure.h, as the
sdtfile package has them; that package reads every block whole.
"""

from __future__ import annotations

import io
import math
import struct
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ...errors import FileError
from .cubes import cube_source
from .mapped import mapped, unpacked, unzipped
from .source import Source
from .stored import Array, Channel, Other, Variable

# revision, data_block_offs, no_of_data_blocks, meas_desc_block_offs and _length, header_valid, reserved1
_FILE_HEADER = struct.Struct("<H12xIH4xI2xHHI")
# data_offs_ext, next_block_offs_ext, data_offs, next_block_offs, block_type, meas_desc_block_no, block_length
_BLOCK_HEADER = struct.Struct("<BBIIHH4xI")
# tac_r, tac_g, adc_re; scan_x, _y, _rx, _ry; image_x, _y, _rx, _ry. Old files end before the last ones.
_MEASUREMENT = struct.Struct("<64xfh12xH89x4i120x4i")
_VALID, _MANY_BLOCKS, _WIDE_OFFSETS = 0x5555, 0x7FFF, 15
_HISTOGRAMS = (0x00, 0x10, 0x60)  # in a block's type: decay, page and image
_DTYPES = {0x000: "<u2", 0x100: "<u4", 0x200: "<f8"}
_ZIPPED, _LZ4 = 0x1000, 0x4000
_MAX_CHANNELS = 1 << 12


def variables(path: Path) -> dict[str, Variable]:
    """One channel for each block, and for each detector that is routed into a block."""
    found: list[Variable] = []
    with path.open("rb") as file:
        revision, at, blocks, descriptions, width, valid, many = _FILE_HEADER.unpack(file.read(_FILE_HEADER.size))
        if valid != _VALID:
            raise ValueError("its header is not marked as valid")
        for _ in range(many if blocks == _MANY_BLOCKS else blocks):
            file.seek(at)
            high, next_high, start, at, kind, number, size = _BLOCK_HEADER.unpack(file.read(_BLOCK_HEADER.size))
            if revision & 0xF >= _WIDE_OFFSETS:
                start, at = start + (high << 32), at + (next_high << 32)
            file.seek(descriptions + number * width)
            description = file.read(width).ljust(_MEASUREMENT.size, b"\0")
            for channel in _channels(path, range(start, at), kind, size, description):
                found.append(channel)
                if len(found) > _MAX_CHANNELS:
                    raise FileError(f"{path} holds over {_MAX_CHANNELS:,} channels, the limit; save fewer in one file.")
    return {str(number): channel for number, channel in enumerate(found)}


def _channels(path: Path, span: range, kind: int, size: int, description: bytes) -> Iterator[Variable]:
    if kind & 0xF0 not in _HISTOGRAMS or kind & _LZ4:
        yield Other((size,), "LZ4-compressed bytes" if kind & _LZ4 else "bytes that are not histograms")
        return
    tac_range_s, tac_gain, bins, *sizes = _MEASUREMENT.unpack_from(description)
    dtype, bins = np.dtype(_DTYPES[kind & 0xF00]), bins or 1 << 16
    tick_ps = tac_range_s * 1e12 / (tac_gain * bins) if tac_gain > 0 and 0 < tac_range_s < math.inf else None
    detectors, rows, cols = _layout(size // (dtype.itemsize * bins), sizes)
    if kind & _ZIPPED:
        place, start = unpacked(partial(_unzipped, path, span, size)), 0
    elif span.start + size <= path.stat().st_size:
        place, start = lambda: path, span.start
    else:
        raise ValueError("it ends inside a block")
    for detector in range(detectors):
        offset = start + detector * rows * cols * bins * dtype.itemsize
        array = mapped(place, offset, (rows, cols, bins), dtype, fortran=False)
        yield Channel(array.shape, f"{dtype.name} counts", partial(_source, path, array, tick_ps))


def _layout(histograms: int, sizes: list[int]) -> tuple[int, int, int]:
    """Detectors, rows and columns: those of the scan or the image that fill the block, else a line of curves."""
    for routed in (False, True):
        for cols, rows, across, down in (sizes[:4], sizes[4:]):
            layout = across * down if routed else 1, rows, cols
            if min(layout) > 0 and math.prod(layout) == histograms:
                return layout
    return 1, 1, histograms


def _source(path: Path, array: Array, tick_ps: float | None) -> Source:
    return replace(cube_source(path, array, ("rows", "cols", "bins")), tick_ps=tick_ps)


def _unzipped(path: Path, span: range, size: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        file.seek(span.start)
        packed = io.BytesIO(file.read(min(len(span), path.stat().st_size)))
    with zipfile.ZipFile(packed) as archive:
        member = archive.infolist()[0]
    if member.file_size != size:
        raise ValueError(f"a block of {size} bytes unpacks to {member.file_size}")
    yield from unzipped(packed, member)
