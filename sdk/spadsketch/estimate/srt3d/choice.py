"""The data step: each pixel chooses among the surfaces in its 3 x 3 window and none, and measures the one it chose.

A choice is scored by its likelihood and by the neighbours' votes. Votes are chances, not verdicts (a mean field), so
an edge can move to where the photons put it.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ..._jit import inlined, kernel
from ..lanes import WIDTH, Lanes, Rows, anywhere, fill, rows, where
from . import cloud as f
from .cloud import Layout, columns, gap, sliding, within
from .evidence import Scales, correlation, exp, residual, taken, weigh

_WINDOW = np.array([(0, 0), (0, -1), (0, 1), (-1, 0), (1, 0), (-1, -1), (-1, 1), (1, -1), (1, 1)])  # the centre first
_SIZE = len(_WINDOW)
_LEAST_VOTE = 0.02
_NEVER = -1e30


@inlined
def _gather(points: Rows, slot: int, first: int, layout: Layout, gate: float, offers: tuple) -> Lanes:
    """Take from each pixel of the window one point that no other slot holds, carried along its plane to the centre.

    Returns the neighbours' votes for no surface.
    """
    depths, brightnesses, votes = offers
    at, column, void = first + layout.margin, columns(first, layout), fill(0.0)
    own = points[slot, f.DEPTH, at]
    for n in range(_SIZE):
        down, right = _WINDOW[n, 0], _WINDOW[n, 1]
        there = at + down * layout.cols + right
        depth = brightness = vote = against = fill(0.0)
        rank = fill(-1.0)
        for k in range(len(points) if abs(down) < layout.rows else 0):
            offer = points[k, f.DEPTH, there] - points[k, f.DOWN, there] * down - points[k, f.RIGHT, there] * right
            merit = points[k, f.VOTE, there] * where(abs(gap(offer - own)) < gate, 4, 1)
            better = (merit > rank) & ~(taken(points, slot, at, offer, gate) & (merit > 0))
            rank, depth = where(better, merit, rank), where(better, offer, depth)
            brightness = where(better, points[k, f.BRIGHTNESS, there], brightness)
            vote = where(better, points[k, f.VOTE, there], vote)
            against = where(better, points[k, f.VOID_VOTE, there], against)
        inside = within(column, right, layout)
        depths[n], brightnesses[n], votes[n] = depth, brightness, where(inside & (vote > _LEAST_VOTE), vote, 0)
        if n:
            void += where(inside, against, 0)
    return void


@inlined
def _group(leader: Lanes, offers: tuple, waiting: Rows, gate: float) -> tuple[Lanes, Lanes, Lanes]:
    """The mean depth and brightness of the offers that agree with `leader`, and the neighbours' votes among them."""
    depths, brightnesses, votes = offers
    total, shift, brightness, support = fill(1e-9), fill(0.0), fill(1e-12), fill(0.0)
    for n in range(_SIZE):
        apart = gap(depths[n] - leader)
        agrees = abs(apart) < gate
        vote = where(agrees, votes[n], 0)
        waiting[n] = where(agrees, 0, waiting[n])
        total += vote
        shift += vote * apart
        brightness += vote * brightnesses[n]
        if n:
            support += vote
    return leader + shift / total, brightness / total, support


@kernel
def choose(
    start: int,
    stop: int,
    blocks: NDArray,
    cloud: NDArray,
    layout: Layout,
    sketches: tuple,
    scales: Scales,
    ambient: float,
    coupling: float,
    worked: NDArray,
    moved: NDArray,
    t,
) -> None:
    points, pulse, gate = sliding(cloud), sketches[2], scales.gate
    z, waiting, offers = rows(2 * len(pulse) + 2), rows(_SIZE), (rows(_SIZE), rows(_SIZE), rows(_SIZE))
    depths, _, votes = offers
    for index in range(start, stop):
        first = blocks[index] * WIDTH
        at = first + layout.margin
        for slot in range(len(cloud)):
            void = _gather(points, slot, first, layout, gate, offers)
            offered = fill(0.0)
            for n in range(_SIZE):
                waiting[n] = votes[n]
                offered += votes[n]
            _, _, support = _group(depths[0], offers, waiting, gate)
            state = points[slot, f.STATE, at]
            free, known = (state < f.SURE) | (support < 1.5), state > f.LOST
            if not anywhere(free & (offered + points[slot, f.BELIEF, at] > 0)):
                continue
            for n in range(_SIZE):
                waiting[n] = where(free, votes[n], 0)

            worked[index] = True
            count, extra, ghost = residual(first, at, slot, points, sketches, scales, z)
            best, second = fill(_NEVER), fill(_NEVER)
            anchor = height = slope = photons = fill(0.0)
            while True:
                leader, left = fill(0.0), fill(0.0)
                for n in range(_SIZE - 1, -1, -1):
                    leader, left = where(waiting[n] > 0, depths[n], leader), left + waiting[n]
                if not anywhere(left > 0):
                    break
                turn, expected, support = _group(leader, offers, waiting, gate)
                level, rise = correlation(z, pulse, turn)
                score, sent = weigh(level - ghost, count, extra, np.fmax(expected, 1e-3), ambient, scales.near, t)
                lonely = t.lonely * np.fmax(1 - support * (1 / t.company), 0)
                prior = coupling * (t.beta * (support + t.other * (offered - votes[0] - support) - void) - lonely) - t.bias
                score = where(left > 0, where(known, score, 0) + prior, _NEVER)
                better = score > best
                best, second = np.fmax(score, best), np.fmax(np.fmin(score, best), second)
                anchor, height = where(better, turn, anchor), where(better, level, height)
                slope, photons = where(better, rise, slope), where(better, sent, photons)

            top = np.fmax(best, 0)
            chance, nothing = exp(best - top), exp(-top)
            total = chance + nothing + exp(second - top)
            belief = chance / total
            nothing = where(known | (offered + void > 0), nothing / total, 0)

            width = scales.width
            noise = (scales.noise * np.fmax(count - photons, 0) + extra) * (width * width)
            weight = where(known, photons * photons / (photons * scales.jitter + noise + 1e-30) + 1, 0)
            step = np.fmin(np.fmax(slope * (width * width) / (photons + 1e-9), -t.clip * width), t.clip * width)
            changed = (abs(belief - points[slot, f.BELIEF, at]) > t.moved) | (
                belief * abs(gap(anchor - points[slot, f.ANCHOR, at])) > t.shift * width
            )
            changed = changed | (belief > 2 * coupling)
            sliding(moved)[at] = where(free & changed, 1, sliding(moved)[at])
            anchor += step * weight / (weight + t.anchor / (width * width))
            for field, value in (
                (f.ANCHOR, anchor),
                (f.MEASURED, anchor + step * (1 - weight / (weight + t.anchor / (width * width)))),
                (f.WEIGHT, weight),
                (f.SIGNAL, height),
                (f.BELIEF, belief),
                (f.VOID, nothing),
                (f.STATE, np.fmin(state, f.OPEN)),
            ):
                points[slot, field, at] = where(free, value, points[slot, field, at])


@kernel
def unsettled(cloud: NDArray, layout: Layout, moved: NDArray) -> NDArray[np.int64]:
    """The blocks in which a pixel that may change has seen its window move. Clears `moved`."""
    points, marks, blocks, count = sliding(cloud), sliding(moved), np.empty(layout.blocks, np.int64), 0
    for block in range(layout.blocks):
        at, near = layout.margin + block * WIDTH, fill(0.0)
        for n in range(_SIZE if layout.rows > 1 else 3):
            near += marks[at + _WINDOW[n, 0] * layout.cols + _WINDOW[n, 1]]
        if anywhere(near > 0):
            for slot in range(len(cloud)):
                if anywhere((near > 0) & (points[slot, f.STATE, at] < f.SURE)):
                    blocks[count] = block
                    count += 1
                    break
    for at in range(0, len(moved), WIDTH):
        marks[at] = fill(0.0)
    return blocks[:count]
