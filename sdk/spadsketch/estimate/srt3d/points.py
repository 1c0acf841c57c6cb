"""Between `Surfaces` and the cloud."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ..._jit import kernel, spread
from ...frame import Frame
from ...surfaces import Surfaces
from ..lanes import WIDTH, fill, floats, rows, where
from ..peaks import in_bins
from . import cloud as f
from .cloud import Layout
from .evidence import log1p
from .scales import Scales
from .sliding import sliding

_SURE = 15.0  # nats of evidence: more than the 10 that all the votes of a window are worth
_GRAIN = 1024 * WIDTH


def cloud_of(own: Surfaces, frame: Frame, layout: Layout, scales: Scales) -> NDArray[np.float32]:
    """A cloud of each pixel's own fit."""
    slots = own.depth.shape[-1]
    cloud = f.empty_cloud(layout, slots)
    fit = tuple(np.ascontiguousarray(values).reshape(-1, slots) for values in (own.depth, own.depth_std, own.photons))
    pixels = frame.counts.ravel(), frame.received.ravel()
    spread(_adopt, frame.counts.size, fit, *pixels, cloud, layout, scales, grain=_GRAIN)
    return cloud


def surfaces_of(cloud: NDArray[np.float32], layout: Layout, scales: Scales, photons: int) -> Surfaces:
    """The measured points that are likelier there than not, with the field `photons`."""
    out = np.empty((3, layout.rows * layout.cols, len(cloud)), np.float32)
    spread(_report, out.shape[1], cloud, layout, scales, photons, out, grain=_GRAIN)
    return Surfaces(*out.reshape(3, layout.rows, layout.cols, -1))


def put_denoised(denoised: Surfaces, cloud: NDArray[np.float32], layout: Layout, scales: Scales) -> None:
    """Make a user's denoised points the ones that the data step is offered."""
    view, there = f.image(cloud, layout), np.isfinite(denoised.depth)
    view[f.DEPTH] = np.where(there, denoised.depth, 0) / scales.period
    view[f.BRIGHTNESS] = np.where(there & np.isfinite(denoised.photons), denoised.photons, 0)
    view[f.VOTE], view[f.VOID_VOTE] = there, ~there & (view[f.VOID] > 0)


@kernel
def _adopt(
    start: int,
    stop: int,
    fit: tuple,
    counts: NDArray,
    received: NDArray,
    cloud: NDArray,
    layout: Layout,
    scales: Scales,
) -> None:
    points, block = sliding(cloud), rows(5)
    values, (depths, deviations, signals) = floats(block), fit
    for first in range(start, stop, WIDTH):
        at = first + layout.margin
        for slot in range(len(cloud)):
            block[0], block[4] = fill(np.nan), fill(0.0)
            for lane in range(min(WIDTH, stop - first)):
                pixel = np.uintp(first + lane)
                values[0, lane], values[1, lane] = depths[pixel, slot], deviations[pixel, slot]
                values[2, lane], values[3, lane], values[4, lane] = signals[pixel, slot], counts[pixel], received[pixel]
            found, known = block[0] >= 0, block[4]
            depth, deviation = where(found, block[0] / scales.period, 0), block[1] / scales.period
            signal, floor = where(found, block[2], 0), scales.near * block[3] + 1e-9
            sure = (signal + floor) * log1p(signal / floor) - signal > _SURE
            belief = where(found, 1, 0)
            points[slot, f.ANCHOR, at] = points[slot, f.MEASURED, at] = points[slot, f.DEPTH, at] = depth
            points[slot, f.SIGNAL, at] = points[slot, f.BRIGHTNESS, at] = signal
            points[slot, f.BELIEF, at] = points[slot, f.VOTE, at] = belief
            points[slot, f.VOID, at] = points[slot, f.VOID_VOTE, at] = known - belief
            points[slot, f.WEIGHT, at] = where(deviation >= 0, 1 / (deviation * deviation + 1e-16), 0)
            points[slot, f.PRECISION, at] = points[slot, f.DOWN, at] = points[slot, f.RIGHT, at] = fill(0.0)
            points[slot, f.STATE, at] = where(sure, f.SURE, known * f.OPEN)


@kernel
def _report(start: int, stop: int, cloud: NDArray, layout: Layout, scales: Scales, photons: int, out: NDArray) -> None:
    points, block, slots = sliding(cloud), rows(3 * len(cloud)), len(cloud)
    values = floats(block)
    for first in range(start, stop, WIDTH):
        at = first + layout.margin
        for slot in range(slots):
            depth, weight = points[slot, f.MEASURED, at], points[slot, f.WEIGHT, at]
            there = (points[slot, f.BELIEF, at] > points[slot, f.VOID, at]) & (weight > 0)
            block[3 * slot] = where(there, in_bins(depth, scales.period), np.nan)
            block[3 * slot + 1] = where(there, np.sqrt(scales.period**2 / weight + scales.least_std**2), np.nan)
            block[3 * slot + 2] = where(there, np.fmax(points[slot, photons, at], 0), np.nan)
            for k in range(3 * slot, 0, -3):  # an insertion sort that leaves NaN last
                ordered = (block[k - 3] <= block[k]) | ~(block[k] >= 0)
                for n in range(k, k + 3):
                    near, far = block[n - 3], block[n]
                    block[n - 3], block[n] = where(ordered, near, far), where(ordered, far, near)
        for n in range(3 * slots):
            for lane in range(min(WIDTH, stop - first)):
                out[n % 3, np.uintp(first + lane), n // 3] = values[n, lane]
