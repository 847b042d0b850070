"""Each cluster's exemplar among its members."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from prosar_cli.figures.choices import Key, pick_channels, spell_time, times_of
from prosar_cli.figures.lines import Clock, draw, few_ticks, stretches
from prosar_cli.figures.sample import percent, series_name
from prosar_cli.figures.style import COLOURS, FAINT, literal, new_figure, styled
from prosar_cli.runs import Run
from prosar_cli.runs.tasks import TaskResult
from prosar_eval import Clusterer, Dataset, encoder_channels
from prosar_eval.tasks.arrays import subsample
from prosar_eval.tasks.windowing import Instances
from prosar_models import ProSAR

# As many rows as fit on a page, and as many grey lines as leave the exemplar visible.
_MOST_CLUSTERS = 8
_MEMBERS = 12


def from_run(
    run: Run,
    data: Dataset,
    result: TaskResult | None,
    *,
    channels: Sequence[Key] | None = None,
    **options: Any,
) -> Figure:
    """Draw the clusters that the command gave, unless the options ask for others."""
    model = run.model("cpu")
    if result and result.saved and options == result.options:
        return _draw(Clusterer.load(result.saved["clusterer"], model), model, data, channels)
    return plot_clusters(model, data, channels=channels, **options)


def plot_clusters(
    model: ProSAR,
    data: Any,
    *,
    clusters: int | None = None,
    window: int | None = None,
    stride: int | None = None,
    channels: Sequence[Key] | None = None,
) -> Figure:
    """Cluster `data` as `Clusterer` does, and draw a row for each of the largest clusters."""
    data = encoder_channels(model, data)
    found = Clusterer(model, clusters, window=window, stride=stride).fit(data)
    return _draw(found, model, data, channels)


@styled
def _draw(found: Clusterer, model: ProSAR, data: Dataset, channels: Sequence[Key] | None) -> Figure:
    instances = Instances(data, found.series_, found.start_, found.window_)
    chosen, total = pick_channels(data, channels, model), len(found.exemplars_)
    shown, timeline = min(total, _MOST_CLUSTERS), found.window_ is not None and len(data) == 1
    notes = [
        "The coloured line is the exemplar, a real member nearest to the cluster's centre; up to "
        f"{_MEMBERS} other members are grey.",
        f"Showing the {shown} largest of {total} clusters." if shown < total else "",
        chosen.note,
    ]
    figure = new_figure(9, 1 + 1.3 * (shown + timeline), f"{total} clusters", notes)
    grid = figure.add_gridspec(shown + timeline, len(chosen))
    panels = np.array(
        [[figure.add_subplot(grid[r, c]) for c in range(len(chosen))] for r in range(shown)]
    )
    for number, exemplar in enumerate(found.exemplars_[:shown]):
        members = np.flatnonzero(found.labels_ == number)
        rows = np.append(members[subsample(len(members), _MEMBERS)], exemplar)
        values = instances[rows].cut().values
        steps = np.arange(values.shape[1])
        for column, axes in enumerate(panels[number]):
            *others, own = values[..., chosen.positions[column]]
            for line in others:
                draw(axes, steps, line, color=FAINT, lw=0.6)
            draw(axes, steps, own, color=COLOURS[number % len(COLOURS)])
            axes.set_ylabel(literal(chosen.names[column]))
            if number:
                axes.sharey(panels[0, column])
            few_ticks(axes)
        name = _instance_name(instances, exemplar)
        title = f"{number} ({percent(len(members) / len(found.labels_))}): {name}"
        panels[number, 0].set_title(literal(title), loc="left")
    for axes in panels[-1]:
        axes.set_xlabel("step")
    if timeline:
        _draw_timeline(figure.add_subplot(grid[-1, :]), data, found, shown)
    return figure


def _instance_name(instances: Instances, index: int) -> str:
    data, series = instances.source, instances.series[index]
    parts = [series_name(data, series)]
    if instances.window is not None:
        parts.append(f"from {spell_time(times_of(data, series)[instances.start[index]])}")
    return ", ".join(filter(None, parts))


def _draw_timeline(axes: Axes, data: Dataset, found: Clusterer, shown: int) -> None:
    clock = Clock.from_times(times_of(data, 0), counted=data.times is None)
    edges = clock.edges[np.append(found.start_, data.lengths[0])]
    for number in range(shown):
        spans = [(start, stop - start) for start, stop in edges[stretches(found.labels_ == number)]]
        axes.broken_barh(spans, (number - 0.4, 0.8), color=COLOURS[number % len(COLOURS)], lw=0)
    axes.set(ylabel="cluster", yticks=range(shown), ylim=(shown - 0.5, -0.5))
    clock.mark(axes)
