"""What one photon in each bin adds to a sketch, exactly and through a board's table."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from spadsketch_wire import sine

from ..config import EXACT, Config


def frequencies(config: Config) -> NDArray[np.float64]:
    """(m,) radians a bin."""
    return 2 * np.pi * np.array(config.harmonics) / config.period


def flat_background(config: Config) -> NDArray[np.float64]:
    """(bins,) the share of flat background in each bin. A fractional period lights only part of its last bin."""
    time = np.arange(config.bins)
    weight = np.clip(config.period - time, 0, 1) * ((time >= config.live_start) & (time < config.live_stop))
    return weight / weight.sum()


def exact_basis(config: Config) -> NDArray[np.complex128]:
    """(bins, m) exp(i w x)."""
    return np.exp(1j * np.outer(np.arange(config.bins), frequencies(config)))


def table(config: Config) -> NDArray[np.complex128]:
    """The board's table, as cosine + i sine in whole numbers."""
    return _table(config.sine, config.degree, config.table_bits, sine.table_size(config.wire))


@lru_cache(maxsize=64)
def _table(kind: str, degree: int, table_bits: int, size: int) -> NDArray[np.complex128]:
    return np.array([complex(*sine.table_entry(kind, degree, table_bits, entry, size)) for entry in range(size)])


@dataclass(frozen=True, eq=False)
class Basis:
    """How a configuration turns photons into sums, and sums into a sketch: `sums / count * gain - bias`.

    Attributes:
        terms: (bins, m). What a photon adds to the sums: whole numbers from a board's table, or exp(i w x).
        gain: (m,). One over the amplitude and phase of each wave's fundamental.
        bias: (m,). The table's error, averaged over flat background. Rounding leaves some, because harmonic j visits
            only the entries at multiples of gcd(j, period).
    """

    terms: NDArray[np.complex128]
    gain: NDArray[np.complex128]
    bias: NDArray[np.complex128]

    @property
    def effective(self) -> NDArray[np.complex128]:
        """(bins, m). `Frame.sketch` is the mean of these rows over a pixel's photons, before the quantiser."""
        return self.terms * self.gain - self.bias


@lru_cache(maxsize=8)
def basis(config: Config) -> Basis:
    exact = exact_basis(config)
    if config.sine == EXACT:
        return Basis(exact, np.ones(exact.shape[1], complex), np.zeros(exact.shape[1], complex))
    waves, time = table(config), np.arange(config.bins, dtype=np.int64)
    terms = np.stack([waves[sine.table_index(config.wire, j, time)] for j in config.harmonics], 1)  # type: ignore[arg-type]
    fundamental = np.mean(waves * np.exp(-2j * np.pi * np.arange(waves.size) / waves.size)).real
    turns = np.array([sine.phase_dither(config.wire, j) for j in config.harmonics]) / waves.size
    gain = np.exp(-2j * np.pi * turns) / fundamental
    return Basis(terms, gain, np.einsum("x,xj->j", flat_background(config), terms * gain - exact))
