"""A stream that is 5 % spikes, recovered from 100 noisy numbers for each window of 400 samples."""

import numpy as np

from spadsketch import learn

rng = np.random.default_rng(0)
stream = rng.uniform(-1, 1, 2000) * (rng.random(2000) < 0.05)
matrix = rng.standard_normal((100, 400)) / 10

measurements = learn.RecursiveSampler(matrix).push(stream)
measurements += rng.normal(0, 0.01, measurements.shape)

errors = {}
for estimate in ("single", "averaged", "voted"):
    decoder = learn.RecursiveDecoder(matrix, noise=0.01, estimate=estimate)
    recovered = np.append(decoder.push(measurements), decoder.window())
    errors[estimate] = np.mean((recovered - stream) ** 2)
    print(f"{estimate:8} mean squared error {errors[estimate]:.1e}")
