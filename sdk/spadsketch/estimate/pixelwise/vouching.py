"""Pixels with too few photons for any test."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ..._jit import kernel, spread
from ..detecting.few import FEWEST

_GRAIN = 65536  # pixels


def drop_unvouched(fit: NDArray[np.float32], counts: NDArray[np.uint32], reach: float) -> None:
    """Clear such a pixel, unless the neighbours on two opposite sides passed their tests within `reach` of its depth.

    Args:
        fit: (values, rows, cols, surfaces) with depth first, and at most one surface in an untested pixel.
    """
    spread(_drop, len(counts), fit, counts, reach, grain=-(-_GRAIN // counts.shape[1]))


@kernel
def _drop(start: int, stop: int, fit: NDArray, counts: NDArray, reach: float) -> None:
    (height, width), untested = counts.shape, np.empty(counts.shape[1], np.intp)
    for i in range(start, stop):
        size = 0
        for j in range(width):
            untested[np.uintp(size)] = j
            size += (counts[i, j] > 0) & (counts[i, j] < FEWEST)  # a branch would be a coin toss
        for n in range(size):
            j, sides = untested[n], 0
            for side in range(4):
                row, col = i + (-1, 1, 0, 0)[side], j + (0, 0, -1, 1)[side]
                if 0 <= row < height and 0 <= col < width and counts[row, col] >= FEWEST:
                    for k in range(fit.shape[3]):
                        sides |= (abs(fit[0, row, col, k] - fit[0, i, j, 0]) <= reach) << side
            if sides & 0b0011 != 0b0011 and sides & 0b1100 != 0b1100:
                for value in range(len(fit)):
                    fit[value, i, j, 0] = np.nan
