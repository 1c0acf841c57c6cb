"""A dim wall: one frame has too few photons, and a window of twenty finds it at the same frame rate."""

import numpy as np

import spadsketch as ss

depth = np.full((16, 16), 400.0)
irf = ss.IRF.gaussian(15)


exposures = [ss.simulate(depth, bins=1000, sigma=15, photons=6, sbr=0.7, seed=seed) for seed in range(30)]
frames = [ss.sketch_photons(each.pixels, each.times, shape=depth.shape, bins=1000) for each in exposures]

found = {}
for length in (1, 20):
    *_, last = ss.sliding(frames, length)
    found[length] = np.mean(abs(ss.smle(last, irf).depth - 400) < 45)
    print(f"window of {length:2}: the wall is found in {found[length]:.0%} of the pixels")
