"""A 16-bit grey PNG of the nearest surface, as depth cameras give: millimetres along z, and 0 for none."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from ...errors import InputError
from ...surfaces import Surfaces
from ...units import quantity, split

_STEPS = {"m": 0.001, "bins": 0.1}
_TOP = 2**16 - 1


def write(found: Surfaces, path: Path, *, step: float | str | None = None) -> None:
    """`step` is one level, in the surfaces' unit or as text such as "5mm". Without a field of view, z is the range."""
    size = _STEPS[found.unit] if step is None else _size(step, found.unit)
    nearest = np.fmin.reduce(found.points[..., 2] if found.fov_deg else found.distance, -1)
    levels = np.nan_to_num(np.rint(nearest / size).clip(1))
    if levels.max() > _TOP:
        enough = 10.0 ** math.ceil(math.log10(np.nanmax(nearest) / _TOP))
        raise InputError(
            f"Steps of {size:g} {found.unit} reach {size * _TOP:.0f}, but a surface is at {np.nanmax(nearest):.0f}; "
            f"give --step {enough:g}{found.unit}."
        )
    text = PngInfo()
    text.add_text("Description", f"{'z' if found.fov_deg else 'range'} in steps of {size:g} {found.unit}; 0 is none")
    Image.fromarray(levels.astype(np.uint16)).save(path, "png", pnginfo=text, compress_level=1)


def _size(step: float | str, unit: str) -> float:
    size, given = split(str(step))
    if given not in ("", unit):
        if unit != "m":
            raise InputError(f"The depths are in bins, so the step cannot be {step}; give bins, or give --bin-width.")
        size = quantity(str(step), "m")
    if not 0 < size < math.inf:
        raise InputError(f"The step must be a positive length such as 5mm, not {step}.")
    return size
