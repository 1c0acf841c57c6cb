"""A simulated 8 x 8 sensor with every flaw that a calibration measures, and scenes for it."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.stats import exponnorm

import spadsketch as ss
from spadsketch.stream.runs import pack_words

SHAPE, BINS, BIN_PS, FOV = (8, 8), 256, 100, 45
BIN_M = 299_792_458 * BIN_PS * 1e-12 / 2
HARMONICS = (1, 2, 3, 5, 7, 10, 13, 16, 20, 25)
CONFIG = ss.Config(rows=8, cols=8, bins=BINS, bin_width_ps=BIN_PS, harmonics=HARMONICS)
HOT = (2, 5)
BRIGHT = 20_000  # photons from a white target
DISTANCES = (0.4, 0.8, 1.2, 1.6, 2.0, 2.4, 2.8)

_ACROSS = np.tan(np.radians(FOV / 2)) * np.linspace(-7 / 8, 7 / 8, 8)
SECANT = np.sqrt(1 + _ACROSS[:, None] ** 2 + _ACROSS**2)  # range over z
TIME = np.arange(BINS)


def pulse(depth):
    """(..., bins) a Gaussian of 1.5 bins with a tail of 3, around the circle."""
    return exponnorm.pdf((TIME - np.asarray(depth)[..., None] + 30) % BINS - 30, 2, scale=1.5)


@dataclass(frozen=True)
class Sensor:
    """Each flaw is in bins. The cover glass sends `glare` of the background back near bin 8."""

    delay: float = 12
    offsets: float = 2
    bend: float = 1.5
    walk: float = 1
    glare: float = 0.3
    hot: bool = True

    @property
    def background(self):
        return (1 - self.glare) / BINS + self.glare * pulse(8)

    def cube(self, z=None, photons=BRIGHT, *, background=4000, seed=0):
        """A wall at `z` metres, or nothing."""
        rate = np.full(SHAPE, float(background))[..., None] * self.background
        rate[HOT] += self.hot * 30 * background / BINS
        if z is not None:
            ideal = z * SECANT / BIN_M
            late = self.offsets * np.random.default_rng(7).standard_normal(SHAPE) - self.walk * photons / BRIGHT
            rate += photons * pulse(ideal + self.delay + late + self.bend * np.sin(np.pi * ideal / BINS))
        return np.random.default_rng([seed, round(1e3 * (z or 0)), photons]).poisson(rate)

    def frame(self, *scene, **options):
        return sketched(self.cube(*scene, **options))

    def targets(self):
        """A white wall at each distance, and two darker ones at one of them."""
        return [(z, self.frame(z)) for z in DISTANCES] + [(1.2, self.frame(1.2, BRIGHT // n)) for n in (2, 8)]

    def dark(self):
        return self.frame(background=100_000)


PERFECT = Sensor(0, 0, 0, 0, 0, hot=False)


@cache
def calibration(sensor):
    return ss.calibrate(sensor.targets(), sensor.dark(), fov_deg=FOV, chip="e66038b7")


def sketched(cube, config=CONFIG):
    return _sums(cube, config).frame()


def record(path, cubes, config=CONFIG, **options):
    """A recording with a frame for each cube, 50 ms apart."""
    with ss.Recorder(path, **options) as recorder:
        for number, cube in enumerate(cubes):
            words = _sums(cube, config).words(number)
            recorder.write(pack_words(words, sequence=number, time_ns=number * 50_000_000))
    return str(path)


def _sums(cube, config):
    sums = ss.Sums(config)
    sums.add_histograms(cube.reshape(-1, config.bins))
    return sums
