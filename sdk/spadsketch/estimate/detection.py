"""Which pixels hold a surface."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from .._jit import kernel, spread
from ..calibration import Calibration
from ..frame import Frame
from ..irf import IRF
from .filters import best_filter, filter_table
from .lanes import WIDTH, fill, rows, save, where
from .model import Model, check_frame, prepared
from .noise import Noise, load, noise_of, pixels_of
from .peaks import climb, correlate, search_tables, strongest
from .single import GRAIN
from .smoothing import regions
from .thresholds import check_pfa, energy_levels, level_at, peak_levels, whitening

_HINT = 0.05  # in a map, a pixel speaks for a surface if background alone scores as high this rarely
_SILENT = -0.5  # the evidence of a typical empty pixel, given to one with too few photons to test


def detect(
    frame: Frame, irf: IRF | Calibration | None = None, pfa: float = 1e-3, spatial: bool = False
) -> NDArray[np.bool_]:
    """(rows, cols): whether each pixel holds a surface. A lost pixel is False.

    Args:
        irf: With a pulse, the test is on the highest peak of the correlation with it. Without, it is the weaker
            chi-squared test on the sketch's energy. A calibration also brings the background's shape.
        pfa: The chance that a pixel of background alone is reported.
        spatial: Weigh each pixel's evidence against its neighbours', by total variation. That finds surfaces too
            faint for single pixels, and leaves fewer false alarms than `pfa`.
    """
    pfa = check_pfa(pfa)
    levels: Callable[[float], NDArray[np.float32]]
    if irf is None:
        check_frame(frame)
        noise = noise_of(frame.config)
        scores, levels = _energies(frame, noise), partial(energy_levels, noise)
    else:
        frame, model, _ = prepared(frame, irf)
        scores, levels = _peaks(frame, model), partial(peak_levels, model)
    sure = _at_counts(levels(pfa), frame.counts.ravel())
    if not spatial:
        return (scores > sure).reshape(frame.shape)
    hint = _at_counts(levels(max(_HINT, pfa**0.5)), frame.counts.ravel())
    with np.errstate(invalid="ignore", divide="ignore"):
        evidence = np.nan_to_num((scores - hint) / (sure - hint), nan=_SILENT).reshape(frame.shape)
    return regions(evidence * frame.received) & frame.received


def _energies(frame: Frame, noise: Noise) -> NDArray[np.float32]:
    out = np.empty(frame.counts.size, np.float32)
    spread(_energy, out.size, pixels_of(frame), noise.centring, *_whitening(noise), out, grain=GRAIN)
    return out


@lru_cache(maxsize=8)
def _whitening(noise: Noise) -> list[NDArray[np.float32]]:
    return [np.ascontiguousarray(table, np.float32) for table in whitening(noise)]


def _peaks(frame: Frame, model: Model) -> NDArray[np.float32]:
    out = np.empty(frame.counts.size, np.float32)
    if model.ideal:
        work, tables = _ideal_peak, (*search_tables(model), model.energy)
    else:
        work, tables = _filtered_peak, (filter_table(model),)
    spread(work, out.size, pixels_of(frame), model.noise.centring, *tables, out, grain=GRAIN)
    return out


@kernel
def _at_counts(levels: NDArray, counts: NDArray) -> NDArray[np.float32]:
    out = np.empty(counts.size, np.float32)
    for pixel in range(counts.size):
        out[pixel] = level_at(levels, counts[pixel])
    return out


@kernel
def _energy(
    start: int, stop: int, pixels: tuple, centring: NDArray, directions: NDArray, variances: NDArray, out: NDArray
) -> None:
    size = directions.shape[1]
    y, spare = rows(size + 2), rows(1)
    for first in range(start, stop, WIDTH):
        count, rounding = load(first, stop, pixels, centring, y)
        total = fill(0.0)
        for i in range(len(directions)):
            along = fill(0.0)
            for k in range(size):
                along += y[k] * directions[i, k]
            total += along * along / (variances[i] + count * rounding)
        save(np.sqrt(count * total), spare, out, first, stop)


@kernel
def _ideal_peak(
    start: int, stop: int, pixels: tuple, centring: NDArray, pulse: NDArray, grid: NDArray, energy: float, out: NDArray
) -> None:
    y, spare = rows(2 * len(pulse) + 2), rows(1)
    for first in range(start, stop, WIDTH):
        count, rounding = load(first, stop, pixels, centring, y)
        correlate(y, pulse, y)
        _, share = climb(y, pulse, strongest(y, pulse, grid), 0.25 / len(grid))
        save(where(count > 0, share * np.sqrt(energy / (0.5 / count + rounding)), 0), spare, out, first, stop)


@kernel
def _filtered_peak(start: int, stop: int, pixels: tuple, centring: NDArray, filters: NDArray, out: NDArray) -> None:
    y, spare = rows(centring.shape[1] + 2), rows(1)
    for first in range(start, stop, WIDTH):
        count, rounding = load(first, stop, pixels, centring, y)
        save(where(count > 0, best_filter(y, filters, count, rounding)[2], 0), spare, out, first, stop)
