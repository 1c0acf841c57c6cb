"""How far a board's words may lie from the float reference, and where two sets of words differ."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ..frame import Frame
from .basis import basis, exact_basis
from .quantizer import Words

_FLOAT32 = 2e-6  # the rounding of both sketches to complex64, and the low bits dropped from bright pixels' sums


def error_bound(frame: Frame) -> NDArray[np.float32]:
    """(rows, cols) the most by which a real or imaginary part can differ from the float reference.

    A sketch is a mean over photons, so the table costs at most its worst error in any bin. The quantiser adds half a
    step, or a whole one if it truncates or dithers; sqrt(2) times that where the waves are turned.
    """
    config, correction = frame.config, basis(frame.config)
    table = abs((correction.effective - exact_basis(config)).view(np.float64)).max()
    turned = ((abs(correction.gain.real) + abs(correction.gain.imag)) / abs(correction.gain)).max()
    return np.float32(table + _FLOAT32) + frame.step * np.float32(turned * (0.5 if config.rounding == "nearest" else 1))


def first_difference(got: Words, wanted: Words) -> str | None:
    """Name the first pixel, harmonic and bit in which `got` differs from `wanted`; None if they are equal."""
    config = wanted.config
    differs = (got.counts != wanted.counts) | (got.exponents != wanted.exponents) | (got.words != wanted.words).any(1)
    if not differs.any():
        return None
    pixel = int(differs.argmax())
    values = [("count", got.counts[pixel], wanted.counts[pixel])]
    values.append(("exponent", got.exponents[pixel], wanted.exponents[pixel]))
    names = (f"{part} of harmonic {j}" for j in config.harmonics for part in ("cosine", "sine"))
    values += zip(names, got.words[pixel], wanted.words[pixel], strict=True)
    name, ours, theirs = next((name, int(a), int(b)) for name, a, b in values if a != b)
    bit = ((ours ^ theirs) & -(ours ^ theirs)).bit_length() - 1
    row, col = divmod(pixel, config.cols)
    return f"pixel {pixel} (row {row}, column {col}), {name}, bit {bit}: {ours} where the model has {theirs}"
