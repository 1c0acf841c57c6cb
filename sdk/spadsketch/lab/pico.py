"""What a design asks of a Raspberry Pi Pico (RP2040)."""

from __future__ import annotations

from spadsketch_board.kernels.layout import Layout

from ..config import Config

CLOCK_HZ = 125_000_000
FREE_BYTES = 180_000


def ram_bytes(config: Config, span: int) -> int:
    """The table, and the sums of `span` pixels, in the firmware's smallest layout."""
    return Layout(config.wire, span, 0, True).bytes_needed()


def photons_per_second(config: Config) -> float:
    return CLOCK_HZ / (40 + 35 * len(config.harmonics))
