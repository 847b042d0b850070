"""The forecast that `prosar forecast` wrote, after its history and the end of its backtest."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from prosar_cli.figures import forecast as refitted
from prosar_cli.figures.choices import Key, pick_channels, pick_series, spell_time, times_of
from prosar_cli.figures.lines import Array, Clock, draw
from prosar_cli.figures.sample import series_name
from prosar_cli.figures.style import (
    BLUE,
    GREY,
    INK,
    RED,
    add_legend,
    literal,
    new_figure,
    note_if,
    styled,
)
from prosar_cli.runs import Run
from prosar_cli.runs.tasks import TaskResult
from prosar_eval import Dataset
from prosar_eval.data.labels import canonical_labels
from prosar_eval.tasks.forecasting.columns import named

# Enough history to show the season that the forecast continues, even for a short horizon.
_HORIZONS_OF_HISTORY = 4
_MIN_HISTORY = 48


def from_run(run: Run, data: Dataset, result: TaskResult | None, **options: Any) -> Figure:
    """Draw the command's own forecast. A `start` or a `horizon` asks for a new one."""
    if result is None or "naive" not in result.frames or options.keys() & {"start", "horizon"}:
        return refitted.from_run(run, data, result, **options)
    return _plot(named(data), **result.frames, **options)


@styled
def _plot(
    data: Dataset,
    forecast: pd.DataFrame,
    naive: pd.DataFrame,
    backtest: pd.DataFrame | None = None,
    *,
    series: Key = 0,
    channels: Sequence[Key] | None = None,
) -> Figure:
    """Draw one series.

    `forecast` and `backtest` are the frames of a `Forecast` and of its forecaster's `scores_`.
    `naive` has seasonal naive's forecast of each target, in the rows of `forecast`.
    """
    row = pick_series(data, series)
    forecast = _rows_of(forecast, data, row)
    targets = data.select([name for name in forecast if f"{name}_lower" in forecast])
    shown = pick_channels(targets, channels)
    times, ahead = times_of(data, row), pd.Index(forecast["time"])
    now = int(times.searchsorted(ahead[0]))
    first = max(0, now - max(_MIN_HISTORY, _HORIZONS_OF_HISTORY * len(ahead)))
    drawn_times = times[first:now].append(ahead)
    clock = Clock.of(drawn_times, counted=data.times is None)
    history, future = np.split(clock.positions, [now - first])
    if backtest is not None:
        backtest = _rows_of(backtest, data, row)

    subject = series_name(data, row)
    notes = [
        note_if(subject, f"This is {subject}."),
        "The forecast and its interval are those that the command wrote.",
        note_if(backtest is not None, "The backtest's last forecast saw nothing after its start."),
        shown.note,
    ]
    step = "step " if data.times is None else ""
    figure = new_figure(
        10, 1.6 + 1.6 * len(shown), f"Forecast from {step}{spell_time(ahead[0])}", notes
    )
    panels = figure.subplots(len(shown), sharex=True, squeeze=False)[:, 0]
    legend: dict[str, Artist] = {}
    for axes, channel, label in zip(panels, shown.positions, shown.names, strict=True):
        name = (targets.columns or ())[channel]
        legend["history"] = draw(axes, history, targets.values[row, first:now, channel], color=INK)
        quantiles = forecast[[name, f"{name}_lower", f"{name}_upper"]]
        legend["forecast"], legend["interval"] = _draw_forecast(axes, future, quantiles, BLUE)
        baseline = naive.loc[forecast.index, name].to_numpy()
        legend["seasonal naive"] = draw(axes, future, baseline, color=GREY)
        if backtest is not None:
            own = backtest[backtest["target"] == name]
            last = own[(own["cutoff"] == own["cutoff"].max()) & own["time"].isin(drawn_times)]
            positions = clock.positions[drawn_times.get_indexer(pd.Index(last["time"]))]
            quantiles = last[["forecast", "lower", "upper"]]
            legend["backtest"], _ = _draw_forecast(axes, positions, quantiles, RED)
        axes.axvline(clock.edges[now - first], color=GREY, linestyle=":", linewidth=0.8)
        axes.set_ylabel(literal(label, width=20))
    entries = [(artist, label) for label, artist in legend.items()]
    add_legend(panels[0], entries, loc="lower right", bbox_to_anchor=(1, 1), ncols=3)
    clock.mark(panels[-1])
    figure.align_ylabels()
    return figure


def _rows_of(frame: pd.DataFrame, data: Dataset, row: int) -> pd.DataFrame:
    """The rows that are about one series of `data`."""
    if "series" not in frame:
        return frame
    name = str(row) if data.ids is None else data.ids[row]
    return frame[canonical_labels(frame["series"].to_numpy()) == name]


def _draw_forecast(
    axes: Axes, positions: Array, quantiles: pd.DataFrame, colour: str
) -> tuple[Artist, Artist]:
    """Draw the three columns, the median and the interval's ends. Returns the line and the band."""
    median, lower, upper = quantiles.to_numpy(dtype=float).T
    # The band's outline keeps it visible where the horizon is a single step.
    width = 8 if len(positions) == 1 else 0
    band = axes.fill_between(positions, lower, upper, color=colour, alpha=0.2, linewidth=width)
    return draw(axes, positions, median, color=colour, linewidth=1.8), band
