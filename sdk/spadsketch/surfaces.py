"""What an estimator finds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Surfaces:
    """The surfaces along each pixel's ray, nearest first. Arrays are (rows, cols, surfaces), with NaN for none.

    Attributes:
        depth: In bins from the start of the gate.
        depth_std: The standard deviation of `depth`, in bins.
        photons: The signal photons that came from the surface.
    """

    depth: NDArray[np.float32]
    depth_std: NDArray[np.float32]
    photons: NDArray[np.float32]
