"""`spadsketch sweep`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from .capture_options import CaptureOptions
from .lab_options import PulseOptions, finite
from .options import Json, Output, Overwrite, Whole
from .report import note, report
from .sweep_grid import GridOptions, Values, listed

if TYPE_CHECKING:
    from ..lab import Result

_NOTED_SHARE = 0.1  # of the work, between two lines in a log
_WORTH_LISTING = 0.01  # a dearer design is listed if it takes this share off the error


def sweep(
    file: Path | None = None,
    /,
    *,
    output: Output,
    bins: Whole = None,
    pixels: Whole = None,
    seed: Whole = None,
    truth: Path | None = None,
    peers: Values = None,
    pfa: float = 1e-3,
    scheduler: str | None = None,
    max_hours: float = 24,
    overwrite: Overwrite = False,
    json: Json = False,
    grid: GridOptions | None = None,
    pulse: PulseOptions | None = None,
    capture: CaptureOptions | None = None,
) -> None:
    """Score a grid of designs on the same photons. After a kill, the same command goes on where it stopped.

    Args:
        file: A capture to take the photons from. Without one they are simulated, from --bins, --photons and --sbr.
        output: The CSV to write. The plot goes beside it as a PNG.
        bins: The length of the simulated gate.
        pixels: In each scene; 10000 by default.
        seed: Of the photons.
        truth: A .npy file of the capture's true depths, in bins of the gate. By default its histograms give them.
        peers: The bits a pixel at which to score the other methods, or none. By default, five that span the designs'.
        pfa: The chance of a false alarm that detection is set to.
        scheduler: The address of a Dask scheduler to run on, such as tcp://127.0.0.1:8786.
        max_hours: Refuse a sweep that is expected to take longer.
    """
    from .. import lab
    from ..files.output import check_free
    from ..lab.sweeping import check_size

    picture, journal = output.with_suffix(".png"), output.with_name(output.name + ".partial")
    if output.suffix.lower() != ".csv" or (file and file.resolve() == output.resolve()):
        raise InputError(f"The output must be a .csv file other than the capture, not {output}.")
    for path in (output, picture):
        check_free(path, overwrite=overwrite)
    axes = (grid or GridOptions()).axes()
    levels = {name: axes.pop(name) for name in ("photons", "sbr") if name in axes}
    designs = lab.grid(**axes)
    check_size(len(levels.get("photons", [0])) * len(levels.get("sbr", [0])), len(designs))

    common: dict[str, Any] = {
        name: value for name, value in {"pixels": pixels, "seed": seed}.items() if value is not None
    }
    common["irf"], options = (pulse or PulseOptions()).pulse(), (capture or CaptureOptions()).given()
    if file and bins is not None:
        raise InputError("A capture has its own bins; choose them with --gate and --bin-size, not --bins.")
    if not file and (bins is None or len(levels) < 2 or truth or options):
        raise InputError("Give a capture, or simulate one with --bins, --photons and --sbr and no options for files.")
    common |= {"path": file, "truth": truth, "options": options} if file else {"bins": bins}
    kind = lab.CapturedScene if file else lab.Scene
    scenes = [kind(**dict(zip(levels, level, strict=True)), **common) for level in product(*levels.values())]

    budgets = peers is None or (peers != ["none"] and listed("peers", peers))
    with _progress() as progress:
        settings = {"pfa": pfa, "scheduler": scheduler, "max_hours": max_hours}
        results = lab.sweep(scenes, designs, peers=budgets, journal=journal, progress=progress, **settings)  # type: ignore[arg-type]
    lab.plot(results, picture, overwrite=overwrite)
    lab.write_csv(results, output, overwrite=overwrite)
    journal.unlink()
    found = {"results": [finite(result.row()) for result in results]} if json else _best(results, axes)
    report({"csv": str(output), "plot": str(picture), **found}, as_json=json)


def _best(results: list[Result], axes: dict[str, list[Any]]) -> dict[str, dict[str, str]]:
    """For each scene, the designs that no cheaper one matches, and the peers that beat them."""
    from ..lab.results import FOURIER, by_scene, frontier

    scenes = {}
    for title, own in by_scene(results).items():
        best = frontier((result for result in own if result.method == FOURIER), gain=_WORTH_LISTING)
        best += [result for result in frontier(own, gain=_WORTH_LISTING) if result.method != FOURIER]
        best.sort(key=lambda result: result.bits_per_pixel)
        scenes[title] = {f"{r.bits_per_pixel:5.1f} bits, {r.method}": _described(r, axes) for r in best}
    return scenes


def _described(result: Result, axes: dict[str, list[Any]]) -> str:
    settings, shown = result.settings, {"harmonics", *axes, *(["degree"] if "sine" in axes else [])} - {"bits"}
    varied = "".join(f", {name} {value}" for name, value in settings.items() if name in shown)
    return f"RMSE {result.rmse.value:<7.4g} {settings['values']} x {settings['bits']} bits{varied}"


@contextmanager
def _progress() -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal, and a line for each tenth in a log."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console, noted = Console(stderr=True), -1.0
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Sweeping", total=None)

        def show(done: int, total: int) -> None:
            nonlocal noted
            bar.update(task, completed=done, total=total)
            if noted < 0 and done:
                note(f"Going on from {done} results of an earlier run.")
            if done / total >= noted + _NOTED_SHARE:
                noted = done / total
                if not console.is_terminal:
                    note(f"{done} of {total} results")

        yield show
