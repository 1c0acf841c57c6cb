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
        else:
            lines, exact = _reduced(harmonic, size, config["bins"])
            lines += [] if exact else wrap
        if dither and not config["phase_bits"]:
            lines += [f"entry -= {size - dither}"] + wrap
        blocks.append(lines)
        previous = -1 if dither else harmonic
    if not config["phase_bits"]:
        blocks[0] = [f"back = {size} - time"] + blocks[0]
    return blocks


def _reduced(harmonic: int, size: int, bins: int) -> tuple:
    """Barrett's reduction of time x harmonic, and whether it is exact. If not, it may be one `size` short.

    The quotient comes from a reciprocal that is rounded up, with as few bits as make it exact within 30.
    """
    shift = 0
    while True:
        reciprocal = -(-(harmonic << shift) // size)
        exact = (reciprocal * size - (harmonic << shift)) * (bins - 1) >> shift == 0
        if exact or reciprocal * bins >> 29:
            return [f"entry = (time * {reciprocal} >> {shift}) * {size}", f"entry = time * {harmonic} - entry"], exact
        shift += 1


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
