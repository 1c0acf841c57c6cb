"""Check `lifetimes` against phasorpy on a PicoQuant image, which each of them reads for itself.

python tools/compare_lifetimes.py FILE.ptu [--json]
"""

from __future__ import annotations

import argparse
import json
import time
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from phasorpy.io import signal_from_ptu
from phasorpy.lifetime import phasor_from_lifetime, phasor_to_apparent_lifetime
from phasorpy.phasor import phasor_from_signal

import spadsketch as ss

BRIGHT = 200  # photons in the pixels that are compared


def compare(path: str) -> dict[str, float]:
    signal = signal_from_ptu(path, frame=-1, channel=0)
    _, real, imag = phasor_from_signal(signal, axis="H")
    capture = ss.open_capture(path, channel=0)
    frame = capture.frame()
    bin_ns, period, bright = frame.config.bin_width_ps / 1000, frame.config.period, frame.counts >= BRIGHT

    # phasorpy takes the period to be the whole bins, so the sketch is compared on those terms.
    whole = ss.sketch_histograms(signal.values, 1).sketch[..., 0]
    report = {"bright_pixels": int(bright.sum()), "sketch_difference": abs(whole - (real + 1j * imag))[bright].max()}

    for components in (1, 2):
        ss.lifetimes(replace(frame, counts=frame.counts // 1000), components=components)  # compiles
        start = time.perf_counter()
        found = ss.lifetimes(frame, components=components)
        seconds = time.perf_counter() - start
        signal_share = np.nansum(found.photons[bright], -1) / frame.counts[bright]
        pulse = found.irf.spectrum(2 * np.pi / period) * np.exp(2j * np.pi * found.excitation / period)
        measured = (real + 1j * imag)[bright] / (pulse * signal_share)
        theirs, _ = phasor_to_apparent_lifetime(measured.real, measured.imag, signal.attrs["frequency"])
        ours = phase_lifetime(found.lifetime[bright] * bin_ns, found.photons[bright], signal.attrs["frequency"])
        report |= {
            f"{components}_seconds": seconds,
            f"{components}_phasorpy_ns": np.nanmedian(theirs),
            f"{components}_ours_ns": np.nanmedian(ours),
            f"{components}_median_relative_difference": np.nanmedian(abs(ours / theirs - 1)),
        }
    short, long = np.nanmedian(found.lifetime[bright], 0) * bin_ns
    return report | {"short_ns": short, "long_ns": long, "two_share": np.isfinite(found.lifetime[bright, 1]).mean()}


def phase_lifetime(lifetimes_ns: NDArray, photons: NDArray, megahertz: float) -> NDArray:
    """What phasorpy would report for pixels of these decays."""
    real, imag = phasor_from_lifetime(megahertz, np.nan_to_num(lifetimes_ns).ravel())
    mixed = (np.reshape(real + 1j * imag, photons.shape) * np.nan_to_num(photons)).sum(-1) / np.nansum(photons, -1)
    return phasor_to_apparent_lifetime(mixed.real, mixed.imag, megahertz)[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    figures = {name: float(value) for name, value in compare(arguments.file).items()}
    print(json.dumps(figures) if arguments.json else "\n".join(f"{k:30}{v:.4g}" for k, v in figures.items()))
