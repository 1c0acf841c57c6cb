"""Look into the corner of a room, reconstruct it, and find its floor and walls from a sketch of the cloud."""

import numpy as np

import spadsketch as ss
from spadsketch import learn

BIN_M = 0.01
normals = np.array([[0, 1, 0], [0.6, 0, 0.8], [-0.8, 0, 0.6]])  # x right, y down, z ahead
distances = np.array([1.2, 3.5, 3.0])

x, y = np.meshgrid(np.linspace(-0.7, 0.7, 64), np.linspace(-0.3, 0.7, 48))
rays = np.dstack([x, y, np.ones_like(x)])
rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
depth = 1 / (rays @ normals.T / distances).max(-1) / BIN_M

photons = ss.simulate(depth, bins=1000, sigma=15, photons=100, sbr=2)
frame = ss.sketch_photons(photons.pixels, photons.times, shape=depth.shape, bins=1000)
points = (rays * ss.smle(frame, ss.IRF.gaussian(15)).depth * BIN_M).reshape(-1, 3)

sketch = learn.VeroneseSketch(dimension=3, subspaces=3).update(points[np.isfinite(points[:, 0])])
planes = learn.gpca(sketch, offsets=True)
for *normal, distance in planes:
    print(f"a plane {distance:.3f} m away, along {np.round(normal, 3)}")
print(f"the sketch is {sketch.compression:.0f} times smaller than the cloud")
