"""`spadsketch plan`."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from .lab_options import PulseOptions, image_shape
from .options import Json, Overwrite, Whole
from .report import note, report

if TYPE_CHECKING:
    from ..lab import Plan


def plan(
    *,
    shape: str,
    bins: Whole,
    photons: float,
    sbr: float,
    rmse: float,
    link: str | None = None,
    fps: float | None = None,
    outliers: float = 0,
    span: Whole = None,
    ram: Whole = None,
    pixels: Whole = None,
    seed: Whole = None,
    output: Annotated[Path | None, Parameter(name=("--output", "-o"))] = None,
    overwrite: Overwrite = False,
    json: Json = False,
    pulse: PulseOptions | None = None,
) -> int:
    """Find the harmonics and word length of fewest bytes that reach an accuracy in simulation, or say what forbids it.

    Args:
        shape: The image, as ROWSxCOLS.
        bins: The length of the gate.
        photons: Signal and background photons in a pixel of a frame.
        sbr: Signal photons over background photons.
        rmse: The depth error allowed, in bins.
        link: A UART (921600, 921600:8E2) or a rate (400kB/s); 115200 baud by default.
        fps: The frames a second that the link must carry.
        outliers: The share of the pixels, the worst, that is left out of the RMSE.
        span: The pixels that are exposed at once. All of them by default.
        ram: The board's free heap in bytes; a Pico's by default.
        pixels: Simulated in each draw; 10000 by default.
        seed: Of the simulation.
        output: The design to write, such as design.toml, for the --design of `flash` and `record`.
    """
    from .. import lab
    from ..files.output import check_free

    def given(**options: Any) -> dict[str, Any]:
        return {name: value for name, value in options.items() if value is not None}

    if output:
        check_free(output, overwrite=overwrite)
    irf = (pulse or PulseOptions()).pulse()
    scene = lab.Scene(irf=irf, photons=photons, sbr=sbr, **given(bins=bins, pixels=pixels, seed=seed))
    limits = given(link=link, fps=fps, span=span, ram=ram)
    found = lab.plan(scene, rmse=rmse, shape=image_shape(shape), outliers=outliers, **limits)
    if found and output:
        found.save(output, overwrite=overwrite)
    report(_facts(found) | ({"design": str(output)} if found and output else {}), as_json=json)
    if found.reason:
        note(found.reason)
    return int(not found)


def _facts(found: Plan) -> dict[str, Any]:
    facts: dict[str, Any] = {"ruled_out_by": found.ruled_out_by}
    if found.config and found.budget and found.rmse and found.result:
        scores = found.result.row()
        facts |= {"harmonics": found.config.harmonics, "bits": found.config.word_bits, "rmse": found.rmse.value}
        facts |= {name: scores[name] for name in ("gross", "detection", "histogram_bound")}
        facts["budget"] = asdict(found.budget)
    return facts
