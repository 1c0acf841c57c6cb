"""Read live depth: the nearest thing in front of the sensor, frame by frame.

    python examples/read_live_depth.py [SOURCE]

Without a source it reads the virtual board.
"""

import sys
from itertools import islice

import numpy as np

import spadsketch as ss


def watch(source: str, frames: int = 5) -> None:
    # With `newest`, a slow loop skips frames and never falls behind.
    with ss.open(source, newest=True) as board:
        # The pulse is estimated from the data. Pass ss.load_calibration(...) as well for calibrated ranges.
        for found in islice(ss.reconstruct(board), frames):
            points = found.points[np.isfinite(found.depth)]  # (count, 3): x right, y down, z forward
            nearest = f"the nearest {np.nanmin(found.distance):.2f} {found.unit} away" if len(points) else "none near"
            print(f"Frame {found.sequence}: {len(points)} points, {nearest}")


if __name__ == "__main__":
    watch(sys.argv[1] if len(sys.argv) > 1 else "virtual:")
