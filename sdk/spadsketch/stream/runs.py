"""The bit-packed records of RUN packets, read and written."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from spadsketch_wire import packet as wire
from spadsketch_wire.words import MAX_COUNT, MAX_EXPONENT

from .._jit import inlined, kernel
from ..losses import Losses
from ..sketch.quantizer import Words
from .packed import PackedFrame
from .packets import END_FIELDS, FRAME_STAMP, RUN_FIELDS, seal, unseal

_RECORDS_AT = FRAME_STAMP.size + RUN_FIELDS.size
_SLACK = bytes(4)  # `_take` reads three bytes at once


def read_words(packed: PackedFrame) -> tuple[Words, int]:
    """The frame's words, and the number of its packets that turned out to be damaged."""
    config, damaged = packed.config, 0
    stamp = config.id, packed.sequence
    bodies, runs = [], []
    for encoded in filter(None, packed.packets.split(b"\0")):
        packet = unseal(encoded)
        if packet is None:
            damaged += 1
        elif packet.kind == wire.RUN and FRAME_STAMP.unpack_from(packet.body)[:2] == stamp:
            bodies.append(packet.body[_RECORDS_AT:])
            runs.append((*RUN_FIELDS.unpack_from(packet.body, FRAME_STAMP.size), len(bodies[-1])))
    out = Words.unknown(config)
    data, table = np.frombuffer(b"".join([*bodies, _SLACK]), np.uint8), np.array(runs, np.int64).reshape(-1, 3)
    return out, damaged + _read_runs(data, table, config.word_bits, out.counts, out.exponents, out.words, out.received)


def pack_words(words: Words, *, sequence: int = 0, time_ns: int = 0, out_of_range: int = 0) -> PackedFrame:
    """The packets that a board sends for `words`, numbered from 0."""
    config = words.config
    stamp = FRAME_STAMP.pack(config.id, sequence, 0)
    room = wire.run_limit(len(config.harmonics), config.word_bits) - wire.RECORDS_AT
    buffer, packets, first = np.empty(wire.MAX_BYTES, np.uint8), list[bytes](), 0
    while first < config.pixels:
        stop, size = _write_run(first, room, config.word_bits, words.counts, words.exponents, words.words, buffer)
        body = stamp + RUN_FIELDS.pack(first, stop - first) + buffer[:size].tobytes()
        packets.append(seal(wire.RUN, body, sequence=len(packets)))
        first = stop
    packets.append(seal(wire.END, stamp + END_FIELDS.pack(0, 0, min(out_of_range, MAX_COUNT)), sequence=len(packets)))
    return PackedFrame(config, b"".join(packets), sequence, time_ns, time_ns, losses=Losses(out_of_range=out_of_range))


@inlined
def _take(data: NDArray, bit: int, width: int) -> int:
    at = np.uint64(bit >> 3)  # unsigned, so that Numba adds no test for a negative index
    three = np.int64(data[at]) | np.int64(data[at + np.uint64(1)]) << 8 | np.int64(data[at + np.uint64(2)]) << 16
    return three >> (bit & 7) & (1 << width) - 1  # type: ignore[return-value]


@inlined
def _read_run(
    data: NDArray, bit: int, end: int, word_bits: int, counts: NDArray, exponents: NDArray, words: NDArray
) -> bool:
    """Read a record for each of `counts`. False unless they fill the bits up to `end`, but for the last byte's rest."""
    size, sign = words.shape[1], 1 << word_bits - 1
    for pixel in range(counts.size):
        count, shift, byte = 0, 0, 128
        while byte & 128:
            if bit + 8 > end or shift > 28:
                return False
            byte = _take(data, bit, 8)
            count, shift, bit = count | (byte & 127) << shift, shift + 7, bit + 8
        if count == 0:
            continue
        if count > MAX_COUNT or bit + 8 + size * word_bits > end or _take(data, bit, 8) > MAX_EXPONENT:
            return False
        counts[pixel], exponents[pixel] = count, _take(data, bit, 8)
        for k in range(size):
            words[pixel, k] = (_take(data, bit + 8 + k * word_bits, word_bits) ^ sign) - sign
        bit += 8 + size * word_bits
    return end - bit < 8


@kernel
def _read_runs(
    data: NDArray, runs: NDArray, word_bits: int, counts: NDArray, exponents: NDArray, words: NDArray, received: NDArray
) -> int:
    bit = damaged = reached = 0
    for run in range(len(runs)):
        first, stop, end = runs[run, 0], runs[run, 0] + runs[run, 1], bit + 8 * runs[run, 2]
        if first < reached or stop > counts.size:
            damaged += 1
        else:
            sound = _read_run(data, bit, end, word_bits, counts[first:stop], exponents[first:stop], words[first:stop])
            for pixel in range(first, stop):
                received[pixel] = sound
                counts[pixel] *= sound
            damaged, reached = damaged + (not sound), stop
        bit = end
    return damaged


@inlined
def _put(out: NDArray, bit: int, value: int, width: int) -> int:
    shifted = (value & (1 << width) - 1) << (bit & 7)
    for byte in range(3):
        out[(bit >> 3) + byte] |= shifted >> 8 * byte & 255
    return bit + width


@kernel
def _write_run(
    pixel: int, room: int, word_bits: int, counts: NDArray, exponents: NDArray, words: NDArray, out: NDArray
) -> tuple[int, int]:
    out[:] = 0
    bit = 0
    while pixel < counts.size and bit >> 3 < room:
        count = np.int64(counts[pixel])
        while count > 127:
            bit, count = _put(out, bit, count | 128, 8), count >> 7
        bit = _put(out, bit, count, 8)
        if counts[pixel]:
            bit = _put(out, bit, np.int64(exponents[pixel]), 8)
            for word in words[pixel]:
                bit = _put(out, bit, np.int64(word), word_bits)
        pixel += 1
    return pixel, bit + 7 >> 3
