"""Calibrate an ams TMF8820 on every other capture of a plane, and range the rest from 20 words of 8 bits.

    python tools/tmf8820.py FOLDER [--json]

FOLDER holds `distance_data.json` from Carter Sifferman's github.com/cpsiff/SPAD-ICCP-Summer-School (MIT licence).
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path

import numpy as np

import spadsketch as ss

CENTRE = 4  # of the 3 x 3 zones


def errors_mm(captures: list[dict], first: int) -> dict[str, float]:
    """Captures `first`, `first` + 2, ... calibrate; all the others are ranged, also one that holds a single photon."""
    truth = np.array([capture["dist_to_plane"] for capture in captures])
    frames = [ss.quantize(ss.sketch_histograms([[capture["hists"][CENTRE]]], 10), bits=8) for capture in captures]
    known, rest = slice(first, None, 2), slice(1 - first, None, 2)
    calibration = ss.calibrate(zip(truth[known], frames[known], strict=True))
    ours = np.array([ss.smle(frame, calibration, pfa=None).distance.item() for frame in frames[rest]]) - truth[rest]
    assert calibration.scale
    on_chip = np.array([capture["distances"][0]["depths_1"][CENTRE] for capture in captures])
    theirs = np.polyval(np.polyfit(on_chip[known], truth[known], 3), on_chip[rest]) - truth[rest]
    return {
        "parameters": max(2, len(calibration.scale.bend_m)),
        "rms_mm": _rms_mm(ours),
        "chip_after_cubic_rms_mm": _rms_mm(theirs),
    }


def _rms_mm(errors: np.ndarray) -> float:
    return round(1e3 * float(np.sqrt(np.mean(errors**2))), 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    captures = json.loads((arguments.folder / "distance_data.json").read_text())
    results = {f"calibrated on the {name} captures": errors_mm(captures, n) for n, name in enumerate(("even", "odd"))}
    lines = (f"{name}: {', '.join(f'{key} {value}' for key, value in row.items())}" for name, row in results.items())
    print(json.dumps(results, indent=2) if arguments.json else "\n".join(lines))


if __name__ == "__main__":
    main()
