"""Turns pixels' sums into the records of a RUN packet, and clears them. Equal to `spadsketch_wire.words`."""

from spadsketch_wire import packet

from . import decorator, indent
from .layout import Layout

# Packs from `value`, which arrives as a pixel, until `stop` or until the packet is full. Returns the first pixel left.
# `cursor` is as `runs.py` keeps it. Each sum is reduced in place, with `centre` added to keep it positive.
_TEMPLATE = """
{decorator}
def pack(value: int, sums: ptr32, out: ptr8, cursor: ptr32, stop: int) -> int:
    {prologue}
    pixel = value
    at = cursor[0]
    bits = cursor[1]
    held = cursor[2]
    while pixel < stop and at < {limit}:
        {select}
        count = {count}
        {count} = 0
        value = count
        while value > 127:
            {put_group}
            value >>= 7
        {put_last_group}
        if count:
            dropped = 0
            while count >> {exact_bits} + dropped:
                dropped += 1
            centre = {reduced_range} if dropped else count * {bias}
            if dropped:
                early = dropped if dropped < {split} else {split}
                for k in range({slots}):
                    value = {high} - (count >> {split}) * {bias} << {split} - early
                    value += {low} - (count & {mask}) * {bias} >> early
                    value = (value >> dropped - early) + centre
                    {high} = value >> {split}
                    {low} = value & {mask}
            twice = centre + centre
            least = centre
            most = centre
            {gather}
            peak = most - centre
            shift = 4
            value = peak * 9 >> {word_bits} + 3
            while value >> 4:
                value >>= 4
                shift += 4
            while value:
                value >>= 1
                shift += 1
            if peak * 9 + {headroom} >> shift >= {full_scale}:
                shift += 1
            multiplier = 16
            value = ({full_scale} << shift) - ({headroom})
            while peak * multiplier >= value:
                multiplier -= 1
            {put_exponent}
            centre *= multiplier
            {prepare}
            {emit}
        pixel += 1
    cursor[0] = at
    cursor[1] = bits
    cursor[2] = held
    return pixel
"""

_GATHER = """value = ({high} << {split}) + {low}
{high} = value
{low} = 0
if (most - value | value - least) >> 31:
    if value - centre >> 31:
        value = twice - value
    most = value
    least = twice - value"""

_BYTE = "out[at] = bits & 255; at += 1; bits >>= 8"

# By rounding: the most that it adds before the shift, what a pixel needs first, what each word does, and what is added
# to it. For `nearest`, all but one of the half is taken off `centre`.
_DOWN = "(1 << shift) - 1"
_ROUNDINGS = {
    "nearest": ("(1 << shift - 1)", "centre -= (1 << shift - 1) - 1", "", "(value >> shift & 1) + "),
    "truncate": (_DOWN, "", "", ""),
    "dither": (
        _DOWN,
        "dither = cursor[3] + pixel & 32767",
        "dither = dither * 20077 + 12345 & 32767",
        "(dither << shift - 15 if shift > 15 else dither >> 15 - shift) + ",
    ),
}

_UNROLLED = 16  # harmonics of byte-sized words; anything else is packed in a loop, to keep the code small


def _each_sum(layout: Layout, lines: list) -> list:
    """`lines`, with their `{high}`, `{low}` and `{word}` filled in for each sum in the order of the words."""
    unrolled = layout.size <= _UNROLLED and layout.config["word_bits"] == 8
    variable, margin = ("", "") if unrolled else ("k", "    ")
    result = [] if unrolled else [f"for k in range(0, {layout.size * layout.pitch}, {layout.pitch}):"]
    for j in range(layout.size if unrolled else 1):
        for part in range(2):
            slot = j * layout.pitch + part * layout.to_sine
            word = 2 * j + part if unrolled else f"k * {2 // layout.pitch} + {part}"
            high, low = layout.high(slot, variable), layout.low(slot, variable)
            result += [margin + line.format(high=high, low=low, word=word, split=layout.split) for line in lines]
    return result


def pack(layout: Layout) -> str:
    config = layout.config
    word_bits = config["word_bits"]
    headroom, prepare, step, offset = _ROUNDINGS[config["rounding"]]
    emit = ["value = {high} * multiplier - centre", "{high} = 0", step]
    word = offset + "value >> shift"
    if word_bits == 8:  # every field is a byte, so none straddles two
        put = "out[at] = {}; at += 1"
        emit += ["here[{word}] = " + word if layout.viper else "out[at + {word}] = " + word + " & 255"]
        before, after = ["here = ptr8(int(out) + at)"] * layout.viper, [f"at += {2 * layout.size}"]
    else:
        put = "bits |= ({}) << held; " + _BYTE
        emit += [f"bits |= ({word} & {(1 << word_bits) - 1}) << held", f"held += {word_bits}"]
        emit += ["while held >= 8:", f"    {_BYTE}; held -= 8"]
        before = after = []
    return _TEMPLATE.format(
        decorator=decorator(layout.viper),
        prologue=layout.prologue(),
        limit=packet.run_limit(layout.size, word_bits),
        select=layout.select("pixel"),
        count=layout.word(0),
        put_group=put.format("value & 127 | 128"),
        put_last_group=put.format("value"),
        put_exponent=put.format("shift * 8 - 16 - multiplier"),
        exact_bits=26 - config["table_bits"],
        reduced_range=1 << 25,
        split=layout.split,
        mask=(1 << layout.split) - 1,
        bias=layout.bias,
        slots=layout.slots,
        high=layout.high(0, "k"),
        low=layout.low(0, "k"),
        gather=indent(_each_sum(layout, _GATHER.split("\n")), 3),
        headroom=headroom,
        word_bits=word_bits,
        full_scale=1 << word_bits - 1,
        prepare=prepare,
        emit=indent(before + _each_sum(layout, emit) + after, 3),
    )
