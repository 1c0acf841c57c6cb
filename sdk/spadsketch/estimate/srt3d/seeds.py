"""Surfaces too faint for one pixel: the peak of the finest pooling of pixels that shows one.

Only pixels that still lack a surface are pooled, so a bright surface neither spreads nor hides a dim one beside it.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ..._jit import inlined, kernel, spread
from ..lanes import WIDTH, Rows, anywhere, fill, floats, rows
from ..model import Model
from ..peaks import climb, search_tables, strongest
from ..thresholds import level_at, peak_levels
from . import cloud as f
from .cloud import Layout, sliding
from .evidence import Scales, residual
from .tune import T

_SIDES = (2, 4, 8)  # of the cells that take a seed, each from a window twice as wide
_COUNT, _NOISE, _FLOOR, _MEMBERS = range(4)  # a row of leftovers starts with these, and goes on with its sums
_HEAD = 4


def seed(cloud: NDArray[np.float32], layout: Layout, slot: int, model: Model, sketches: tuple, scales: Scales) -> None:
    """Offer a surface to the pixels whose `slot` is empty, where pooling finds one that no other slot holds."""
    view, (pulse, grid) = f.image(cloud, layout), search_tables(model)
    vacant = view[f.VOID, :, :, slot] > 0.5
    leftovers = np.empty((layout.blocks * WIDTH + WIDTH, _HEAD + 2 * len(pulse)), np.float32)
    spread(_leave, layout.blocks, cloud, layout, slot, sketches, scales, leftovers, grain=256)
    search = pulse, grid, peak_levels(model, T.pfa)
    for side in _SIDES:
        before, grain = vacant.copy(), -(-16384 // (layout.cols * side))
        spread(_pool, -(-layout.rows // side), side, leftovers, before, search, cloud[slot], layout, scales, vacant, grain=grain)


@kernel
def _leave(
    start: int, stop: int, cloud: NDArray, layout: Layout, slot: int, sketches: tuple, scales: Scales, out: NDArray
) -> None:
    points, block = sliding(cloud), rows(out.shape[1] + 2)
    values = floats(block)
    for first in range(start * WIDTH, stop * WIDTH, WIDTH):
        at = first + layout.margin
        if anywhere(points[slot, f.VOID, at] > 0.5):
            block[_COUNT], block[_NOISE], block[_FLOOR] = residual(first, at, slot, points, sketches, scales, block[_HEAD:])
            block[_MEMBERS] = fill(1.0)
            for lane in range(WIDTH):
                for k in range(out.shape[1]):
                    out[np.uintp(first + lane), k] = values[k, lane]


@inlined
def _span(cell: int, side: int, reach: int, size: int) -> range:
    return range(max(cell - reach, 0), min(cell + side + reach, size))


@kernel
def _pool(
    start: int,
    stop: int,
    side: int,
    leftovers: NDArray,
    pooled: NDArray,
    search: tuple,
    fields: NDArray,
    layout: Layout,
    scales: Scales,
    vacant: NDArray,
) -> None:
    """Over rows of cells. Those that have a vacant pixel queue up until they fill the lanes."""
    (pulse, grid, levels), size = search, leftovers.shape[1]
    block, spare, source, corners = rows(size), rows(2), sliding(leftovers), np.empty((WIDTH, 2), np.int64)
    values, found, z, queued = floats(block), floats(spare), block[_HEAD:], 0
    for top in range(start * side, stop * side, side):
        for left in range(0, layout.cols, side):
            wanted = False
            for y in _span(top, side, 0, layout.rows):
                for x in _span(left, side, 0, layout.cols):
                    wanted |= pooled[np.uintp(y), np.uintp(x)]
            if wanted:
                for part in range(0, size, WIDTH):
                    total = fill(0.0)
                    for y in _span(top, side, side // 2, layout.rows):
                        for x in _span(left, side, side // 2, layout.cols):
                            if pooled[np.uintp(y), np.uintp(x)]:
                                total += source[np.uintp(y * layout.cols + x), part]
                    spare[0] = total
                    for k in range(min(WIDTH, size - part)):
                        values[np.uintp(part + k), np.uintp(queued)] = found[0, k]
                corners[queued, 0], corners[queued, 1] = top, left
                queued += 1
            if queued == WIDTH or (queued and top + side == stop * side and left + side >= layout.cols):
                spare[0], spare[1] = climb(z, pulse, strongest(z, pulse, grid), 0.25 / len(grid))
                for lane in range(queued):
                    count, height = values[_COUNT, lane], found[1, lane]
                    deviation = np.sqrt(scales.noise * count + values[_NOISE, lane])
                    if count > 0 and height - values[_FLOOR, lane] > deviation * level_at(levels, count):
                        for y in _span(corners[lane, 0], side, 0, layout.rows):
                            for x in _span(corners[lane, 1], side, 0, layout.cols):
                                if pooled[y, x]:
                                    at, vacant[y, x] = layout.margin + y * layout.cols + x, False
                                    fields[f.DEPTH, at], fields[f.VOTE, at] = found[0, lane], 1
                                    fields[f.BRIGHTNESS, at] = height / values[_MEMBERS, lane]
                queued = 0
