"""Picks the fastest layout that the heap can hold, or says what would fit."""

from .layout import Layout

MAX_SPAN = 0xFFFF  # a time stamp has 16 bits for its pixel, and the last value marks one that belongs to none

_RESERVE = 11_000  # bytes of heap for packets, commands and the kernels' fixed code
_RESERVE_A_HARMONIC = 750  # its share of the kernels, as Thumb code

# The source, parse tree and code of the unrolled packer on a 32-bit chip. The code stays where it lands, above the
# other two, so the largest buffer must fit beyond all three.
_COMPILER_A_HARMONIC = 4500


def spare(layout: Layout, free: int) -> int:
    """The bytes that `layout` leaves of `free`; negative if it does not fit."""
    return free - layout.bytes_needed() - _RESERVE - _RESERVE_A_HARMONIC * layout.size


def candidates(config: dict, span: int, offset: int, viper: bool, free: int) -> list:
    """The layouts that fit, fastest first. Raises ValueError if none does."""
    if span > MAX_SPAN:
        raise ValueError(f"at most {MAX_SPAN} pixels can be exposed at once, not {span}")
    smallest = Layout(config, span, offset, viper)
    if spare(smallest, free) < 0:
        needed = free - spare(smallest, free)
        raise ValueError(f"this needs {needed} bytes and the board has {free}; {_advice(smallest, free)}")
    kinds = (True, False) if smallest.can_have_rows() else (False,)
    layouts = [Layout(config, span, offset, viper, rows, compact) for rows in kinds for compact in (False, True)]
    return [layout for layout in layouts if spare(layout, free) >= 0 and (layout.compact or _can_unroll(layout, free))]


def _can_unroll(layout: Layout, free: int) -> bool:
    return free - layout.largest_buffer() >= _COMPILER_A_HARMONIC * layout.size


def _advice(layout: Layout, free: int) -> str:
    config, ways = layout.config, []
    for size in range(layout.size - 1, 0, -1):
        if spare(Layout(dict(config, harmonics=config["harmonics"][:size]), layout.span, 0, layout.viper), free) >= 0:
            ways.append(f"{size} harmonics")
            break
    pixels = layout.span + spare(layout, free) // (4 * layout.stride)
    if pixels > 0:
        ways.append(f"{pixels} pixels at once")
    entries = layout.table_size + spare(layout, free) // 4
    if entries >= 256:
        ways.append(f"phase_bits={len(bin(entries)) - 3}")
    return " or ".join(ways) + " would fit" if ways else "use fewer pixels, harmonics and phase_bits"
