"""Givens rotations that make a symmetric fourth-order tensor as diagonal as they can."""

from __future__ import annotations

import cmath
import math

from numpy.typing import NDArray

from .._jit import inlined, kernel

_ANGLES = 12  # starts for Newton's method on a curve with at most two peaks


@inlined
def _best_angle(a: float, b: float, c: float, d: float, e: float) -> float:
    """The turn that maximises the two squared diagonal entries, from the entries iiii, iiij, iijj, ijjj and jjjj.

    Along angle t the quartic is q0 + Re(q2 z^2 + q4 z^4) with z = exp(-i t), so with w = z^4 the sum of squares is a
    constant and Re(first w + second w^2).
    """
    q0, q2, q4 = 3 * (a + 2 * c + e) / 8, complex((a - e) / 2, b + d), complex((a - 6 * c + e) / 8, (b - d) / 2)
    first, second = 4 * q0 * q4 + q2 * q2, q4 * q4
    phase, best = 0.0, (first + second).real
    for k in range(1 - _ANGLES // 2, 1 + _ANGLES // 2):
        w = cmath.exp(-2j * math.pi * k / _ANGLES)
        height = (first * w + second * w * w).real
        if height > best:
            phase, best = 2 * math.pi * k / _ANGLES, height
    for _ in range(3):
        w = cmath.exp(-1j * phase)
        curvature = (first * w + 4 * second * w * w).real
        if curvature > 0:
            phase += (first * w + 2 * second * w * w).imag / curvature
    return phase / 4


@inlined
def _turn(flat: NDArray, n: int, stride: int, i: int, j: int, cos: float, sin: float) -> None:
    """Turn indices i and j of the axis of length n whose entries lie `stride` apart."""
    for block in range(0, flat.size, n * stride):
        for k in range(block, block + stride):
            u, v = flat[k + i * stride], flat[k + j * stride]
            flat[k + i * stride], flat[k + j * stride] = cos * u + sin * v, cos * v - sin * u


@kernel
def sweep(t: NDArray, rotation: NDArray) -> None:
    """Turn each pair of axes once, in the (n, n, n, n) tensor `t` and in the columns of `rotation`."""
    n, entries, columns = len(t), t.ravel(), rotation.ravel()
    for i in range(n):
        for j in range(i + 1, n):
            angle = _best_angle(t[i, i, i, i], t[i, i, i, j], t[i, i, j, j], t[i, j, j, j], t[j, j, j, j])
            cos, sin = math.cos(angle), math.sin(angle)
            for stride in (1, n, n * n, n * n * n):
                _turn(entries, n, stride, i, j, cos, sin)
            _turn(columns, n, 1, i, j, cos, sin)
