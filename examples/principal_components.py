"""The two ways in which 100 pixels vary together, from 1200 numbers where their covariance has 5050."""

import numpy as np
from scipy.linalg import subspace_angles

from spadsketch import learn

rng = np.random.default_rng(0)
x = np.linspace(-1, 1, 100)
patterns = np.array([np.exp(-8 * x**2), x])

sketch = learn.CovarianceSketch(dimension=100, components=2)
for _ in range(10):
    sketch.update(rng.poisson(1000 + 200 * rng.uniform(-1, 1, (1000, 2)) @ patterns))
directions, variances = learn.pca(sketch)

degrees = np.degrees(subspace_angles(directions.T, patterns.T)).max()
print(f"variances of {variances.round()}, along directions within {degrees:.1f} degrees of the patterns")
