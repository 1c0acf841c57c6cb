"""Frames added in time: one long exposure, or a window that slides."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable, Iterator
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from spadsketch_wire.words import MAX_COUNT

from .._jit import inlined, kernel, spread
from ..config import Config
from ..errors import InputError
from ..frame import Frame
from ..losses import Losses

_UNIT = float(1 << 28)  # fixed-point units to a photon; MAX_COUNT photons stay within int64
_GRAIN = 2048

# A pixel's tallies. The quantiser's variance spans more than 64 bits, so it has a whole and a fractional word.
_PHOTONS, _ARRIVALS, _SHARED_ERROR, _VARIANCE, _VARIANCE_FRACTION = range(5)

# How fast shot noise makes the rounding errors of two frames independent: the first term of Widrow's series for
# "nearest". Dither always does, and truncation leaves a bias that no noise removes.
_DECORRELATION = {"nearest": 2 * math.pi**2, "dither": math.inf, "truncate": 0.0}


def merge(frames: Iterable[Frame]) -> Frame:
    """One frame of all the photons in `frames`, which share a configuration and are read one at a time.

    A pixel is received if any frame brought it. Losses and live times add up; the start time is the first frame's and
    the sequence number the last one's.
    """
    stream = iter(frames)
    first = next(stream, None)
    if first is None:
        raise InputError("There are no frames to merge; give at least one.")
    total, last, losses = _Total(first.config), first, first.losses
    total.add(first)
    for last in stream:
        if last.config != first.config:
            changed = [name for name, value in last.config.as_dict().items() if value != getattr(first.config, name)]
            raise InputError(f"Frame {last.sequence} changes {', '.join(changed)}; merge the frames before it apart.")
        total.add(last)
        losses += last.losses
    return total.frame(sequence=last.sequence, time_ns=first.time_ns, losses=losses)


def sliding(frames: Iterable[Frame], length: int) -> Iterator[Frame]:
    """For each of `frames`, the `Window` of `length` frames that ends with it."""
    return map(Window(length).push, frames)


class Window:
    """The merge of the last `length` frames, at a cost that does not depend on `length` and with no drift.

    It covers fewer while it fills, and starts afresh when the configuration changes or the board reboots.
    """

    def __init__(self, length: int) -> None:
        if not (isinstance(length, Integral) and length >= 1):
            raise InputError(f"A window must hold a whole number of frames, at least 1, not {length}.")
        self.length: int = length
        self._frames: deque[Frame] = deque()

    def __len__(self) -> int:
        return len(self._frames)

    def push(self, frame: Frame) -> Frame:
        """Add `frame` and drop the oldest. The result carries `frame`'s own losses, so that each is counted once."""
        if not self._frames or frame.config != self._frames[0].config or frame.losses.reboots:
            self._frames.clear()
            self._total = _Total(frame.config)
        self._total.add(frame)
        self._frames.append(frame)
        if len(self._frames) > self.length:
            self._total.drop(self._frames.popleft())
        return self._total.frame(sequence=frame.sequence, time_ns=self._frames[0].time_ns, losses=frame.losses)


class _Total:
    """Sums over frames, in integers: dropping a frame undoes adding it, bit for bit."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._sums = np.zeros((config.pixels, 2 * len(config.harmonics)), np.int64)
        self._tallies = np.zeros((config.pixels, 5), np.int64)
        self._live_us = self._untimed = 0

    def add(self, frame: Frame) -> None:
        if not np.isfinite(frame.sketch.view(np.float32)).all():
            raise InputError(f"The sketch of frame {frame.sequence} holds NaN or infinity; leave that frame out.")
        self._accumulate(frame, 1)

    def drop(self, frame: Frame) -> None:
        self._accumulate(frame, -1)

    def _accumulate(self, frame: Frame, sign: int) -> None:
        sketch = frame.sketch.view(np.float32).reshape(self._sums.shape)
        pixels = (sketch, frame.counts.ravel(), frame.received.ravel(), frame.step.ravel())
        decorrelation = _DECORRELATION[self._config.rounding]
        spread(_accumulate, len(sketch), *pixels, decorrelation, sign, self._sums, self._tallies, grain=_GRAIN)
        self._live_us += sign * frame.live_us
        self._untimed += sign * (frame.live_us == 0)

    def frame(self, *, sequence: int, time_ns: int, losses: Losses) -> Frame:
        config, shape = self._config, self._config.shape
        counts = self._tallies[:, _PHOTONS].reshape(shape)
        if counts.max() > MAX_COUNT:
            raise InputError(f"A pixel holds {counts.max()} photons, over the limit of {MAX_COUNT}; add fewer frames.")
        sketch, step = np.empty(self._sums.shape, np.float32), np.empty(config.pixels, np.float32)
        spread(_means, config.pixels, self._sums, self._tallies, sketch, step, grain=_GRAIN)
        return Frame(
            sketch.view(np.complex64).reshape(*shape, -1),
            counts.astype(np.uint32),
            self._tallies[:, _ARRIVALS].reshape(shape) > 0,
            step.reshape(shape),
            config,
            sequence,
            time_ns,
            0 if self._untimed else self._live_us,
            losses,
        )


@inlined
def _shared_share(sketch: NDArray, count: float, step: float, decorrelation: float) -> float:
    """The share of a pixel's rounding error that a still scene repeats in every frame."""
    power = 0.0
    for k in range(0, sketch.size, 2):
        power = max(power, sketch[k] ** 2 + sketch[k + 1] ** 2)
    shot_variance = max(1 - power, 1 / count) / (2 * count)
    exponent = decorrelation * shot_variance / step**2
    return math.exp(-exponent) if exponent < 20 else 0.0


@kernel
def _accumulate(
    start: int,
    stop: int,
    sketch: NDArray,
    counts: NDArray,
    received: NDArray,
    steps: NDArray,
    decorrelation: float,
    sign: int,
    sums: NDArray,
    tallies: NDArray,
) -> None:
    for pixel in range(start, stop):
        if not received[pixel]:
            continue
        count, step = float(counts[pixel]), float(steps[pixel])
        tallies[pixel, _ARRIVALS] += sign
        tallies[pixel, _PHOTONS] += sign * np.int64(count)
        for k in range(sums.shape[1]):
            sums[pixel, k] += sign * np.int64(sketch[pixel, k] * (count * _UNIT))
        if count and step:
            shared = _shared_share(sketch[pixel], count, step, decorrelation)
            variance = (1 - shared**2) * (count * step) ** 2
            tallies[pixel, _SHARED_ERROR] += sign * np.int64(shared * count * step * _UNIT)
            tallies[pixel, _VARIANCE] += sign * np.int64(variance)
            tallies[pixel, _VARIANCE_FRACTION] += sign * np.int64((variance - np.floor(variance)) * _UNIT)


@kernel
def _means(start: int, stop: int, sums: NDArray, tallies: NDArray, sketch: NDArray, steps: NDArray) -> None:
    for pixel in range(start, stop):
        share = 1 / max(tallies[pixel, _PHOTONS], 1)
        for k in range(sums.shape[1]):
            sketch[pixel, k] = sums[pixel, k] * (share / _UNIT)
        variance = tallies[pixel, _VARIANCE] + tallies[pixel, _VARIANCE_FRACTION] / _UNIT
        steps[pixel] = math.sqrt(variance + (tallies[pixel, _SHARED_ERROR] / _UNIT) ** 2) * share
