"""The live page in headless Chromium without a GPU: frames drawn a second, and the seconds to start and to exit.

    python tools/benchmarks/viewer.py [--json] [CASE ...]

Chromium draws at most 60 frames a second. The exit is timed with the tab frozen. The cold case starts with nothing
compiled, and exits while the estimator compiles.
"""

from __future__ import annotations

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from selenium.webdriver.support.wait import WebDriverWait

import spadsketch as ss
from spadsketch.sketch import scene
from spadsketch.sketch.simulator import still_life
from spadsketch.stream.runs import pack_words

sys.path.insert(0, str(Path(__file__).parents[1]))
from browser import chromium

LEAST_RATE, MOST_EXIT_S = 30, 2
CASES = ("live-32", "live-scene", "recording-32", "recording-141", "recording-340", "cold")
BEYOND_TARGET = ("cold",)  # the compiler sets its pace
SECONDS = 4
FRAMES, PERIOD_NS = 12, 10_000_000  # of a recording

# The page writes the range image once for each picture that it draws.
COUNT_DRAWS = """
const [seconds, done] = arguments, pen = document.querySelector("#distance .image").getContext("2d"), times = [];
pen.drawImage = (...args) => (times.push(performance.now()), Object.getPrototypeOf(pen).drawImage.apply(pen, args));
setTimeout(() => done(times), 1000 * seconds);
"""


def photons(side: int, number: int = 0) -> ss.Photons:
    """The built-in scene, which moves a pixel to the side in each frame."""
    depth, shade = (np.roll(image, number, 1) for image in still_life(side, side))
    options = {"bins": scene.CONFIG.bins, "sigma": scene.SIGMA, "photons": scene.PHOTONS, "sbr": scene.SBR}
    return ss.simulate(depth * scene.CONFIG.bins, reflectivity=shade, seed=number, **options)


def arguments(case: str, folder: Path) -> list[str | Path]:
    kind, _, side = case.partition("-")
    if not side.isdigit():
        return ["virtual:", "-o", folder / "live.mcap"]
    config = scene.CONFIG.changed(rows=int(side), cols=int(side))
    if kind == "live":
        seen, cube = photons(config.rows), np.zeros((config.pixels, config.bins), np.uint8)
        np.add.at(cube, (seen.pixels, seen.times), 1)
        np.save(folder / "cube.npy", cube.reshape(*config.shape, -1))
        return [f"virtual:{folder / 'cube.npy'}", "-o", folder / "live.mcap"]
    with ss.Recorder(folder / "run.mcap") as recorder:
        for number in range(FRAMES):
            sums = ss.Sums(config)
            sums.add(photons(config.rows, number))
            recorder.write(pack_words(sums.words(), sequence=number, time_ns=number * PERIOD_NS))
    return [folder / "run.mcap"]


def measure(case: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder, chromium() as page:
        command = [sys.executable, "-m", "spadsketch", "view", *arguments(case, Path(folder)), "--port", "0"]
        environment = os.environ | ({"NUMBA_CACHE_DIR": folder} if case == "cold" else {})

        def seconds_until(name: str, text: str) -> float:
            WebDriverWait(page, 300, 0.05).until(lambda _: text in page.find_element("id", name).text)
            return time.perf_counter() - began

        began, pipe = time.perf_counter(), subprocess.PIPE
        with subprocess.Popen(command, stdout=pipe, stderr=pipe, env=environment, text=True) as process:
            try:
                page.get(process.stdout.readline().strip())
                figures = {"first_image_s": seconds_until("intensity", "photons")}
                if case != "cold":
                    figures["first_depth_s"] = seconds_until("pixel", "Row")
                time.sleep(1)
                times = page.execute_async_script(COUNT_DRAWS, SECONDS)
                figures |= {"frames_a_s": len(times) / SECONDS, "longest_gap_ms": np.diff(times).max()}
                page.execute_cdp_cmd("Page.setWebLifecycleState", {"state": "frozen"})
            finally:
                began = time.perf_counter()
                process.send_signal(signal.SIGINT)
                _, said = process.communicate()
        assert process.returncode == 0, said
        return figures | {"exit_s": time.perf_counter() - began}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=CASES, metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    results = {case: measure(case) for case in options.cases}
    if options.json:
        print(json.dumps(results))
    else:
        for case, figures in results.items():
            print(f"{case}:", *(f"{name}={value:.3g}" for name, value in figures.items()))
    slow = any(figures["frames_a_s"] < LEAST_RATE for case, figures in results.items() if case not in BEYOND_TARGET)
    return slow or any(figures["exit_s"] > MOST_EXIT_S for figures in results.values())


if __name__ == "__main__":
    sys.exit(main())
