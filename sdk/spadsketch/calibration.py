"""What is known about one sensor, beyond its pulse."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .errors import InputError
from .frame import Frame
from .irf import IRF
from .surfaces import Surfaces


@dataclass(frozen=True, eq=False)
class Calibration:
    """Estimators take one in place of an IRF: they call `prepare`, fit with `irf` and `background`, then `locate`.

    Attributes:
        background: (bins,) the share of the background in each bin; None where it is flat over the live range.
    """

    irf: IRF
    background: NDArray[np.float64] | None = None

    def prepare(self, frame: Frame) -> Frame:
        """The frame to fit. Refuses one that this calibration was not made for."""
        if self.background is not None and self.background.shape != (frame.bins,):
            raise InputError(f"The calibration has {self.background.size} bins, but the frame has {frame.bins}.")
        return frame

    def locate(self, surfaces: Surfaces, frame: Frame) -> Surfaces:
        """The surfaces that were found in `frame`, with what this calibration adds."""
        return surfaces
