"""How many surfaces does a pixel see? The LASSO picks them from the sketches of a pulse at every depth."""

import numpy as np
from scipy import ndimage

import spadsketch as ss
from spadsketch import learn

BINS, SIGMA = 1000, 8
photons = ss.simulate([[[180, 430, 520, 810]]], bins=BINS, sigma=SIGMA, photons=4000, sbr=1)
frame = ss.sketch_photons(photons.pixels, photons.times, shape=(1, 1), bins=BINS, harmonics=20)

grid = np.arange(0, BINS, 4)
omega = 2 * np.pi * np.array(frame.harmonics) / BINS
atoms = (ss.IRF.gaussian(SIGMA).spectrum(omega) * np.exp(1j * np.outer(grid, omega))).view(float).T
noise = np.linalg.norm(atoms[:, 0]) / np.sqrt(2 * frame.counts[0, 0])  # of an atom's correlation with the sketch
shares = learn.lasso(atoms, frame.sketch[0, 0].view(np.float32), 4 * noise, nonnegative=True)

runs, count = ndimage.label(shares)  # a surface between two depths of the grid takes a share of both
depths = [np.average(grid, weights=shares * (runs == run + 1)) for run in range(count)]
print(f"{count} surfaces, at bins {np.round(depths, 1)}")
