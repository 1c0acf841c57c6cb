"""The sums of the pixels being exposed: a sensor adds photons to them, and they leave as a packet's records."""

import gc
from array import array

from spadsketch_wire import sine
from spadsketch_wire.words import MAX_COUNT

from . import kernels
from .kernels import histogram, records, stamps
from .kernels.layout import Layout

MAX_SPAN = 0xFFFF  # a time stamp has 16 bits for its pixel, and the last value marks one that belongs to none

_RESERVE = 20_000  # bytes of heap for packets, commands and the kernels' code
_RESERVE_A_HARMONIC = 800
_NEARLY_FULL = MAX_COUNT - (1 << 20)


class _Zeros:
    """Lets `array` allocate once, at its final size; building it from `bytes` would need the room twice."""

    def __init__(self, size: int) -> None:
        self._size = size

    def __len__(self) -> int:
        return self._size

    def __iter__(self):  # type: ignore[no-untyped-def]  # noqa: ANN204
        return (0 for _ in range(self._size))


def zeros(code: str, size: int) -> array:
    return array(code, _Zeros(size))


class Sketcher:
    """What a driver's `read` is given. Raises ValueError, saying what would fit, if the heap is too small."""

    def __init__(self, config: dict, span: int, offset: int) -> None:
        layout = Layout(config, span, max(-0x10000, min(offset, 1 << 24)), kernels.VIPER)
        self.kernel = "viper" if layout.viper else "plain"
        self.rejected = 0  # photons out of range in this frame
        self._stamps = 0  # since the sums were cleared
        _check_room(layout)
        # The compiler needs more heap than the code that it leaves, so it runs before the large buffers exist.
        self._add_stamps = kernels.load(stamps.source(layout), "add_stamps")
        self._add_histogram = kernels.load(histogram.source(layout), "add_histogram")
        self._pack = kernels.load(records.source(layout), "pack")
        gc.collect()
        self._sums = zeros("I", span * layout.stride)
        self._table = _table(layout)
        self._scratch = zeros("I", layout.words)

    def add_stamps(self, stamps: array, size: int) -> None:
        """Add the first `size` (time, pixel) pairs of an `array('H')`, which is 32-bit words of pixel << 16 | time."""
        if 2 * size > len(stamps):
            raise ValueError("the driver gave more time stamps than its buffer holds")
        self._stamps += size
        self._reject(self._add_stamps(size, self._sums, self._table, stamps))

    def add_histogram(self, pixel: int, counts: array, first: int, size: int) -> None:
        """Add the first `size` counts of an `array('I')` to a pixel, from the sensor's time `first` on."""
        if size > len(counts):
            raise ValueError("the driver gave more counts than its buffer holds")
        self._reject(self._add_histogram(pixel, self._sums, self._table, counts, first, size))

    def nearly_full(self) -> bool:
        """Whether the exposure must end, because a pixel's count could soon overflow."""
        return self._stamps > _NEARLY_FULL

    def pack(self, pixel: int, stop: int, out: bytearray, cursor: array) -> int:
        """Move pixels into a RUN packet until it is full. Returns the first one that is left."""
        self._stamps = 0
        return self._pack(pixel, self._sums, self._scratch, out, cursor, stop)

    def _reject(self, photons: int) -> None:
        self.rejected += min(photons, MAX_COUNT - self.rejected)


def _table(layout: Layout) -> array:
    config, size = layout.config, layout.table_size
    table = zeros("H", 2 * size)
    for entry in range(size):
        cosine, sine_ = sine.table_entry(config["sine"], config["degree"], config["table_bits"], entry, size)
        table[2 * entry], table[2 * entry + 1] = cosine + layout.bias, sine_ + layout.bias
    return table


def _shortfall(layout: Layout, free: int) -> int:
    return layout.bytes_needed() + _RESERVE + _RESERVE_A_HARMONIC * layout.words // 2 - free


def _check_room(layout: Layout) -> None:
    if layout.span > MAX_SPAN:
        raise ValueError(f"at most {MAX_SPAN} pixels can be exposed at once, not {layout.span}")
    gc.collect()
    free = gc.mem_free()  # type: ignore[attr-defined]
    short = _shortfall(layout, free)
    if short <= 0:
        return
    config, ways = layout.config, []
    for size in range(layout.words // 2 - 1, 0, -1):
        smaller = dict(config, harmonics=config["harmonics"][:size])
        if _shortfall(Layout(smaller, layout.span, 0, layout.viper), free) <= 0:
            ways.append(f"{size} harmonics")
            break
    pixels = layout.span + -short // (4 * layout.stride)
    if pixels > 0:
        ways.append(f"{pixels} pixels at once")
    entries = layout.table_size + -short // 4
    if entries >= 256:
        ways.append(f"phase_bits={len(bin(entries)) - 3}")
    advice = " or ".join(ways) + " would fit" if ways else "use fewer pixels, harmonics and phase_bits"
    raise ValueError(f"this needs {free + short} bytes and the board has {free}; {advice}")
