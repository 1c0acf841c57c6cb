"""Time stamps: an array for each pixel, or lists with a row for each photon."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ... import units
from ...errors import FileError, InputError
from ...photons import Photons
from ...sketch.checks import numbers, whole_numbers
from .options import Options
from .source import MAX_PIXELS, Source, Tally, check_size
from .stored import Cells

LISTS = (("time",), ("pixel", "time"), ("row", "col", "time"))  # the columns that a list may have
_PHOTONS = 1 << 20  # in a piece
_SAMPLE = 1 << 18
_LAST_TICK = 1 << 53  # floats hold every whole number below it

Chunks = Callable[[Tally], Iterator[tuple[NDArray[np.int64], NDArray]]]


def cells_source(path: Path, cells: Cells, options: Options) -> Source:
    if len(cells.shape) not in (1, 2):
        raise FileError(f"{path} holds cells of shape {cells.shape}; save one cell a pixel, as rows x cols.")
    rows, cols = (1, *cells.shape)[-2:]
    check_size(path, (rows, cols))

    def chunks(tally: Tally) -> Iterator[tuple[NDArray[np.int64], NDArray]]:
        held, photons = [], 0
        for done, cell in enumerate(cells.read(), 1):
            held.append(cell)
            photons += cell.size
            if photons >= _PHOTONS or done == rows * cols:
                pixels = np.repeat(np.arange(done - len(held), done), [cell.size for cell in held])
                yield pixels, np.concatenate(held, axis=None)
                tally.progress(done, rows * cols)
                held, photons = [], 0

    return _source(path, (rows, cols), chunks, options)


def list_source(path: Path, columns: Mapping[str, Callable[[slice], NDArray]], count: int, options: Options) -> Source:
    """`columns` reads a run of photons from each column that one of `LISTS` names."""
    if not any(set(columns) == set(names) for names in LISTS):
        raise InputError(f"A list of photons has the columns {' or '.join(map(','.join, LISTS))}; check --columns.")

    def runs() -> Iterator[slice]:
        return (slice(start, min(start + _PHOTONS, count)) for start in range(0, count, _PHOTONS))

    def indices(name: str, run: slice, below: int) -> NDArray[np.int64]:
        return whole_numbers(columns[name](run), f"{name} indices", below=below)

    def extent(name: str) -> int:
        return 1 + max((int(indices(name, run, MAX_PIXELS).max()) for run in runs()), default=0)

    if "pixel" in columns and not options.image:
        raise FileError(f"{path} numbers {extent('pixel')} pixels without their layout; give --shape ROWSxCOLS.")
    rows, cols = options.image or ((extent("row"), extent("col")) if "row" in columns else (1, 1))
    check_size(path, (rows, cols))

    def chunks(tally: Tally) -> Iterator[tuple[NDArray[np.int64], NDArray]]:
        for run in runs():
            if "row" in columns:
                pixels = indices("row", run, rows) * cols + indices("col", run, cols)
            else:
                pixels = (
                    indices("pixel", run, rows * cols) if "pixel" in columns else np.zeros(run.stop - run.start, int)
                )
            yield pixels, columns["time"](run)
            tally.progress(run.stop, count)

    return _source(path, (rows, cols), chunks, options)


def _source(path: Path, shape: tuple[int, int], chunks: Chunks, options: Options) -> Source:
    """One pass finds the ticks that are used, and keeps a sample that thins as the photons mount up."""
    low, high, step, origin = _LAST_TICK, 0, 0, None
    sample, stride = np.empty((2, 0), np.int64), 1
    for pixels, stamps in chunks(Tally()):
        if (times := _ticks(stamps, options)).size:
            origin = times[0] if origin is None else origin
            low, high = min(low, int(times.min())), max(high, int(times.max()))
            for part in (times[:64], times):  # the step is nearly always 1, and known to be at once
                step = 1 if step == 1 else math.gcd(step, int(np.gcd.reduce(part - origin)))
            sample = np.hstack([sample, [pixels[::stride], times[::stride]]])
            while sample.shape[1] > _SAMPLE:
                sample, stride = sample[:, ::2], 2 * stride
    if origin is None:
        raise FileError(f"{path} holds no photons; check that it is the right file and --variable.")
    step = step if len(np.unique(sample[1, :4096])) >= 16 else 1  # a few values share a step by chance

    def read(tally: Tally) -> Iterator[Photons]:
        for pixels, stamps in chunks(tally):
            yield Photons(pixels, _ticks(stamps, options), shape, high + 1)

    return Source(
        shape=shape,
        ticks=range(low, high + step, step),
        stated=False,
        read=read,
        sample=Photons(sample[0], sample[1], shape, high + 1),
    )


def _ticks(stamps: NDArray, options: Options) -> NDArray[np.int64]:
    stamps = numbers(stamps, "time stamps")
    if options.time_unit:
        if options.tick_ps is None:
            raise InputError("--time-unit needs the tick to which times are rounded; give it as in --bin-width 8ps.")
        stamps = np.rint(stamps * np.float64(units.quantity(f"1{options.time_unit}", "s") * 1e12 / options.tick_ps))
    elif stamps.dtype.kind == "f" and (broken := stamps > np.floor(stamps)).any():
        raise InputError(
            f"The time stamp {stamps[broken].flat[0]:g} is not a whole number of ticks; "
            "give its unit and a tick, as in --time-unit ns --bin-width 8ps."
        )
    return whole_numbers(stamps, "time stamps", below=_LAST_TICK)
