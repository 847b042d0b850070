"""The seven stages of a view (the paper's Figure 7), as the training code makes them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from prosar_augment import Stages
from prosar_cli.figures.choices import Key, Moment, pick_channels
from prosar_cli.figures.lines import Clock, draw, few_ticks, only, shade
from prosar_cli.figures.sample import Sample
from prosar_cli.figures.style import BLUE, FAINT, INK, RED, literal, new_figure, note_if, styled
from prosar_models import ProSAR

_STAGES = (
    "(a) series",
    "(b) best\nprototype",
    "(c) semantic\nsegments",
    "(d) the rest",
    "(e) segments,\nre-timed and\nlightly noised",
    "(f) the rest,\nnoised and\nblanked",
    "(g) view:\n(e) and (f)",
)


@styled
def plot_augmentation(
    model: ProSAR,
    data: Any,
    *,
    series: Key | None = None,
    start: Moment | None = None,
    channels: Sequence[Key] | None = None,
    random_state: int = 0,
) -> Figure:
    """Draw how one series becomes its view, from `model.explain`.

    `random_state` seeds the view's noise. The other options are those of `plot_alignment`.
    """
    sample = Sample.from_data(model, data, series=series, start=start)
    shown = pick_channels(sample.data, channels, model)
    i, choice = sample.typical()
    stages = model.explain(sample.x[i : i + 1], random_state=random_state)
    kind, stream = model.config_.view.kind, model.kind_ == "stream"
    notes = [
        f"This is {sample.name(i)}. Shading marks the semantic segments, and grey repeats (a). "
        f"Prototype {sample.found.prototype[i]} is stretched to the series' length.",
        note_if(stream, "Windows are matched by shape, so it is also moved to this one's level."),
        note_if(
            kind != "semantic",
            f"This model was trained with view.kind={kind}, which ignores the segments found.",
        ),
        choice,
        shown.note,
    ]
    width = max(8, 1.5 + 3.5 * len(shown))
    figure = new_figure(width, 8.6, "From a series to its view", notes)
    grid = figure.subplots(len(_STAGES), len(shown), sharex=True, sharey="col", squeeze=False)
    clock = sample.clock(i)
    for panels, channel, name in zip(grid.T, shown.positions, shown.names, strict=True):
        _draw_stages(list(panels), clock, stages, channel, move_prototype=stream)
        panels[0].set_title(literal(name))
        clock.mark(panels[-1], ticks=5)
        few_ticks(panels[0])
    for axes, stage in zip(grid[:, 0], _STAGES, strict=True):
        axes.set_ylabel(stage, rotation=0, ha="right", va="center")
    return figure


def _draw_stages(
    panels: list[Axes], clock: Clock, stages: Stages, channel: int, *, move_prototype: bool
) -> None:
    a, b, c, d, e, f, g = panels
    at = clock.positions
    mask, prototype = stages.mask[0, : len(at)], stages.prototype[0, :, channel]
    original, semantic, corrupted, view = (
        values[0, : len(at), channel]
        for values in (stages.original, stages.semantic, stages.corrupted, stages.view)
    )
    if move_prototype and not np.isnan(original).all():
        prototype = prototype - prototype.mean() + np.nanmean(original)
    for axes in (c, d, e, f, g):
        draw(axes, at, original, color=FAINT, linewidth=0.7)
        shade(axes, clock, mask)
    draw(a, at, original, color=INK)
    draw(b, np.linspace(at[0], at[-1], len(prototype)), prototype, color=INK, linewidth=1.7)
    draw(c, at, only(original, mask), color=BLUE)
    draw(d, at, only(original, ~mask), color=RED)
    draw(e, at, only(semantic, mask), color=BLUE)
    draw(f, at, only(corrupted, ~mask), color=RED)
    draw(g, at, view, color=INK)
