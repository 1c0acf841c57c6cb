"""The built-in scene, which `virtual:` replays."""

from __future__ import annotations

from ..config import Config
from ..photons import Photons
from .simulator import simulate, still_life

CONFIG = Config(rows=90, cols=120, bins=2048, bin_width_ps=32, harmonics=(1, 2, 3, 5, 8, 12, 17, 23, 30, 38))
SIGMA = 10.0  # the pulse's standard deviation, in bins
PHOTONS = 40  # in a pixel; the firmware on CPython sketches this many in about a second
SBR = 2


def photons() -> Photons:
    depth, shade = still_life(*CONFIG.shape)
    return simulate(depth * CONFIG.bins, bins=CONFIG.bins, sigma=SIGMA, photons=PHOTONS, sbr=SBR, reflectivity=shade)
