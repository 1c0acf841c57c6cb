"""`spadsketch budget`."""

from __future__ import annotations

from dataclasses import asdict, replace

from ..config import Config
from ..errors import InputError
from .capture_options import CaptureOptions
from .lab_options import image_shape
from .options import Baud, Json, SketchOptions, Whole, open_source
from .report import lost, report


def budget(
    source: str | None = None,
    /,
    *,
    photons: float | None = None,
    link: str | None = None,
    span: Whole = None,
    seconds: float = 5,
    baud: Baud = None,
    json: Json = False,
    sketch: SketchOptions | None = None,
    capture: CaptureOptions | None = None,
) -> None:
    """Work out what a design costs, from --shape, --bins and the sketch options. With SOURCE, measure its link instead.

    Args:
        source: A port, a pyserial URL, a recording, a capture, virtual: or virtual:FILE.
        photons: In a pixel of a frame; 300 by default.
        link: A UART (921600, or 921600:8E2 for parity and two stop bits) or a rate (400kB/s, 8Mbit/s). The default is
            a UART at --baud.
        span: The pixels that are exposed at once, such as one row of a scan. All of them by default.
        seconds: How long to measure a board.
    """
    from .. import lab

    if source is None:
        given = {"photons": photons, "link": baud if link is None else link, "span": span}
        config = _config(sketch or SketchOptions(), capture or CaptureOptions())
        costs = lab.budget(config, **{name: value for name, value in given.items() if value is not None})  # type: ignore[arg-type]
        report(asdict(costs), as_json=json)
        return
    if (photons, link, span) != (None, None, None):
        raise InputError("--photons, --link and --span describe a design; with a source, they are measured instead.")
    with open_source(source, sketch, capture, baud) as opened:
        measured = lab.measure_link(opened, seconds)
        origin = {name: opened.info[name] for name in ("chip", "interpreter") if name in opened.info}
    report(origin | asdict(measured) | {"losses": lost(measured.losses)}, as_json=json)


def _config(sketch: SketchOptions, capture: CaptureOptions) -> Config:
    if unused := replace(capture, shape=None).given():
        raise InputError(f"--{next(iter(unused)).replace('_', '-')} reads a capture; name one, or leave it out.")
    settings = sketch.settings()
    if capture.shape:
        settings["rows"], settings["cols"] = image_shape(capture.shape)
    if not {"rows", "cols", "bins"} <= settings.keys():
        raise InputError("Give a design, as in --shape 32x32 --bins 1024, or a source to measure.")
    return Config(**settings)
