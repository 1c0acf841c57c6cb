"""Arguments from users, checked."""

from __future__ import annotations

import math
from collections.abc import Collection
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import InputError
from ..sketch.checks import numbers

MAX_MATRIX = 1 << 26  # entries of the largest matrix that a sketch or solver may build: 512 MB


def table(values: ArrayLike, name: str, columns: int | None = None) -> NDArray:
    """`values` as a finite two-dimensional array."""
    array = numbers(values, name)
    if array.ndim != 2 or columns not in (None, array.shape[1]):
        raise InputError(f"The {name} must have the shape (count, {columns or 'length'}), not {array.shape}.")
    return _finite(array, name)


def vector(values: ArrayLike, name: str, length: int | None = None) -> NDArray:
    """`values` as a finite one-dimensional array."""
    array = numbers(values, name)
    if array.ndim != 1 or length not in (None, array.size):
        raise InputError(f"The {name} must have the shape ({length or 'count'},), not {array.shape}.")
    return _finite(array, name)


def _finite(array: NDArray, name: str) -> NDArray:
    if array.size and not np.isfinite([array.min(), array.max()]).all():
        raise InputError(f"There is NaN or infinity in the {name}; remove it, or replace it with what was measured.")
    return array


def whole(value: int, name: str, low: int, high: float = math.inf) -> int:
    if not (isinstance(value, Integral) and low <= value <= high):
        bounds = f"from {low} to {high}" if high < math.inf else f"of at least {low}"
        raise InputError(f"The {name} must be a whole number {bounds}, not {value}.")
    return int(value)


def check_choice(value: str, name: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"The {name} must be one of {', '.join(choices)}, not {value!r}.")


def check_matrix_size(rows: int, columns: int, way_out: str) -> None:
    if rows * columns > MAX_MATRIX:
        raise InputError(f"This needs a {rows} x {columns} matrix, over the limit of {MAX_MATRIX} entries; {way_out}.")
