"""Turns pixels' sums into the records of a RUN packet, and clears them. Equal to `spadsketch_wire.words`."""

from spadsketch_wire import packet

from . import decorator, indent
from .layout import Layout

# The cursor keeps a packet's place between calls: whole bytes so far, the bits after them and their number,
# and the dither state of the span's first pixel.
SIZE, BITS, BIT_COUNT, DITHER = range(4)

# Packs from `pixel` until `stop` or until the packet is full, and returns the first pixel left.
# `scratch` holds each reduced sum plus `centre`, which keeps it positive.
_TEMPLATE = """
{decorator}
def pack(pixel: int, sums: ptr32, scratch: ptr32, out: ptr8, cursor: ptr32, stop: int) -> int:
    {prologue}
    at = cursor[0]
    bits = cursor[1]
    held = cursor[2]
    while pixel < stop and at < {limit}:
        {select}
        count = {count}
        {count} = 0
        value = count
        while value > 127:
            bits |= (value & 127 | 128) << held
            {byte}
            value >>= 7
        bits |= value << held
        {byte}
        if count:
            dropped = 0
            while count >> {exact_bits} + dropped:
                dropped += 1
            early = dropped if dropped < {split} else {split}
            centre = {reduced_range} if dropped else count * {bias}
            least = centre
            most = centre
            for k in range({words}):
                if dropped:
                    value = {high} - (count >> {split}) * {bias} << {split} - early
                    value += {low} - (count & {mask}) * {bias} >> early
                    value = (value >> dropped - early) + centre
                else:
                    value = ({high} << {split}) + {low}
                {high} = 0
                {low} = 0
                scratch[k] = value
                if value > most:
                    most = value
                elif value < least:
                    least = value
            peak = most - centre if most - centre > centre - least else centre - least
            shift = 4
            while peak * 9 + {headroom} >> shift >= {full_scale}:
                shift += 1
            multiplier = 16
            while peak * multiplier + {headroom} >> shift >= {full_scale}:
                multiplier -= 1
            bits |= (shift * 8 - 16 - multiplier) << held
            {byte}
            centre *= multiplier
            {prepare}
            for k in range({words}):
                value = scratch[k] * multiplier - centre
                {emit}
        pixel += 1
    cursor[0] = at
    cursor[1] = bits
    cursor[2] = held
    return pixel
"""

_BYTE = ["out[at] = bits & 255", "at += 1", "bits >>= 8"]

# By rounding: the most that it adds before the shift, what a pixel needs first, and what is added to each word.
_ROUNDINGS = {
    "nearest": ("(1 << shift - 1)", "half = (1 << shift - 1) - 1", ["value += half + (value >> shift & 1)"]),
    "truncate": ("(1 << shift) - 1", "", []),
    "dither": (
        "(1 << shift) - 1",
        "dither = cursor[3] + pixel & 32767",
        [
            "dither = dither * 20077 + 12345 & 32767",
            "value += dither << shift - 15 if shift > 15 else dither >> 15 - shift",
        ],
    ),
}


def source(layout: Layout) -> str:
    config = layout.config
    word_bits = config["word_bits"]
    headroom, prepare, emit = _ROUNDINGS[config["rounding"]]
    emit = emit + [f"bits |= (value >> shift & {(1 << word_bits) - 1}) << held"]
    if word_bits == 8:
        emit += _BYTE
    else:
        emit += [f"held += {word_bits}", "while held >= 8:"] + ["    " + line for line in _BYTE + ["held -= 8"]]
    return _TEMPLATE.format(
        decorator=decorator(layout.viper),
        prologue=layout.prologue(),
        limit=packet.run_limit(layout.words // 2, word_bits),
        select=layout.select("pixel"),
        count=layout.word(0),
        byte="; ".join(_BYTE),
        exact_bits=26 - config["table_bits"],
        reduced_range=1 << 25,
        split=layout.split,
        mask=(1 << layout.split) - 1,
        bias=layout.bias,
        words=layout.words,
        high=layout.word(f"{layout.high} + k"),
        low=layout.low("k"),
        headroom=headroom,
        full_scale=1 << word_bits - 1,
        prepare=prepare,
        emit=indent(emit, 4),
    )
