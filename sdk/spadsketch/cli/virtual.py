"""`spadsketch virtual`."""

from __future__ import annotations

from contextlib import suppress

from ..errors import BoardError
from .capture_options import CaptureOptions
from .options import SketchOptions
from .report import note


def virtual(file: str = "", /, *, sketch: SketchOptions | None = None, capture: CaptureOptions | None = None) -> None:
    """Serve the real firmware behind a serial port until Ctrl-C. The first line printed is the port.

    Args:
        file: A capture to replay in each frame; a built-in scene by default.
    """
    from ..board.virtual import replaying, served
    from ..sources import replayed

    photons = replayed(file, (capture or CaptureOptions()).given(), (sketch or SketchOptions()).settings())
    with replaying(*photons) as command, served(command) as (port, process), suppress(KeyboardInterrupt):
        print(port, flush=True)
        note(f"Try `spadsketch info {port}` in another terminal. Ctrl-C stops the board.")
        process.wait()
        raise BoardError("The virtual board has stopped; start it again.")
