"""The denoiser: a plane through the points of one surface, over the widest window in which a plane fits them."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ..._jit import inlined, kernel
from ..lanes import WIDTH, Lanes, Rows, anywhere, fill, rows, save, where
from . import cloud as f
from .cloud import Layout, columns, gap, sliding, within
from .evidence import Scales

_SPAN = range(-f.RADIUS, f.RADIUS + 1)
_RINGS = np.array(sorted(((y, x) for y in _SPAN for x in _SPAN), key=lambda step: max(map(abs, step))))


@inlined
def _fit(points: Rows, slot: int, first: int, layout: Layout, scales: Scales, radius: int, t) -> tuple:
    at, column = first + layout.margin, columns(first, layout)
    anchor, ridge = points[slot, f.ANCHOR, at], t.ridge / (scales.gate * scales.gate)
    w = points[slot, f.WEIGHT, at] + 1e-3 / (scales.gate * scales.gate)
    depth = gap(points[slot, f.MEASURED, at] - anchor)
    variance = floor = 1 / w
    wd, wdd = w * depth, w * depth * depth
    wy = wx = wxy = wyd = wxd = centre = down = right = fill(0.0)
    wyy = wxx = fill(ridge)
    members, signal = where(points[slot, f.WEIGHT, at] > 0, 1, 1e-6), points[slot, f.SIGNAL, at]
    brightness, last = signal, depth
    for ring in range(1, radius + 1):
        for n in range((2 * ring - 1) ** 2, (2 * ring + 1) ** 2):
            y, x = _RINGS[n, 0], _RINGS[n, 1]
            there, inside = at + y * layout.cols + x, within(column, x, layout)
            plane = centre + down * y + right * x
            for k in range(len(points) if abs(y) < layout.rows else 0):
                apart = gap(points[k, f.ANCHOR, there] - anchor)
                weight = points[k, f.WEIGHT, there]
                share = where(inside & (abs(apart - plane) < scales.gate), points[k, f.BELIEF, there], 0)
                members += where(weight > 0, share, 0)
                signal += share * points[k, f.SIGNAL, there]
                weight *= share
                d = gap(points[k, f.MEASURED, there] - anchor)
                weighted = weight * d
                w, wy, wx = w + weight, wy + weight * y, wx + weight * x
                wyy, wxx, wxy = wyy + weight * (y * y), wxx + weight * (x * x), wxy + weight * (x * y)
                wd, wyd, wxd, wdd = wd + weighted, wyd + weighted * y, wxd + weighted * x, wdd + weighted * d
        mean_y, mean_x, mean = wy / w, wx / w, wd / w
        yy, xx, xy = np.fmax(wyy - wy * mean_y, ridge), np.fmax(wxx - wx * mean_x, ridge), wxy - wy * mean_x
        yd, xd = wyd - wy * mean, wxd - wx * mean
        inverse = 1 / np.fmax(yy * xx - xy * xy, 1e-4 * yy * xx)
        down, right = (xx * yd - xy * xd) * inverse, (yy * xd - xy * yd) * inverse
        centre = mean - down * mean_y - right * mean_x
        floor = 1 / w + (xx * mean_y * mean_y - 2 * xy * mean_y * mean_x + yy * mean_x * mean_x) * inverse
        misfit = wdd - wd * mean - down * yd - right * xd
        bias = t.rough * np.fmax(misfit - members - t.slack * np.sqrt(members), 0) / w
        gain = np.fmax(variance - floor, 0)
        if ring > 1:
            bias += t.bend * np.fmax((centre - depth) * (centre - depth) - t.kappa * gain, 0)
        trust = gain / (gain + bias + 1e-30)
        depth += trust * (centre - depth)
        variance -= trust * gain
        if ring <= 2:
            brightness = signal / members
    return anchor + depth, down, right, variance, brightness


@kernel
def denoise(
    start: int, stop: int, blocks: NDArray, cloud: NDArray, layout: Layout, scales: Scales, radius: int, last: bool, t
) -> None:
    points = sliding(cloud)
    for index in range(start, stop):
        first = blocks[index] * WIDTH
        at = first + layout.margin
        for slot in range(len(cloud)):
            belief = points[slot, f.BELIEF, at]
            points[slot, f.VOTE, at], points[slot, f.VOID_VOTE, at] = belief, points[slot, f.VOID, at]
            if anywhere(belief > 0):
                depth, down, right, variance, brightness = _fit(points, slot, first, layout, scales, radius, t)
                points[slot, f.DEPTH, at], points[slot, f.BRIGHTNESS, at] = depth, np.fmax(brightness, 0)
                points[slot, f.DOWN, at], points[slot, f.RIGHT, at] = 1 / variance if last else down, right
