"""What a sweep finds, with its uncertainty, and as a table."""

from __future__ import annotations

import csv
import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..files.output import new_file
from ..irf import IRF

FOURIER = "fourier"
_Z = 1.959964  # standard deviations that hold 95 %
_GROSS_WIDTHS = 3


class Interval(NamedTuple):
    """An estimate and its 95 % confidence interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, kw_only=True)
class Result:
    """One design, or one peer at one budget, on one scene. Errors are in bins. What a peer lacks is None.

    Attributes:
        method: "fourier", or a peer's name.
        settings: As resolved, with the number of `values` that a pixel sends and their `bits`.
        bits_per_pixel: Count, exponent and words, as a mean over the pixels with a surface.
        bias, inlier_rmse: Without the gross errors.
        rmse, mae: Over all pixels with a surface, detected or not.
        gross: The share of errors beyond three pulse widths, and at least one bin.
        detection, false_alarms: The shares of pixels that `detect` reports, with a surface and with background alone.
        overflowed: The share of pixels whose sums a narrow accumulator changed.
        float_rmse, rmse_over_floats: For the same harmonics and photons, with exact sines and no rounding.
        bound, histogram_bound: Cramer-Rao, for those harmonics in floats and for the whole histogram.
    """

    bins: int
    pulse_width: float
    photons: float
    sbr: float
    pixels: int
    method: str
    settings: dict[str, Any]
    bits_per_pixel: float
    bias: Interval
    rmse: Interval
    mae: Interval
    inlier_rmse: Interval
    gross: Interval
    detection: Interval | None = None
    false_alarms: Interval | None = None
    overflowed: float | None = None
    float_rmse: Interval | None = None
    rmse_over_floats: Interval | None = None
    bound: float | None = None
    histogram_bound: float

    def row(self) -> dict[str, Any]:
        """Flat, as in the CSV: each setting has a column, and each interval three."""
        row: dict[str, Any] = {}
        for name, value in ((field.name, getattr(self, field.name)) for field in fields(self)):
            if isinstance(value, Interval):
                row |= {name: value.value, f"{name}_low": value.low, f"{name}_high": value.high}
            elif value is not None:
                row |= value if isinstance(value, dict) else {name: value}
        return row


def write_csv(results: Iterable[Result], path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """A line for each result. Every cell is a number or one of spadsketch's own words."""
    rows = [{name: f"{v:.7g}" if isinstance(v, float) else v for name, v in result.row().items()} for result in results]
    with new_file(path, overwrite=overwrite) as scratch, scratch.open("w", newline="") as file:
        writer = csv.DictWriter(file, list({name: None for row in rows for name in row}))
        writer.writeheader()
        writer.writerows(rows)


def frontier(results: Iterable[Result], *, gain: float = 0) -> list[Result]:
    """Those that have less RMSE than all that are as cheap, by more than the share `gain`; cheapest first."""
    best: list[Result] = []
    for result in sorted(results, key=lambda result: (result.bits_per_pixel, result.rmse.value)):
        if not best or result.rmse.value < (1 - gain) * best[-1].rmse.value:
            best.append(result)
    return best


def by_scene(results: Iterable[Result]) -> dict[str, list[Result]]:
    """The results of each scene, under its description."""
    scenes: dict[str, list[Result]] = {}
    for result in results:
        pulse = f"pulse width {result.pulse_width:.3g} in {result.bins} bins"
        scenes.setdefault(f"{result.photons:,.10g} photons, SBR {result.sbr:.4g}, {pulse}", []).append(result)
    return scenes


def depth_scores(errors: NDArray[np.float64], irf: IRF) -> dict[str, Any]:
    """The fields of a `Result` that depth errors give."""
    gross = is_gross(errors, irf)
    inliers = errors[~gross]
    scores = {"bias": mean(inliers), "rmse": rms(errors), "mae": mean(abs(errors)), "inlier_rmse": rms(inliers)}
    return scores | {"gross": share(gross)}


def is_gross(errors: NDArray[np.float64], irf: IRF) -> NDArray[np.bool_]:
    return abs(errors) > max(_GROSS_WIDTHS * irf.width, 1)


def mean(values: NDArray[np.float64]) -> Interval:
    if values.size < 2:
        return Interval(math.nan, math.nan, math.nan)
    centre, margin = float(values.mean()), _Z * float(values.std(ddof=1)) / math.sqrt(values.size)
    return Interval(centre, centre - margin, centre + margin)


def rms(errors: NDArray[np.float64]) -> Interval:
    return rms_ratio(errors, np.ones(errors.size))


def rms_ratio(errors: NDArray[np.float64], others: NDArray[np.float64]) -> Interval:
    """For two errors of each pixel. What they share cancels, which makes the interval far narrower than either's own.

    It is even in the logarithm, because a few gross errors skew a mean square.
    """
    ours, theirs = (np.maximum(values**2, 1e-30) for values in (errors, others))
    if errors.size < 2:
        return mean(errors)
    margin = mean(ours / ours.mean() - theirs / theirs.mean()).high / 2
    ratio = math.sqrt(ours.mean() / theirs.mean())
    return Interval(ratio, ratio * math.exp(-margin), ratio * math.exp(margin))


def share(events: NDArray[np.bool_]) -> Interval:
    """With Wilson's interval, which holds when nothing happened."""
    seen, pull = float(events.mean()), _Z**2 / events.size
    centre, margin = seen + pull / 2, math.sqrt(pull * seen * (1 - seen) + pull**2 / 4)
    return Interval(seen, min(seen, max(0, centre - margin) / (1 + pull)), max(seen, (centre + margin) / (1 + pull)))
