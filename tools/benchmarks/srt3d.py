"""SRT3D's time, memory and quality.

    python tools/benchmarks/srt3d.py [--cold] [--picture FILE [--overwrite]] [--json]

The scene is the built-in still life with the size, bins and light of the thesis's polystyrene head. Larger frames tile
it, so they have as many edges a pixel. Times are the best of several warm calls. `--cold` adds the first call of a
fresh process. The exit status is 1 if a figure is over its target.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import timeit
import tracemalloc
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import spadsketch as ss
from spadsketch.files.output import new_file
from spadsketch.sketch.simulator import still_life

SIDE, BINS, SIGMA, PHOTONS, SBR = 141, 4613, 20, 337, 6.82
THESIS_MS = {5: (6, 12, 28, 55, 68), 10: (7, 18, 35, 60, 88)}  # Table 6.2, on an RTX 3070 laptop GPU
LIGHTS = ((337, 6.82), (10, 1), (3, 1), (100, 0.1))  # photons a pixel, and SBR

FIRST_CALL = """
import time, spadsketch as ss
frame = ss.sketch_photons([0] * 20 + [1], [7] * 21, shape=(1, 3), bins=4613)
begin = time.perf_counter()
ss.srt3d(frame, ss.IRF.gaussian(20))
print(time.perf_counter() - begin)
"""


class Figure(NamedTuple):
    name: str
    value: float
    target: float | None = None  # the most that it may be


class Scene(NamedTuple):
    depth: NDArray[np.float64]  # (rows, cols, surfaces)
    frame: ss.Frame
    irf: ss.IRF


def scene(
    harmonics: int | None = 10,
    *,
    photons: float = PHOTONS,
    sbr: float = SBR,
    side: int = SIDE,
    bins: int = BINS,
    sigma: float = SIGMA,
    net: bool = False,
) -> Scene:
    """On 8-bit words. `harmonics=None` plans ten, and `net` hangs a second surface in front of everything."""
    share, shade = still_life(side, side)
    depth = bins * np.dstack([np.full_like(share, 0.08)] * net + [share])
    irf, light = ss.IRF.gaussian(sigma), {"bins": bins, "photons": photons, "sbr": sbr}
    stamps = ss.simulate(depth, sigma=sigma, reflectivity=np.dstack([np.ones_like(shade)] * net + [shade]), **light)
    chosen = harmonics or ss.plan_harmonics(irf, surfaces=1 + net, **light)
    frame = ss.sketch_photons(stamps.pixels, stamps.times, shape=share.shape, bins=bins, harmonics=chosen)
    return Scene(depth, ss.quantize(frame, bits=8), irf)


def tiled(small: Scene, times: int) -> Scene:
    arrays = {name: np.tile(getattr(small.frame, name), (times, times)) for name in ("counts", "received", "step")}
    config = small.frame.config.changed(rows=times * SIDE, cols=times * SIDE)
    frame = replace(small.frame, config=config, sketch=np.tile(small.frame.sketch, (times, times, 1)), **arrays)
    return Scene(np.tile(small.depth, (times, times, 1)), frame, small.irf)


def solve(given: Scene) -> ss.Surfaces:
    return ss.srt3d(given.frame, given.irf, given.depth.shape[-1])


def milliseconds(given: Scene) -> float:
    solve(given)
    return 1e3 * min(timeit.repeat(lambda: solve(given), number=1, repeat=10 + 10**6 // given.depth.size))


def memory_over_frames(given: Scene) -> float:
    solve(given)
    tracemalloc.start()
    solve(given)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    frame = given.frame
    return peak / sum(array.nbytes for array in (frame.sketch, frame.counts, frame.received, frame.step))


def costs() -> Iterator[Figure]:
    for size, published in THESIS_MS.items():
        small = scene(size)
        for times, theirs in enumerate(published, 1):
            yield Figure(f"{times * SIDE}^2, m = {size}, ms", milliseconds(tiled(small, times)), theirs / 2)
        yield Figure(f"peak memory over the frame's, m = {size}", memory_over_frames(tiled(small, 5)), 5)
    yield Figure("peak memory over the frame's, two surfaces", memory_over_frames(tiled(scene(net=True), 5)), 5)
    yield Figure("32^2, two surfaces, ms", milliseconds(scene(side=32, bins=153, sigma=1.5, net=True)), 1)
    for photons, sbr in LIGHTS[1:]:
        yield Figure(f"141^2, {photons} photons, SBR {sbr}, ms", milliseconds(scene(photons=photons, sbr=sbr)))
    plain = milliseconds(scene())
    yield Figure("planned harmonics, time over that of 1..10", milliseconds(scene(None)) / plain, 3)
    for bins in (BINS // 16, BINS * 8):
        ratio = milliseconds(scene(bins=bins, sigma=SIGMA * bins / BINS)) / plain
        yield Figure(f"{bins} bins, time over that of {BINS}", ratio, 1.2)


def quality() -> Iterator[Figure]:
    """On planned harmonics. A point within 2 sigma of the truth is right; wrong ones are those missed and the rest."""
    for photons, sbr in LIGHTS:
        given, light = scene(None, photons=photons, sbr=sbr), f"{photons} photons, SBR {sbr}"
        for name, found in (("smle", ss.smle(given.frame, given.irf)), ("srt3d", solve(given))):
            error = abs((found.depth - given.depth + BINS / 2) % BINS - BINS / 2)
            right, true = error < 2 * SIGMA, np.isfinite(given.depth).sum()
            wrong = true + np.isfinite(found.depth).sum() - 2 * right.sum()
            yield Figure(f"{light}, {name}, wrong points, %", 100 * wrong / true)
            yield Figure(f"{light}, {name}, mean error, bins", error[right].mean())
            yield Figure(f"{light}, {name}, within 2 depth_std, %", 100 * np.mean((error < 2 * found.depth_std)[right]))


def first_calls() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as cache:
        for name in ("compiling", "from disk"):
            output = subprocess.check_output(
                [sys.executable, "-c", FIRST_CALL], env=os.environ | {"NUMBA_CACHE_DIR": cache}
            )
            yield Figure(f"first call, {name}, s", float(output))


def draw(path: Path) -> None:
    from matplotlib.figure import Figure as Sheet

    given, sheet = scene(None, photons=10, sbr=1), Sheet((10, 2.9), layout="constrained")
    panels = {"Truth": given.depth, "SMLE": ss.smle(given.frame, given.irf).depth, "SRT3D": solve(given).depth}
    for axes, (title, depth) in zip(sheet.subplots(1, 3), panels.items(), strict=True):
        axes.imshow(depth[..., 0], "turbo_r", vmin=0.15 * BINS, vmax=0.85 * BINS, interpolation="none", aspect=0.75)
        axes.set(title=title, xticks=[], yticks=[])
    sheet.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cold", action="store_true")
    parser.add_argument("--picture", type=Path, help="draw the scene at 10 photons a pixel")
    parser.add_argument("--overwrite", action="store_true")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()

    if arguments.picture:
        with new_file(arguments.picture, overwrite=arguments.overwrite) as path:
            draw(path)
    figures = [*costs(), *quality(), *(first_calls() if arguments.cold else ())]
    missed = [figure for figure in figures if figure.target and figure.value > figure.target]
    if arguments.json:
        print(json.dumps([figure._replace(value=float(figure.value))._asdict() for figure in figures]))
    else:
        for figure in figures:
            target = f"  at most {figure.target:g}" if figure.target else ""
            print(f"{figure.name:56}{figure.value:8.3g}{target}{'  MISSED' * (figure in missed)}")
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
