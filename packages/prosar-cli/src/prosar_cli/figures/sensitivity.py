"""How a score follows each setting of a sweep (the paper's Figure 2)."""

import math
from statistics import fmean

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from prosar_cli.experiments.sweeps import Point, Sweep
from prosar_cli.figures.style import BLUE, GREY, RED, literal, new_figure, note_if, short, styled

_COLUMNS = 4
_LEVEL_CHARACTERS = 28  # tick labels that are longer together are turned upright


@styled
def plot_sensitivity(sweep: Sweep) -> Figure:
    """Draw a sweep's validation scores: a panel for each setting and metric."""
    best = sweep.best
    metrics = sorted(sweep.points[0].scores, key=lambda metric: metric != sweep.metric)
    seeds = len(sweep.points[0].scores[sweep.metric])
    others = "their best values" if len(best) > 1 else "their defaults"
    means = [fmean(point.scores[sweep.metric]) for point in sweep.points]
    tied = means.count(means[[point.settings for point in sweep.points].index(best)]) - 1
    notes = [
        f"Validation scores of the method {short(sweep.method)}:",
        f"the mean of {seeds} seeds, with each seed in grey." if seeds > 1 else "one seed.",
        note_if(len(sweep.varied) > 1, f"As one setting varies, the others are at {others}."),
        f"The star is the best {short(sweep.metric)}:",
        ", ".join(f"{short(key)}={short(value)}" for key, value in best.items())
        + (f", tied with {tied} more." if tied else "."),
    ]
    columns = min(_COLUMNS, len(sweep.varied))
    rows = len(metrics) * math.ceil(len(sweep.varied) / columns)
    subject = ", ".join(short(part) for part in (sweep.dataset, sweep.setting) if part)
    figure = new_figure(max(6, 3 * columns), 1 + 2.2 * rows, f"{subject}: Sensitivity", notes)
    for row, metric in enumerate(metrics):
        first = None
        for place, key in enumerate(sweep.varied):
            block, column = divmod(place, columns)
            cell = (block * len(metrics) + row) * columns + column + 1
            axes = figure.add_subplot(rows, columns, cell, sharey=first)
            first = first or axes
            _draw_scores(axes, _along(sweep, key), key, metric, best)
            if not column:
                direction = "higher" if metric == "accuracy" else "lower"
                axes.set_ylabel(literal(f"{short(metric)} ({direction} is better)"))
        if first and metric == "accuracy":
            _end_at_one(first)
    return figure


def _end_at_one(axes: Axes) -> None:
    """No accuracy exceeds 1, so no tick should."""
    low, high = axes.get_ylim()
    axes.set_yticks([tick for tick in axes.get_yticks() if round(tick, 9) <= 1])
    axes.set_ylim(low, min(high, 1 + 0.1 * (1 - low)))


def _along(sweep: Sweep, key: str) -> list[Point]:
    """The points that differ in `key` alone; in a grid, the line through the best point."""
    best = sweep.best
    points = [
        point
        for point in sweep.points
        if key in point.settings
        and all(best[other] == value for other, value in point.settings.items() if other != key)
    ]
    try:
        return sorted(points, key=lambda point: float(point.settings[key]))
    except ValueError:
        return points


def _draw_scores(
    axes: Axes, points: list[Point], key: str, metric: str, best: dict[str, str]
) -> None:
    means = [fmean(point.scores[metric]) for point in points]
    for place, point in enumerate(points):
        scores = point.scores[metric]
        axes.scatter([place] * len(scores), scores, s=9, color=GREY, linewidths=0)
        if point.settings == best:
            axes.scatter(place, means[place], marker="*", s=170, color=RED, zorder=3)
    axes.plot(means, color=BLUE, marker="o", markersize=4)
    labels = [literal(short(point.settings[key])) for point in points]
    axes.set_xticks(range(len(points)), labels)
    if sum(len(label) + 1 for label in labels) > _LEVEL_CHARACTERS:
        axes.tick_params(axis="x", labelrotation=90)
    axes.set_xlabel(literal(short(key)))
    axes.margins(0.08, 0.12)
