"""Flash a board from a board file, and read a frame.

    python examples/flash_a_board.py [PORT]

Without a port it flashes a blank virtual board, which needs MicroPython's unix port on the PATH.
"""

import sys
from pathlib import Path

import spadsketch as ss
from spadsketch.board.blank import BlankBoard


def flash_and_read(port: str) -> None:
    (result,) = ss.flash(port, board=Path(__file__).with_suffix(".toml"))
    if not result:
        sys.exit(result.error)
    print(f"Chip {result.chip}: {result.state}, bit-exact: {result.verification.bit_exact}")

    with ss.open(result.port) as board:
        frame = board.read()
    print(f"A frame of {frame.counts.shape} pixels, harmonics {frame.harmonics}")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        flash_and_read(sys.argv[1])
    else:
        with BlankBoard() as blank:
            flash_and_read(blank.port)
