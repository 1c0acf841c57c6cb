"""`spadsketch record`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import BoardTimeout, InputError
from ..losses import Losses
from .capture_options import CaptureOptions
from .options import Baud, Json, Output, Overwrite, SketchOptions, SourceName, Whole, open_source
from .report import lost, note, report

if TYPE_CHECKING:
    from ..stream.packed import PackedFrame
    from ..stream.source import Source


def record(
    source: SourceName,
    /,
    *,
    output: Output,
    frames: Whole = None,
    baud: Baud = None,
    overwrite: Overwrite = False,
    json: Json = False,
    sketch: SketchOptions | None = None,
    capture: CaptureOptions | None = None,
) -> None:
    """Save a board's frames as they arrive, until Ctrl-C. It waits for a board that falls silent or is unplugged.

    Args:
        output: The recording to write, such as run.mcap.
        frames: Stop after this many.
    """
    from ..files.output import check_free

    if frames is not None and frames < 1:
        raise InputError(f"--frames must be at least 1, not {frames}.")
    if check_free(output, overwrite=overwrite).exists() and Path(source).exists() and output.samefile(source):
        raise InputError(f"{output} is the source; write to another file.")
    with open_source(source, sketch, capture, baud) as opened:
        report(_save(opened, output, frames, overwrite), as_json=json)


def _save(source: Source, output: Path, frames: int | None, overwrite: bool) -> dict[str, object]:
    from rich.console import Console
    from rich.text import Text

    from ..files.recorder import Recorder

    size, losses = 0, Losses()
    with (
        Recorder(output, info=source.info, overwrite=overwrite) as recorder,
        Console(stderr=True).status("Waiting for a frame") as status,
        suppress(KeyboardInterrupt),
    ):
        for frame in islice(_through_silences(source), frames):
            recorder.write(frame)
            size, losses = size + len(frame.packets), losses + frame.losses
            status.update(Text(f"{recorder.frames} frames, {size / 1e6:.1f} MB; Ctrl-C stops"))
    if not recorder.frames:
        raise InputError("It was stopped before the first frame, so nothing was written.")
    return {"recording": str(output), "frames": recorder.frames, "packet_bytes": size, "losses": lost(losses)}


def _through_silences(source: Source) -> Iterator[PackedFrame]:
    """Only the first frame must come in time."""
    frames, said = source.packed(), None
    yield from islice(frames, 1)
    while True:
        try:
            for frame in frames:
                said = None
                yield frame
            return
        except BoardTimeout as silence:
            if str(silence) != said:
                note(f"{silence} Waiting for it.")
            said = str(silence)
