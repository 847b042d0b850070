"""One DTW alignment and the mask that follows from it (the paper's Figure 6)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from prosar_cli.figures.choices import Key, Moment, pick_channels
from prosar_cli.figures.lines import Array, draw, few_ticks, only, shade
from prosar_cli.figures.sample import Sample, percent, prototype_clock
from prosar_cli.figures.style import BLUE, INK, RED, literal, new_figure, note_if, styled
from prosar_models import ProSAR


@styled
def plot_alignment(
    model: ProSAR,
    data: Any,
    *,
    series: Key | None = None,
    start: Moment | None = None,
    channels: Sequence[Key] | None = None,
) -> Figure:
    """Draw the DTW costs between a series and its best prototype, the path, and the mask.

    Parameters
    ----------
    model : a fitted `ProSAR`
    data : anything that `prosar_eval.read` accepts
    series : id or position, optional
        By default a typical match of the most used prototype.
    start : date, time or step, optional
        Where the window begins, in a series longer than `model.window_`.
    channels : names or positions, optional
        Those drawn along the axes. The costs are always of all channels.
    """
    sample = Sample.from_data(model, data, series=series, start=start)
    shown = pick_channels(sample.data, channels, model)
    i, choice = sample.typical()
    prototype, mask, clock = sample.found.prototype[i], sample.mask(i), sample.clock(i)
    notes = [
        f"The path pairs {sample.name(i)} (top) with the prototype (left) at the least cost, "
        "summed over all channels. "
        "It is thick, and the series is shaded, inside the semantic segments: "
        f"{percent(mask.mean())} of the steps. DTW distance {sample.found.distance[i]:.3g}.",
        note_if(model.kind_ == "stream", "Windows are matched by shape, whatever their level."),
        choice,
        shown.note,
    ]
    lanes = len(shown)
    title = f"Alignment with prototype {prototype}"
    figure = new_figure(7.5 + 0.9 * lanes, 6 + 0.8 * lanes, title, notes)
    grid = figure.add_gridspec(
        lanes + 2,
        lanes + 2,
        height_ratios=[*[1] * lanes, 6, 0.3],
        width_ratios=[*[1] * lanes, 7, 0.2],
    )
    matrix = figure.add_subplot(grid[lanes, lanes])
    _draw_costs(matrix, figure.add_subplot(grid[lanes, -1]), sample, i)
    for lane, (channel, name) in enumerate(zip(shown.positions, shown.names, strict=True)):
        above = figure.add_subplot(grid[lane, lanes], sharex=matrix)
        draw(above, clock.positions, sample.values(i)[:, channel], color=BLUE)
        shade(above, clock, mask)
        few_ticks(above)
        above.tick_params(labelbottom=False)
        above.set_title(literal(name), loc="left", pad=3)

        beside = figure.add_subplot(grid[lanes, lane], sharey=matrix)
        beside.plot(model.prototypes_[prototype, :, channel], prototype_clock(model).positions, INK)
        beside.xaxis.set_major_locator(MaxNLocator(2))
        beside.set(xmargin=0.1, ylabel="" if lane else f"step of prototype {prototype}")
        beside.set_title(literal(name, width=10))
        beside.tick_params(labelleft=not lane)

    strip = figure.add_subplot(grid[-1, lanes], sharex=matrix, yticks=[])
    shade(strip, clock, mask, colour=BLUE)
    strip.set_title("mask", loc="left", pad=3)
    strip.spines[:].set_visible(True)
    clock.mark(strip)
    return figure


def _costs(model: ProSAR, reduced: Array, prototype: int) -> Array:
    """The squared distances that DTW adds up, (prototype's steps, series' steps)."""
    guide, scale = model.prototypes_[prototype], model.scale_
    costs = np.stack([np.nansum(((reduced - step) / scale) ** 2, axis=1) for step in guide])
    return np.where(np.isnan(reduced).all(axis=1), np.nan, costs)


def _draw_costs(axes: Axes, bar: Axes, sample: Sample, i: int) -> None:
    found, guide = sample.found, prototype_clock(sample.model)
    costs = _costs(sample.model, found.reduced[i], found.prototype[i])
    # The series was matched at the prototype's resolution, up to its last value.
    length = np.flatnonzero(~np.isnan(sample.values(i)).all(axis=1))[-1] + 1
    borders = np.linspace(0, length, costs.shape[1] + 1)
    edges = sample.clock(i).edges
    edges = np.interp(borders, np.arange(len(edges)), edges)
    mesh = axes.pcolormesh(
        edges, guide.edges, costs, cmap="cividis_r", norm=PowerNorm(0.5, vmin=0), rasterized=True
    )
    bar.figure.colorbar(mesh, cax=bar, label="cost: squared distance of standardised values")

    own, other = found.path[i][found.path[i][:, 0] >= 0].T
    across, up = (edges[own] + edges[own + 1]) / 2, guide.positions[other]
    inside = sample.mask(i)[((borders[own] + borders[own + 1]) / 2).astype(int)]
    axes.plot(across, up, INK, lw=1, path_effects=[withStroke(linewidth=2.2, foreground="white")])
    halo = [withStroke(linewidth=5, foreground="white")]
    draw(axes, across, only(up, inside), color=RED, lw=3.2, markersize=6, path_effects=halo)
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    axes.tick_params(labelleft=False, labelbottom=False)
