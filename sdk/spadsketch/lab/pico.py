"""What a design asks of a Raspberry Pi Pico (RP2040), by the firmware's own choice of kernel."""

from __future__ import annotations

from spadsketch_board.kernels import choice
from spadsketch_board.kernels.layout import Layout

from ..config import Config, harmonic_numbers

FREE_BYTES = 175_000  # of its 233 kB heap, beside the loaded firmware
INSTRUCTIONS_PER_SECOND = 125e6 / 1.5  # assumed: a Cortex-M0+ takes two cycles for a load, store or branch, else one

# Instructions for a photon and for each of its harmonics, with a table of up to 8 bits and with a wider one. They are
# straight lines through the counts of `per_photon` in tools/benchmarks/firmware.py, from 2 to 32 harmonics.
_INSTRUCTIONS = {"rows": (27, 2.8, 7.5), "consecutive": (20, 6.05, 10.5), "spread": (21, 8.6, 13)}


def ram_bytes(config: Config, span: int) -> int:
    """The free heap that the firmware asks for: its smallest table, the sums of `span` pixels, kernels and packets."""
    return -choice.spare(Layout(config.wire, span, 0, True), 0)


def instructions_per_photon(config: Config, span: int) -> float:
    """In the fastest kernel that fits, or in the smallest if none does. Bright exposures may be cheaper still."""
    with_rows = Layout(config.wire, span, 0, True, rows=True)
    if with_rows.can_have_rows() and choice.spare(with_rows, FREE_BYTES) >= 0:
        kernel = "rows"
    elif not config.phase_bits and config.harmonics == harmonic_numbers(len(config.harmonics)):
        kernel = "consecutive"
    else:
        kernel = "spread"
    fixed, narrow, wide = _INSTRUCTIONS[kernel]
    return fixed + len(config.harmonics) * (narrow if with_rows.lanes else wide)
