"""Fourier sums of each pixel's photons: the float reference, or a board's integers bit for bit."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numba.extending import register_jitable
from numpy import uintp
from numpy.typing import ArrayLike, NDArray

from spadsketch_wire.words import MAX_COUNT

from .._jit import kernel, spread, thread_count
from ..config import EXACT, FLOATS, Config, harmonic_numbers
from ..errors import InputError
from ..frame import Frame
from ..photons import Histograms, Photons
from .basis import basis
from .checks import check_whole, numbers, whole_numbers
from .quantizer import Words, to_frame, to_words

_PIXELS = 4  # histograms that share each load of the basis
_BINS = 1024  # bins summed in the working precision before they join the float64 total; fits the first-level cache
_STRIDE = 32  # bins in one turn of the vectorised loop
_CACHE_LINE = 64  # bytes
_PHOTONS = 1024  # sifted at once for those in a thread's band of pixels
_PHOTONS_A_THREAD = 1 << 20  # fewer are in this core's cache already, and cost more to hand over than to add
_CHECKED_AT_ONCE = 1 << 22  # values; bounds the temporary arrays for a cube of floats


class Sums:
    """The sums of one frame, fed with photons or histograms in any number of pieces.

    With `sine="exact"` this is the float reference. With any other configuration it is the integer model: `values` and
    `words()` equal a board's. The integers stay below 2^45, so float64 holds them exactly.

    Attributes:
        counts: (pixels,) photons.
        values: (pixels, 2m) the cosine and sine sums of each harmonic in turn.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        self.counts = np.zeros(config.pixels, np.int64)
        self.values = np.zeros((config.pixels, 2 * len(config.harmonics)))
        self._terms = basis(config).terms.view(np.float64)

    def add(self, piece: Photons | Histograms) -> None:
        """Add a piece of a capture or a simulation."""
        if isinstance(piece, Photons):
            self.add_photons(piece.pixels, piece.times)
        else:
            self.add_histograms(piece.counts, piece.first)

    def add_photons(self, pixels: ArrayLike, times: ArrayLike) -> None:
        """Add time stamps, each with its row-major pixel index."""
        pixels = whole_numbers(pixels, "pixel indices", below=self.config.pixels)
        times = whole_numbers(times, "time stamps", below=self.config.bins)
        if pixels.size != times.size:
            raise InputError(f"There are {pixels.size} pixel indices for {times.size} time stamps; give one for each.")
        bands = min(thread_count(), 1 + times.size // _PHOTONS_A_THREAD)

        def add_bands(start: int, stop: int) -> None:
            first, last = (band * self.config.pixels // (2 * bands) for band in (start, stop))
            _add_photons(first, last, pixels, times, self._terms, self.counts, self.values)

        spread(add_bands, 2 * bands, grain=1)

    def add_histograms(self, histograms: ArrayLike, first: int = 0) -> None:
        """Add (pixels, bins) counts to consecutive pixels from `first`."""
        counts = numbers(histograms, "counts")
        if counts.ndim != 2 or counts.shape[1] != self.config.bins or not 0 <= first <= len(self.counts) - len(counts):
            raise InputError(
                f"Histograms of shape {counts.shape} from pixel {first} do not fit "
                f"{self.config.pixels} pixels of {self.config.bins} bins."
            )
        terms = self._waves
        plain = counts.dtype.kind == "u" and counts.flags.c_contiguous
        rows = max(1, len(counts) if plain else _CHECKED_AT_ONCE // self.config.bins)
        grain = _PIXELS * (1 + 500_000 // terms.size)
        for start in range(0, len(counts), rows):
            piece = np.ascontiguousarray(counts[start : start + rows])
            check_whole(piece, "counts", below=MAX_COUNT + 1)
            here = slice(first + start, first + start + len(piece))
            spread(_add_histograms, len(piece), piece, terms, self.counts[here], self.values[here], grain=grain)

    @cached_property
    def _waves(self) -> NDArray:
        """(2m, bins and some zeros) the terms, with each row on a cache line of its own."""
        bins, waves = self._terms.shape
        precision = np.dtype(np.float32 if self.config.sine == EXACT else np.float64)
        padded = _aligned_zeros(waves, -(-bins // _STRIDE) * _STRIDE, precision)
        padded[:, :bins] = self._terms.T
        return padded

    def words(self, sequence: int = 0) -> Words:
        """What a board would send in frame `sequence`."""
        return to_words(self.values, self._checked_counts(), self.config, sequence)

    def frame(self, sequence: int = 0) -> Frame:
        """The frame that a host would receive, or the unrounded one where `word_bits` is 0."""
        config = self.config
        if config.word_bits != FLOATS:
            return to_frame(self.words(sequence), sequence=sequence)
        counts, correction = self._checked_counts(), basis(config)
        sketch = np.empty((config.pixels, len(config.harmonics)), np.complex64)
        sums = self.values.view(np.complex128)
        spread(_means, config.pixels, sums, counts, correction.gain, correction.bias, sketch, grain=4096)
        return Frame(
            sketch.reshape(*config.shape, -1),
            counts.reshape(config.shape),
            np.ones(config.shape, bool),
            np.zeros(config.shape, np.float32),
            config,
            sequence,
        )

    def _checked_counts(self) -> NDArray[np.uint32]:
        if self.counts.max() > MAX_COUNT:
            raise InputError(f"A pixel holds {self.counts.max()} photons, over the limit of {MAX_COUNT} a frame.")
        return self.counts.astype(np.uint32)


def sketch_histograms(cube: ArrayLike, harmonics: int | Iterable[int] = 10, **settings: Any) -> Frame:
    """The float reference for (rows, cols, bins) counts. `harmonics=10` means 1..10.

    Other `Config` settings may follow, such as `period=132.17`.
    """
    counts = numbers(cube, "counts")
    if counts.ndim != 3:
        raise InputError(f"Histograms must have the shape (rows, cols, bins), not {counts.shape}.")
    rows, cols, bins = counts.shape
    sums = Sums(_reference(rows, cols, bins, harmonics, settings))
    if counts.flags.c_contiguous:
        sums.add_histograms(counts.reshape(-1, bins))
    else:  # a reshape would copy the whole cube
        for row in range(rows):
            sums.add_histograms(counts[row], row * cols)
    return sums.frame()


def sketch_photons(
    pixels: ArrayLike,
    times: ArrayLike,
    *,
    shape: tuple[int, int],
    bins: int,
    harmonics: int | Iterable[int] = 10,
    **settings: Any,
) -> Frame:
    """The float reference for time stamps in `range(bins)`, each with its row-major pixel index."""
    if np.shape(shape) != (2,):
        raise InputError(f"The shape must be (rows, cols), not {shape}.")
    sums = Sums(_reference(*shape, bins, harmonics, settings))
    sums.add_photons(pixels, times)
    return sums.frame()


def _reference(rows: int, cols: int, bins: int, harmonics: int | Iterable[int], settings: dict[str, Any]) -> Config:
    settings = {"sine": EXACT, "word_bits": FLOATS, **settings}
    return Config(rows=rows, cols=cols, bins=bins, harmonics=harmonic_numbers(harmonics), **settings)


@kernel
def _add_photons(
    first: int, last: int, pixels: NDArray, times: NDArray, terms: NDArray, counts: NDArray, values: NDArray
) -> None:
    # Here and below, indices are unsigned, which spares the test for a negative one, and no row is taken as a view,
    # whose reference count the threads would fight over.
    rows, bins = np.empty(_PHOTONS, uintp), np.empty(_PHOTONS, uintp)
    for low in range(0, pixels.size, _PHOTONS):
        ours = at = 0
        for photon in range(uintp(low), uintp(min(low + _PHOTONS, pixels.size))):  # without a branch to mispredict
            rows[uintp(ours)], bins[uintp(ours)] = pixels[photon], times[photon]
            ours += uintp(pixels[photon] - first) < uintp(last - first)  # type: ignore[assignment]
        while at < ours:
            row, a, step = rows[at], bins[at], 1
            if at + 3 < ours and row == rows[at + 3] == rows[at + 2] == rows[at + 1]:  # as a scanner gives them
                b, c, d, step = bins[at + 1], bins[at + 2], bins[at + 3], 4
                for k in range(terms.shape[1]):
                    values[row, k] += terms[a, k] + terms[b, k] + terms[c, k] + terms[d, k]
            else:
                for k in range(terms.shape[1]):
                    values[row, k] += terms[a, k]
            counts[row] += step
            at += step


@register_jitable
def _aligned_zeros(rows: int, cols: int, dtype: np.dtype) -> NDArray:
    """Vector loads that straddle two cache lines take twice as long."""
    spare = np.zeros(rows * cols + _CACHE_LINE, dtype)
    skip = -np.int64(spare.ctypes.data) % _CACHE_LINE // spare.itemsize
    return spare[skip : skip + rows * cols].reshape(rows, cols)


@kernel
def _add_histograms(start: int, stop: int, histograms: NDArray, terms: NDArray, counts: NDArray, out: NDArray) -> None:
    bins, zero = histograms.shape[1], terms.dtype.type(0)
    tile = _aligned_zeros(_PIXELS, _BINS, terms.dtype)
    for pixel in range(start, stop, _PIXELS):
        height = min(_PIXELS, stop - pixel)
        for low in range(0, bins, _BINS):
            width = min(_BINS, bins - low)
            for row in range(height):
                total = np.int64(0)
                for x in range(width):
                    value = np.int32(histograms[pixel + row, uintp(low + x)])
                    tile[row, x] = value
                    total += value
                counts[pixel + row] += total
            for k in range(0, len(terms), 2):
                a_cos = a_sin = b_cos = b_sin = c_cos = c_sin = d_cos = d_sin = zero
                for x in range(min(_BINS, terms.shape[1] - low)):
                    cos, sin = terms[k, uintp(low + x)], terms[k + 1, uintp(low + x)]
                    a_cos, a_sin = a_cos + tile[0, x] * cos, a_sin + tile[0, x] * sin
                    b_cos, b_sin = b_cos + tile[1, x] * cos, b_sin + tile[1, x] * sin
                    c_cos, c_sin = c_cos + tile[2, x] * cos, c_sin + tile[2, x] * sin
                    d_cos, d_sin = d_cos + tile[3, x] * cos, d_sin + tile[3, x] * sin
                for row in range(height):
                    out[pixel + row, k] += (a_cos, b_cos, c_cos, d_cos)[row]
                    out[pixel + row, k + 1] += (a_sin, b_sin, c_sin, d_sin)[row]


@kernel
def _means(start: int, stop: int, sums: NDArray, counts: NDArray, gain: NDArray, bias: NDArray, out: NDArray) -> None:
    for pixel in range(start, stop):
        share = 1 / max(counts[pixel], 1)
        for j in range(gain.size):
            out[pixel, j] = sums[pixel, j] * share * gain[j] - bias[j] if counts[pixel] else 0
