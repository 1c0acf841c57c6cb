"""Installs the firmware on boards.

`fleet` takes boards through the steps. `image` makes a slot's files, `slots` stores them by way of `repl` and of
`agent`, which runs on the board, and `uf2` first gives MicroPython to a board that has none.
"""

from .fleet import Flashed, flash

__all__ = ["Flashed", "flash"]
