"""From a stream of frames to a stream of surfaces, with whatever the user did not give worked out from the frames."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np

from ..calibration import Calibration
from ..config import Config
from ..errors import InputError
from ..frame import Frame
from ..geometry import FieldOfView, field_of_view
from ..irf import IRF
from ..sketch.windows import Window
from ..surfaces import Surfaces
from .model import calibration_of, check_frame
from .pulse import NoPulse, estimate_irf, in_bins, width_text

METHODS = ("srt3d", "smle")


def reconstruct(frames: Iterable[Frame], irf: IRF | Calibration | None = None, **options: Any) -> Iterator[Surfaces]:
    """The surfaces in each of `frames`, as they come. The options are those of `Reconstructor`."""
    return map(Reconstructor(irf, **options).push, frames)


class Reconstructor:
    """Finds the surfaces in one frame after another, each from the last result. A new configuration starts it afresh.

    Args:
        irf: The pulse, or a calibration. With neither this nor `sigma`, the first frame that shows a pulse gives it.
        sigma: The standard deviation of a Gaussian pulse: in bins, or text with a unit such as "200ps" or "3cm".
        method: "srt3d", or "smle" for each pixel on its own.
        surfaces: The most in one pixel. By default, as many as the first frame shows.
        window: Each result covers this many frames, ending with the newest.
        fov_deg: The field of view, edge to edge: across, or (across, down). It replaces a calibration's.
        notify: Takes a sentence about each thing that was estimated. By default it is logged.

    Attributes:
        frame: What was fitted last: the newest frame, or the window that ends with it.
        calibration: What it was fitted with; None until a pulse has been seen.
    """

    def __init__(
        self,
        irf: IRF | Calibration | None = None,
        *,
        sigma: float | str | None = None,
        method: str = METHODS[0],
        surfaces: int | None = None,
        window: int = 1,
        fov_deg: float | FieldOfView | None = None,
        notify: Callable[[str], None] = logging.getLogger("spadsketch").warning,
    ) -> None:
        if method not in METHODS:
            raise InputError(f"The method must be {' or '.join(METHODS)}, not {method}.")
        if irf is not None and sigma is not None:
            raise InputError("The pulse is given twice; give only one of sigma, an IRF and a calibration.")
        self._given, self._sigma = None if irf is None else calibration_of(irf), sigma
        self._estimator = getattr(import_module(f".{method}", __package__), method)
        self._asked, self._window, self._notify = surfaces, Window(window), notify
        self._fov_deg = None if fov_deg is None else field_of_view(fov_deg)
        self.frame: Frame | None = None
        self.calibration: Calibration | None = None
        self._last: Surfaces | None = None

    def push(self, frame: Frame) -> Surfaces:
        """The surfaces in `frame`, or in the window that ends with it."""
        check_frame(frame)
        if self.frame is None or frame.config != self.frame.config:
            self.calibration, self._last = self._known(frame.config), None
        self.frame = frame = self._window.push(frame) if self._window.length > 1 else frame
        self.calibration = self.calibration or self._estimated(frame)
        if self.calibration is None:
            nothing = np.full((3, *frame.shape, self._asked or 1), np.nan, np.float32)
            return self._viewed(IRF.gaussian(1)).locate(Surfaces(*nothing), frame)
        self._last = self._estimator(frame, self.calibration, self._asked or 1)
        return self._last

    def _viewed(self, irf: IRF | Calibration) -> Calibration:
        calibration = calibration_of(irf)
        return replace(calibration, fov_deg=self._fov_deg or calibration.fov_deg)

    def _known(self, config: Config) -> Calibration | None:
        if self._sigma is not None:
            return self._viewed(IRF.gaussian(in_bins(self._sigma, config)))
        return self._given and self._viewed(self._given)

    def _estimated(self, frame: Frame) -> Calibration | None:
        try:
            irf = estimate_irf(frame)
        except NoPulse:
            return None
        self._notify(f"The pulse was estimated from the data: {width_text(irf, frame.config)}.")
        return self._viewed(irf)
