"""`spadsketch info`."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..losses import Losses
from .capture_options import CaptureOptions
from .options import Baud, Json, SourceName, open_source
from .report import lost, report

if TYPE_CHECKING:
    from ..files.recording import Recording


def info(
    source: SourceName, /, *, baud: Baud = None, json: Json = False, capture: CaptureOptions | None = None
) -> None:
    """Describe a board or a recording, or list what a capture holds and the options that import it. Changes nothing."""
    from ..files.recording import Recording, is_recording

    path = Path(source)
    if path.is_file() and not is_recording(path):
        report(_capture(path), as_json=json)
        return
    with open_source(source, None, capture, baud) as opened:
        facts = _recording(opened) if isinstance(opened, Recording) else {}
        report(facts | {"source": opened.info, "config": opened.config.as_dict()}, as_json=json)


def _capture(path: Path) -> dict[str, Any]:
    from ..files.captures import describe

    return {str(place): asdict(entry) for place, entry in enumerate(describe(path), 1)}


def _recording(recording: Recording) -> dict[str, Any]:
    size, losses, configs = 0, Losses(), set()
    for frame in recording.packed():
        size, losses = size + len(frame.packets), losses + frame.losses + Losses(damaged=frame.damaged_packets())
        configs.add(frame.config)
    return {
        "frames": len(recording),
        "seconds": (frame.time_ns - recording.packed_at(0).time_ns) / 1e9 + frame.live_us / 1e6,
        "bytes_per_frame": round(size / len(recording)),
        "configurations": len(configs),
        "finished": recording.finished,
        "damaged_bytes": recording.damaged_bytes,
        "losses": lost(losses),
    }
