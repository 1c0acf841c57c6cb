"""Starts spadsketch's firmware from the slot with the highest number. `spadsketch flash` writes this file."""

import os
import sys

slot = "spadsketch_slots/" + str(max([int(name) for name in os.listdir("spadsketch_slots") if name.isdigit()]))
sys.path.insert(0, slot)

from spadsketch_board.boot import run  # noqa: E402

run(slot)
