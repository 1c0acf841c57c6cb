"""Arrays that stay in their file until a part of them is asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Array:
    """Numbers, in the shape that the program which saved them would show.

    Attributes:
        read: Takes a slice for each axis.
        grain: Along each axis, how many values cost no more to read than one; by default 1.
        axes: Their names, as `--axes` takes them, where the format settles them.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[tuple[slice, ...]], NDArray] = field(repr=False)
    grain: tuple[int, ...] = ()
    axes: str = ""

    @classmethod
    def of(cls, values: NDArray) -> Array:
        return cls(values.shape, values.dtype, values.__getitem__)


@dataclass(frozen=True)
class Cells:
    """An array of time stamps for each pixel. `read` gives them in row-major order."""

    shape: tuple[int, ...]
    read: Callable[[], Iterator[NDArray]] = field(repr=False)


@dataclass(frozen=True)
class Other:
    """Anything else."""

    shape: tuple[int, ...]
    holds: str


Variable = Array | Cells | Other
