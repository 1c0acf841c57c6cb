"""Raw measurements, before they are sketched."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Photons:
    """Time stamps in `range(bins)`, each with its row-major pixel index, in any order."""

    pixels: NDArray[np.int64]
    times: NDArray[np.int64]
    shape: tuple[int, int]
    bins: int


@dataclass(frozen=True, eq=False)
class Histograms:
    """(pixels, bins) counts of consecutive pixels, from the row-major index `first`."""

    counts: NDArray
    first: int
