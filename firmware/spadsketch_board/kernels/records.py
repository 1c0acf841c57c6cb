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

_UNROLLED = 16  # harmonics; a longer sketch is packed in a loop, to keep the code small


def _unrolled(layout: Layout) -> bool:
    return layout.size <= _UNROLLED and not layout.compact


def _each_sum(layout: Layout, statements) -> list:  # type: ignore[no-untyped-def]  # noqa: ANN001
    """`statements(word)` for each word, with `{high}` and `{low}` filled in. In a loop, `word` is None."""
    unrolled = _unrolled(layout)
    variable, margin = ("", "") if unrolled else ("k", "    ")
    result = [] if unrolled else [f"for k in range(0, {layout.size * layout.pitch}, {layout.pitch}):"]
    for j in range(layout.size if unrolled else 1):
        for part in range(2):
            slot = j * layout.pitch + part * layout.to_sine
            high, low = layout.high(slot, variable), layout.low(slot, variable)
            for line in statements(2 * j + part if unrolled else None):
                result.append(margin + line.format(high=high, low=low, split=layout.split))
    return result


def _words(layout: Layout, step: str, word: str) -> list:
    """Write a pixel's words after the `held` bits. Unrolled, each word's place among the bytes is a constant."""
    width = layout.config["word_bits"]
    whole, rest = divmod(2 * layout.size * width, 8)
    masked = f"({word} & {(1 << width) - 1})"

    def store(byte: int, value: str) -> str:
        return f"here[{byte}] = {value}" if layout.viper else f"out[at + {byte}] = {value} & 255"

    def statements(number: int | None) -> list:
        lines = ["value = {high} * multiplier - centre", "{high} = 0", step]
        if number is None and width == 8:
            return lines + [f"out[at] = {word}" + " & 255" * (not layout.viper), "at += 1"]
        if number is None:
            lines += [f"bits |= {masked} << held", f"held += {width}"]
            return lines + ["while held >= 8:", f"    {_BYTE}; held -= 8"]
        first, place = divmod(number * width, 8)
        done = (place + width) // 8  # bytes that this word completes
        if rest:  # records are not whole bytes, so `held` differs from pixel to pixel
            lines.append(f"value = {masked} << held" + f" << {place}" * (place > 0) + " | bits")
        elif place:
            lines.append(f"value = {masked} << {place} | bits")
        elif width == 8:
            return lines + [store(first, word)]
        else:
            lines.append("value = " + masked)
        lines += [store(first + k, "value >> 8" if k else "value") for k in range(done)]
        return lines + [f"bits = value >> {8 * done}" if done else "bits = value"]

    lines = _each_sum(layout, statements)
    if not _unrolled(layout):
        return lines
    carry = [f"held += {rest}", "if held >= 8:", f"    {_BYTE}; held -= 8"] if rest else []
    return ["here = ptr8(int(out) + at)"] * layout.viper + lines + [f"at += {whole}"] + carry


def pack(layout: Layout) -> str:
    config = layout.config
    word_bits = config["word_bits"]
    headroom, prepare, step, offset = _ROUNDINGS[config["rounding"]]
    put = "bits |= ({}) << held; " + _BYTE if layout.size * word_bits % 4 else "out[at] = {}; at += 1"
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
        gather=indent(_each_sum(layout, lambda _: _GATHER.split("\n")), 3),
        headroom=headroom,
        word_bits=word_bits,
        full_scale=1 << word_bits - 1,
        prepare=prepare,
        emit=indent(_words(layout, step, offset + "value >> shift"), 3),
    )
