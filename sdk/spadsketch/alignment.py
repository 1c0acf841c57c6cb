"""Takes each pixel's offset out of its sketch, so that neighbours agree on the depth of one surface.

The noise turns too. Under glare it is then no longer the background's, so tests of single pixels do without this.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from .config import Config
from .frame import Frame
from .irf import IRF

_NEGLIGIBLE = 1e-6  # a background's sketch below the precision of a frame's


class Alignment:
    """A delay turns harmonic j of a return by exp(i w_j offset). The background's part of the sketch stays put."""

    def __init__(self, config: Config, offsets: NDArray, irf: IRF, background: NDArray | None) -> None:
        omega, time = 2 * np.pi * np.array(config.harmonics) / config.period, np.arange(config.bins)
        if background is None:
            background = np.clip(config.period - time, 0, 1) * (time >= config.live_start) * (time < config.live_stop)
        self._background = (background @ np.exp(1j * np.outer(time, omega)) / background.sum()).astype(np.complex64)
        self._turns = np.exp(-1j * offsets[..., None] * omega).astype(np.complex64)
        self._energy = float(np.sum(abs(irf.spectrum(omega)) ** 2))

    def apply(self, frame: Frame) -> Frame:
        fixed = np.complex64(-0.5 - 0.5j) * frame.step[..., None] if frame.config.rounding == "truncate" else 0
        if abs(self._background).max() > _NEGLIGIBLE:
            fixed = fixed + (1 - self._signal_share(frame.sketch - fixed, frame.counts))[..., None] * self._background
        return replace(frame, sketch=(frame.sketch - fixed) * self._turns + fixed)

    def _signal_share(self, sketch: NDArray[np.complex64], counts: NDArray[np.uint32]) -> NDArray[np.float32]:
        """The a at which |y - (1 - a) B|^2, less its shot noise, is a^2 |H|^2: the energy of one return anywhere."""
        rest, background = (sketch - self._background).view(np.float32), self._background.view(np.float32)
        shot_noise = (len(self._background) - _squares(sketch.view(np.float32))) / np.maximum(counts, 2)
        excess = np.maximum(_squares(rest) - shot_noise, 0).astype(np.float32)
        along = np.einsum("...i,i", rest, background)  # not BLAS, whose threads take milliseconds to wake
        room = max(self._energy - float(background @ background), _NEGLIGIBLE)
        return np.clip((along + np.sqrt(along**2 + room * excess)) / room, 0, 1)


def _squares(parts: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.einsum("...i,...i", parts, parts)
