"""Statements that find each harmonic's table entry, equal to `spadsketch_wire.sine.table_index` without a division."""

from spadsketch_wire import sine

from .layout import Layout


def entries(layout: Layout) -> list:
    """For each harmonic in turn, the statements that set `entry` for the bin `time`."""
    config, size = layout.config, layout.table_size
    wrap = ["if entry >> 31:", f"    entry += {size}"]  # viper tests a sign in half the time of a comparison
    blocks: list = []
    previous = -1
    for harmonic in config["harmonics"]:
        dither = sine.phase_dither(config, harmonic)
        if config["phase_bits"]:
            lines = _accumulated(sine.phase_step(config, harmonic), config["phase_bits"], dither)
        elif harmonic == 1:
            lines = ["entry = time"]
        elif harmonic == previous + 1:
            lines = ["entry -= back"] + wrap
        else:  # Barrett's reduction: the quotient is at most one short
            lines = [f"entry = time * {harmonic} - ((time * {(harmonic << 16) // size} >> 16) + 1) * {size}"] + wrap
        if dither and not config["phase_bits"]:
            lines += [f"entry -= {size - dither}"] + wrap
        blocks.append(lines)
        previous = -1 if dither else harmonic
    if not config["phase_bits"]:
        blocks[0] = [f"back = {size} - time"] + blocks[0]
    return blocks


def _accumulated(step: int, bits: int, dither: int) -> list:
    """The top of a 32-bit phase, from the bytes of the time and the halves of the step: no product passes 2^24."""
    coarse = step << 8 & 0xFFFFFFFF
    bias = (dither << 32 - bits) + (1 << 31 - bits)
    fine, whole = "(time & 255)", "(time >> 8)"
    return [
        f"entry = {fine} * {step & 0xFFFF} + {whole} * {coarse & 0xFFFF} + {bias & 0xFFFF} >> 16",
        f"entry += {fine} * {step >> 16} + {whole} * {coarse >> 16} + {bias >> 16}",
        f"entry = entry >> {16 - bits} & {(1 << bits) - 1}",
    ]
