"""Options that the bench's commands share."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cyclopts import Group, Parameter

from ..errors import InputError

if TYPE_CHECKING:
    from ..irf import IRF


@Parameter(name="*", group=Group("Pulse"))
@dataclass(frozen=True, kw_only=True)
class PulseOptions:
    """The pulse that a surface returns.

    Attributes:
        sigma: The standard deviation of a Gaussian pulse, in bins.
        irf: A file with one histogram of the pulse.
    """

    sigma: float | None = None
    irf: Path | None = None

    def pulse(self) -> IRF:
        from ..files.captures import read_histogram
        from ..irf import IRF

        if self.irf and self.sigma is None:
            return IRF.from_histogram(read_histogram(self.irf))
        if self.irf or self.sigma is None:
            raise InputError("Give the pulse once, as --sigma BINS or as --irf FILE.")
        return IRF.gaussian(self.sigma)


def image_shape(text: str) -> tuple[int, int]:
    from ..files.captures.options import Options

    shape = Options(shape=text).image
    assert shape
    return shape


def finite(row: dict[str, Any]) -> dict[str, Any]:
    """JSON has no infinity or NaN, so those become text."""
    return {name: str(v) if isinstance(v, float) and not math.isfinite(v) else v for name, v in row.items()}
