"""How many surfaces a scene puts in one pixel."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..surfaces import Surfaces

_COMMON = 0.05  # of the lit pixels must hold a further layer; edges alone put two surfaces in fewer
_FEWEST = 2  # pixels, unless there is only one
_APART = 8  # pulse widths; a nearer return may be the tail of a pulse that was taken to be Gaussian
_FAINTEST = 0.05  # of the pixel's signal; afterpulses and echoes in the optics are weaker


def with_all_layers(fit: Callable[[int], Surfaces], width: float, period: float, most: int) -> Surfaces:
    """`fit(surfaces)` with the largest number of surfaces that is common in the scene."""
    for surfaces in range(2, most + 1):
        found = fit(surfaces)
        lit = np.isfinite(found.depth).any(-1).sum()
        if _full_pixels(found, width, period) < max(_COMMON * lit, min(_FEWEST, found.depth[..., 0].size)):
            return fit(surfaces - 1)
    return fit(most)


def _full_pixels(found: Surfaces, width: float, period: float) -> int:
    """Those in which every surface is there, apart from the others and bright enough."""
    gaps = np.diff(found.depth, append=found.depth[..., :1] + period)
    bright = found.photons > _FAINTEST * found.photons.sum(-1, keepdims=True)
    return int(((gaps > _APART * width) & bright).all(-1).sum())
