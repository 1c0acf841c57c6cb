"""A figure for people: depth and intensity, with a row for each surface."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from ...surfaces import Surfaces

_PAPER, _EMPTY, _INK, _FAINT = "#ffffff", "#e9ebef", "#1c2430", "#667085"
_DPI = 110
# In inches. A fixed layout draws in half the time that matplotlib's layout engines take.
_PANEL, _MARGIN, _HEADING, _GAP, _BAR, _LABELS = 4.2, 0.25, 0.4, 0.1, 0.14, 0.85
_THINNEST = 0.25  # a panel's short side over its long one, so that a single line of pixels stays visible
_STRETCHES = 48  # of the depth scale, each with its own rate of change in colour
_ORDINALS = ("Nearest", "Second", "Third", "Fourth")


def write(found: Surfaces, path: Path, *, title: str = "") -> None:
    rows, cols, layers = found.depth.shape
    width, height = (_PANEL * max(side / max(rows, cols), _THINNEST) for side in (cols, rows))
    column, row = width + _GAP + _BAR + _LABELS, height + _HEADING + _MARGIN
    size = np.array([_MARGIN + 2 * max(column, 3), layers * row + _HEADING * bool(title)])
    figure = Figure(tuple(size), _DPI, facecolor=_PAPER)

    def axes(*box: float) -> Axes:
        left, bottom, across, up = np.array(box) / np.tile(size, 2)
        return figure.add_axes((left, bottom, across, up), facecolor=_EMPTY)

    if title:
        place = (_MARGIN / size[0], 1 - _HEADING / size[1])
        figure.text(*place, title, size=13, weight="bold", color=_INK, parse_math=False)
    quantity = "range" if found.unit == "m" else "depth"
    for layer in range(layers):
        bottom = _MARGIN + (layers - 1 - layer) * row
        distance, photons = found.distance[..., layer], found.photons[..., layer]
        near_to_far = _limits(distance)
        panels = (
            (quantity, distance, found.unit, _stretched(distance, near_to_far), near_to_far),
            ("intensity", photons, "photons", colormaps["inferno"], (0, _limits(photons)[1])),
        )
        for place_in_row, (name, values, unit, colours, limits) in enumerate(panels):
            left = _MARGIN + place_in_row * max(column, 3)
            heading = f"{_ORDINALS[layer]} surface: {name}" if layers > 1 else name.capitalize()
            picture, bar = axes(left, bottom, width, height), axes(left + width + _GAP, bottom, _BAR, height)
            _draw(picture, bar, values, heading, unit, colours, limits)
    figure.savefig(path, format="png")


def _limits(values: NDArray[np.floating]) -> tuple[float, float]:
    """The span of the bulk, so that a few stray values do not take the whole colour scale."""
    values = values[np.isfinite(values)]
    if not values.size:
        return 0, 1
    least, low, high, most = np.quantile(values.astype(float), [0, 0.02, 0.98, 1])
    margin = 0.15 * (high - low)
    low, high = max(least, low - margin), min(most, high + margin)
    return (low, high) if high > low else (low - 0.5, high + 0.5)


def _stretched(distance: NDArray[np.floating], limits: tuple[float, float]) -> Colormap:
    """Colours that change faster where there are surfaces, so that a face keeps its relief before a far wall."""
    counts, _ = np.histogram(distance[np.isfinite(distance)].astype(float), _STRETCHES, limits)
    rates = np.sqrt(np.convolve(counts, [1, 2, 1], "same") + 0.1 * counts.mean() + 1)
    places = np.interp(np.linspace(0, _STRETCHES, 1024), np.arange(_STRETCHES + 1), np.cumsum([0, *rates]))
    return ListedColormap(colormaps["turbo_r"](0.03 + 0.92 * places / places[-1]))  # its very ends are nearly black


def _draw(
    picture: Axes, bar: Axes, values: NDArray, heading: str, unit: str, colours: Colormap, limits: tuple[float, float]
) -> None:
    image = picture.imshow(values, colours, vmin=limits[0], vmax=limits[1], aspect="auto", interpolation="nearest")
    picture.set_title(heading, loc="left", size=11, color=_INK, y=1)
    picture.set(xticks=[], yticks=[])
    picture.spines[:].set_visible(False)
    if np.isnan(values).all():
        picture.text(0.5, 0.5, "no surface", ha="center", va="center", color=_FAINT, transform=picture.transAxes)
        bar.remove()
        return
    scale = picture.figure.colorbar(image, cax=bar, ticks=MaxNLocator(5))
    scale.set_label(unit, color=_FAINT)
    bar.spines[:].set_visible(False)
    bar.ticklabel_format(useOffset=False, style="plain")
    bar.tick_params(colors=_FAINT, labelsize=9, length=2)
