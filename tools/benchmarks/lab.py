"""The time that the bench's commands take, as a user runs them, and how close `budget` is to the virtual board's port.

python tools/benchmarks/lab.py [budget sweep plan vectors] [--json]
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

Rows = Iterator[dict[str, Any]]

SCENE = "--bins 4613 --sigma 20 --photons 300 --sbr 1"
SWEEP_TARGET_S = 20


def run(command: str, folder: Path) -> tuple[float, dict[str, Any]]:
    """The seconds from start to exit, and the report."""
    start, words = time.perf_counter(), [sys.executable, "-m", "spadsketch", *command.split(), "--json"]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return round(time.perf_counter() - start, 2), json.loads(done.stdout)


def budget(folder: Path) -> Rows:
    rng = np.random.default_rng(0)
    for photons, design in ((300, "10 --bits 8"), (128, "10 --bits 6"), (20, "3 --bits 3"), (5000, "64 --bits 16")):
        np.save(folder / "cube.npy", rng.poisson(photons / 1024, (32, 32, 1024)).astype(np.uint8))
        seconds, planned = run(f"budget --shape 32x32 --bins 1024 --photons {photons} --harmonics {design}", folder)
        counted = run(f"budget virtual:cube.npy --seconds 0.1 --harmonics {design}", folder)[1]["bytes_per_frame"]
        off = round(100 * (planned["bytes_per_frame"] / counted - 1), 2)
        yield {
            "photons": photons,
            "harmonics": design,
            "counted": round(counted),
            "percent_off": off,
            "seconds": seconds,
        }


def sweep(folder: Path) -> Rows:
    """100 designs of 10,000 pixels, with the CSV and the plot. The first run compiles whatever is not cached."""
    run(f"sweep {SCENE} --pixels 100 -o small.csv", folder)
    for peers in ("--peers none", ""):
        seconds, _ = run(f"sweep {SCENE} --harmonics 1..10 --bits 3..12 {peers} -o a.csv --overwrite", folder)
        yield {"designs": 100, "peers": not peers, "seconds": seconds, "target": SWEEP_TARGET_S}


def plan(folder: Path) -> Rows:
    for rmse in (5, 2):
        seconds, found = run(f"plan {SCENE} --shape 32x32 --rmse {rmse}", folder)
        yield {"rmse": rmse, "harmonics": found["harmonics"], "bits": found["bits"], "seconds": seconds}


def vectors(folder: Path) -> Rows:
    for options in ("--bins 1024", "--bins 65536 --harmonics 64 --bits 16"):
        yield {"options": options, "seconds": run(f"vectors {options} -o vectors --overwrite", folder)[0]}


PARTS = {part.__name__: part for part in (budget, sweep, plan, vectors)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=[[], *PARTS], default=[])
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        found = {name: list(PARTS[name](Path(folder))) for name in arguments.parts or PARTS}
    lines = (f"{name}: " + ", ".join(f"{k} {v}" for k, v in row.items()) for name in found for row in found[name])
    print(json.dumps(found, indent=2) if arguments.json else "\n".join(lines))


if __name__ == "__main__":
    main()
