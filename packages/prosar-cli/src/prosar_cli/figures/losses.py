"""The losses (the paper's Figure 3), beside the signs of a collapse."""

import math
from itertools import count, islice

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from prosar_cli.figures.style import BLUE, COLOURS, GREY, RED, new_figure, styled
from prosar_models import ProSAR

_FEW_POINTS = 30  # up to this many reports, each gets a dot


@styled
def plot_losses(model: ProSAR, *, columns: int = 4) -> Figure:
    """Draw each loss, the prototypes in use and the embeddings' effective rank over training."""
    history = model.history_
    if not history:
        raise ValueError("the model has no losses to draw, as it was trained for no steps")
    steps = [report.step for report in history]
    names = sorted(history[-1].losses, key=lambda name: name != "total")
    validated = [report for report in history if report.validation_loss is not None]
    rows = math.ceil((3 + len(names) + bool(validated)) / columns)
    notes = [
        "Losses fall in a collapsed run too; there, the prototypes that training's batches use and "
        "the embeddings' rank sink towards 1.",
        "The total is weighted, and its terms are drawn unweighted.",
    ]
    figure = new_figure(10, 0.8 + 1.9 * rows, "Training health and losses", notes)
    panels = (figure.add_subplot(rows, columns, place) for place in count(1))
    latent, time, rank = islice(panels, 3)
    for axes, title, used, total in (
        (latent, "latent", [r.latent_in_use for r in history], history[-1].latent_total),
        (time, "time-domain", [r.time_in_use for r in history], history[-1].time_total),
    ):
        _curve(axes, f"{title} prototypes, of {total}", steps, used, COLOURS[2])
        axes.axhline(total, color=GREY, linestyle=":", linewidth=0.8)
        axes.set_ylim(0, 1.08 * total)
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    ranks = [report.effective_rank for report in history]
    _curve(rank, "effective rank", steps, ranks, COLOURS[2])
    rank.set_ylim(0, 1.08 * max(1, *ranks))

    curves = [(name, steps, [r.losses[name] for r in history], BLUE) for name in names]
    if validated:
        values = [report.validation_loss or 0.0 for report in validated]
        curves.insert(1, ("validation", [report.step for report in validated], values, RED))
    for name, at, values, colour in curves:
        _curve(next(panels), f"{name} loss", at, values, colour)
    for axes in figure.axes:
        axes.set_xlim(0, 1.04 * steps[-1])
    return figure


def _curve(
    axes: Axes, title: str, steps: list[int], values: list[float] | list[int], colour: str
) -> None:
    axes.plot(steps, values, color=colour, marker="o" if len(steps) <= _FEW_POINTS else "", ms=3)
    axes.set(title=title, xlabel="training step")
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
