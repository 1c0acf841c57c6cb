"""Instructions that the firmware's kernels take on an emulated Cortex-M0, at 4613 bins and with a Pico's heap.

    python tools/benchmarks/firmware.py [--json] [--peer FILE.c]

`--peer` builds C kernels with arm-none-eabi-gcc and counts them on the same photons. The file defines `lanes` (8-bit
table) and `wide` (16-bit), each as (events, count, table, pixels, bins) for harmonics 1..10.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from array import array
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
import spadsketch as ss
from cortex_m0 import Chip
from spadsketch_board.kernels import cobs
from spadsketch_board.sketcher import Sketcher
from spadsketch_wire import packet

BINS = 4613
BATCH = 256  # time stamps in a call, whose own cost is counted too
PLANNED = (1, 3, 6, 10, 15, 21, 28, 36, 45, 55)


def _batches(pixels: int, photons: int, *, pulse: bool = False) -> list[array]:
    """Photons over the whole gate, so that each branch is taken as often as in use."""
    rng = np.random.default_rng(0)
    pixel, time = rng.integers(pixels, size=photons), rng.integers(BINS, size=photons)
    if pulse:
        time = np.where(rng.random(photons) < 0.8, rng.integers(BINS, size=pixels)[pixel], time)
    pairs = np.column_stack([time, pixel]).astype(np.uint16)
    return [array("H", pairs[at : at + BATCH].tobytes()) for at in range(0, photons, BATCH)]


def _sketcher(chip: Chip, span: int, *, thumb: bool = True, **settings: Any) -> Sketcher:
    with chip.running(thumb=thumb):
        return Sketcher(ss.Config(rows=1, cols=span, bins=BINS, **settings).wire, span, 0)


def per_photon(span: int, **settings: Any) -> float:
    """The photons fall on four of the pixels, so that these are flushed as often as bright ones are."""
    chip, batches = Chip(counting=True), _batches(4, 8192)
    sketcher = _sketcher(chip, span, **settings)
    for batch in batches:
        sketcher.add_stamps(batch, BATCH)
    return chip.instructions.total() / (BATCH * len(batches))


def histogram_first(*, thumb: bool = True) -> tuple[float, float]:
    """For a photon, and for the fold of a bin."""
    chip, batches = Chip(counting=True), _batches(1, 16384)
    sketcher = _sketcher(chip, 1, thumb=thumb)
    sketcher.bright = -1
    for batch in batches:
        sketcher.add_stamps(batch, BATCH)
    sketcher.pack(0, 1, bytearray(packet.MAX_BYTES), array("I", [0] * 4))
    filled = len({time for batch in batches for time in batch[::2]})
    return chip.instructions["count_stamps"] / (BATCH * len(batches)), chip.instructions["fold"] / filled


def framing(pixels: int = 40, span: int = 256, **settings: Any) -> float:
    """Normalise, pack and COBS for a pixel of about 340 photons, in a full packet."""
    chip = Chip(counting=True)
    sketcher = _sketcher(chip, span, **settings)
    for batch in _batches(pixels, 53 * BATCH, pulse=True):
        sketcher.add_stamps(batch, BATCH)
    chip.instructions.clear()
    out, cursor = bytearray(packet.MAX_BYTES + 1), array("I", [packet.RECORDS_AT, 0, 0, 0])
    packed = sketcher.pack(0, pixels, out, cursor)
    chip.load(cobs.source(True), "encode")(cursor[0] + packet.CRC_BYTES, out, bytearray(2 * packet.MAX_BYTES))
    return chip.instructions.total() / packed


def peer(path: Path, name: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-O3", "-mcpu=cortex-m0plus", "-mthumb", "-ffunction-sections", "-ffreestanding"]
        subprocess.run(["arm-none-eabi-gcc", *flags, "-c", path.resolve(), "-o", "peer.o"], cwd=folder, check=True)
        subprocess.run(
            ["arm-none-eabi-objcopy", "-Obinary", f"-j.text.{name}", "peer.o", "code"], cwd=folder, check=True
        )
        code = Path(folder, "code").read_bytes()
    chip, batches = Chip(counting=True), _batches(4, 8192)
    kernel = chip.function(code, name)
    for batch in batches:
        kernel(batch, BATCH, bytearray(4 * BINS), bytearray(4 * 84), BINS)
    return chip.instructions.total() / (BATCH * len(batches))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--peer", type=Path)
    arguments = parser.parse_args()

    # A Pico holds a row for each bin beside 16 x 16 pixels, but not beside 32 x 32.
    counts = {}
    for emitter, thumb in (("arm", True), ("viper", False)):
        for suffix, span in (("", 256), ("_32x32", 1024)):
            counts[emitter + suffix] = per_photon(span, thumb=thumb)
            counts[f"{emitter}{suffix}_planned"] = per_photon(span, thumb=thumb, harmonics=PLANNED)
        counts[f"{emitter}_5"] = per_photon(256, thumb=thumb, harmonics=5)
        counts[f"{emitter}_5_planned"] = per_photon(256, thumb=thumb, harmonics=(1, 4, 11, 25, 46))
        counts[f"{emitter}_q14"] = per_photon(64, thumb=thumb, table_bits=15)
        counts[f"{emitter}_q14_24x24"] = per_photon(576, thumb=thumb, table_bits=15)
    counts["histogram"], counts["fold_a_bin"] = histogram_first()
    counts["histogram_viper"], _ = histogram_first(thumb=False)
    counts["framing"], counts["framing_6_bits"] = framing(), framing(word_bits=6)
    counts["framing_full_heap"] = framing(span=1100)
    if arguments.peer:
        counts["c"], counts["c_16_bits"] = peer(arguments.peer, "lanes"), peer(arguments.peer, "wide")
    counts = {name: round(count, 1) for name, count in counts.items()}
    print(json.dumps(counts) if arguments.json else "\n".join(f"{name:24}{count:8}" for name, count in counts.items()))


if __name__ == "__main__":
    main()
