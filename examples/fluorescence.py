"""Two dyes in each pixel, under a 78 MHz laser whose period is not a whole number of 97 ps bins."""

import numpy as np

import spadsketch as ss

BIN_NS, PERIOD = 0.097, 132.17
rng = np.random.default_rng(0)

pixels = rng.integers(8 * 8, size=8 * 8 * 5000)
delay = rng.exponential(rng.choice([0.5, 2.5], pixels.size) / BIN_NS)
times = np.floor((rng.normal(12, 1.2, pixels.size) + delay) % PERIOD)
frame = ss.sketch_photons(pixels, times, shape=(8, 8), bins=133, period=PERIOD)

found = ss.lifetimes(frame, components=2)  # the pulse is fitted too
short, long = np.nanmedian(found.lifetime, (0, 1)) * BIN_NS
print(f"lifetimes of {short:.2f} and {long:.2f} ns, after a pulse at bin {found.excitation:.1f}")
