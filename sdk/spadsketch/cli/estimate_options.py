"""The options of every command that finds surfaces."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from cyclopts import Group, Parameter

from ..errors import InputError
from .options import Whole
from .report import note

if TYPE_CHECKING:
    from ..estimate.reconstruction import Reconstructor
    from ..stream.source import Source


def degrees(text: str | None) -> tuple[float, ...] | None:
    """`45`, `45deg` or `33x32`."""
    try:
        return None if text is None else tuple(float(part.removesuffix("deg")) for part in text.split("x"))
    except ValueError:
        raise InputError(f"--fov takes degrees, such as 45 or 33x32, not {text}.") from None


@Parameter(name="*", group=Group("Estimate"))
@dataclass(frozen=True, kw_only=True)
class EstimateOptions:
    """How to find surfaces. With no pulse given, a recording's own calibration is used, or the pulse is estimated.

    Attributes:
        sigma: The standard deviation of a Gaussian pulse: a time (200ps), a range (3cm) or bins.
        irf: A file with one histogram of the pulse.
        calibration: A file from `calibrate`, or a folder of them to pick from by chip id.
        surfaces: The most in one pixel, 1 to 4. By default, as many as the first frame shows.
        method: srt3d uses each pixel's neighbours; smle fits each on its own.
        window: Each result covers this many frames, ending with the newest.
        fov: The field of view in degrees, edge to edge: across (45), or across and down (33x32).
    """

    sigma: str | None = None
    irf: Path | None = None
    calibration: Path | None = None
    surfaces: Whole = None
    method: Literal["srt3d", "smle"] = "srt3d"
    window: Whole = 1
    fov: str | None = None

    def reconstructor(self, source: Source) -> Reconstructor:
        """For the frames of `source`. What it estimates is said on stderr."""
        from ..estimate.reconstruction import Reconstructor
        from ..files.captures import read_histogram
        from ..irf import IRF

        if sum(given is not None for given in (self.sigma, self.irf, self.calibration)) > 1:
            raise InputError("The pulse is given twice; give only one of --sigma, --irf and --calibration.")
        return Reconstructor(
            IRF.from_histogram(read_histogram(self.irf)) if self.irf else None,
            sigma=self.sigma,
            method=self.method,
            surfaces=self.surfaces,
            window=1 if self.window is None else self.window,
            fov_deg=degrees(self.fov),
            notify=note,
        )
