"""Three lamps light six pixels. From a sketch of the pixels' counts, find each lamp's footprint and its flicker."""

import numpy as np

from spadsketch import learn

rng = np.random.default_rng(0)
seconds = np.arange(100_000) / 2000
mains, dimmer, beacon = np.sin(2 * np.pi * 50.03 * seconds) ** 2, seconds * 237 % 1 < 0.5, seconds * 7.1 % 1 < 0.1
lamps = np.column_stack([mains, dimmer, beacon])
footprints = 2000 * np.exp(-0.5 * (np.arange(6)[:, None] - [0.5, 2.5, 4.5]) ** 2 / 1.3**2)
counts = rng.poisson(lamps @ footprints.T + 20)

sketch = learn.CumulantSketch(channels=6)
for second in np.array_split(counts, 50):
    sketch.update(second)
mixing = learn.ica(sketch, sources=3)

flicker = (counts - sketch.mean) @ np.linalg.pinv(mixing).T
likeness = np.corrcoef(lamps.T, flicker.T)[:3, 3:].max(1)
print(f"the sketch is {sketch.compression:.0f} times smaller than the counts")
print(f"each lamp's correlation with its recovered flicker: {likeness.round(3)}")
