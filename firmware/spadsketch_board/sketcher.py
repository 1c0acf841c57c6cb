"""The sums of the pixels being exposed: a sensor adds photons to them, and they leave as a packet's records."""

import gc
from array import array

from spadsketch_wire.words import MAX_COUNT

from . import kernels
from .kernels import choice, tables
from .kernels.tables import zeros

_NEARLY_FULL = MAX_COUNT - (1 << 20)

# Photons a bin from which on it is cheaper to count them and fold the histogram once: the fold's instructions for a
# bin over those that counting saves for a photon, on a Cortex-M0.
_BRIGHT = {"arm": 24, "viper": 6, "plain": 3}


class Sketcher:
    """What a driver's `read` is given. Raises ValueError, saying what would fit, if the heap is too small.

    Attributes:
        kernel: The emitter, then `-rows` if there is a row for each bin, and `+histogram` if bright exposures are
            counted into histograms first.
        bright: The time stamps from which on an exposure is bright.
        rejected: Photons out of range in this frame.
    """

    def __init__(self, config: dict, span: int, offset: int) -> None:
        gc.collect()
        free = gc.mem_free()  # type: ignore[attr-defined]
        self._layout = layout = choice.choose(config, span, max(-0x10000, min(offset, 1 << 24)), kernels.VIPER, free)
        cells = span * config["bins"]
        counts_first = 4 * cells <= choice.spare(layout, free)

        # The compiler needs more heap than the code that it leaves, so it runs before the large buffers exist.
        assembly = kernels.THUMB and kernels.build("thumb", "add_stamps", layout)
        emitter = "arm" if assembly else "viper" if layout.viper else "plain"
        self._add_stamps = assembly or kernels.build("stamps", "add_stamps", layout)
        if counts_first:
            self._count_stamps = kernels.build("thumb" if kernels.THUMB else "stamps", "count_stamps", layout)
        self._fold = kernels.build("histogram", "fold", layout)
        self._pack = kernels.build("records", "pack", layout)
        gc.collect()

        self._sums = zeros("I", span * layout.stride)
        self._table = tables.entries(layout)
        self._terms = tables.rows(layout, self._table) if layout.rows else self._table
        self._histograms = zeros("I", cells if counts_first else 0)
        self.kernel = emitter + ("-rows" if layout.rows else "") + ("+histogram" if counts_first else "")
        self.rejected = 0
        # A test frame is dim, yet must prove both ways.
        self.bright = MAX_COUNT if not counts_first else 700 if config["pattern"] else _BRIGHT[emitter] * cells
        self._stamps = self._last_stamps = 0  # in this exposure and the one before
        self._unfolded = False

    def add_stamps(self, stamps: array, size: int) -> None:
        """Add the first `size` (time, pixel) pairs of an `array('H')`, which is 32-bit words of pixel << 16 | time."""
        if not 0 <= 2 * size <= len(stamps):
            raise ValueError("the driver gave more time stamps than its buffer holds")
        if max(self._stamps, self._last_stamps) > self.bright:
            self._unfolded = True
            self._reject(self._count_stamps(size, self._histograms, self._table, stamps))
        else:
            self._reject(self._add_stamps(size, self._sums, self._terms, stamps))
        self._stamps += size

    def add_histogram(self, pixel: int, counts: array, first: int, size: int) -> None:
        """Add the first `size` counts of an `array('I')` to a pixel, from the sensor's time `first` on."""
        if size > len(counts):
            raise ValueError("the driver gave more counts than its buffer holds")
        self._reject(self._fold(pixel, self._sums, self._table, counts, 0, size, self._layout.offset - first, 0))

    def nearly_full(self) -> bool:
        """Whether the exposure must end, because a pixel's count could soon overflow."""
        return self._stamps > _NEARLY_FULL

    def pack(self, pixel: int, stop: int, out: bytearray, cursor: array) -> int:
        """Move pixels into a RUN packet until it is full. Returns the first one that is left."""
        if self._unfolded:
            self._fold_histograms()
        pixel = self._pack(pixel, self._sums, out, cursor, stop)
        if pixel == stop:
            self._stamps, self._last_stamps = 0, self._stamps
        return pixel

    def _fold_histograms(self) -> None:
        bins, counts = self._layout.config["bins"], self._histograms
        for pixel in range(self._layout.span):
            at = pixel * bins
            self._reject(self._fold(pixel, self._sums, self._table, counts, at, at + bins, at, 1))
        self._unfolded = False

    def _reject(self, photons: int) -> None:
        self.rejected += min(photons, MAX_COUNT - self.rejected)
