"""A forecast and its interval, against what then happened."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from prosar_cli.figures.choices import (
    Key,
    Moment,
    pick_channels,
    pick_series,
    pick_step,
    spell_time,
    times_of,
)
from prosar_cli.figures.lines import Clock, draw
from prosar_cli.figures.sample import series_name
from prosar_cli.figures.style import (
    BLUE,
    GREY,
    INK,
    RED,
    SHADE,
    add_legend,
    literal,
    new_figure,
    styled,
)
from prosar_cli.runs import Run
from prosar_cli.runs.tasks import TaskResult, kept_path
from prosar_eval import BENCHMARKS, Dataset, Forecaster, read
from prosar_eval.tasks.forecasting.columns import HORIZON, Columns, named, usual_horizon, value_ends
from prosar_models import ProSAR

_MAX_FITTED_STEPS = 5000
_MAX_FITTED_VALUES = 250_000
_HORIZONS_OF_HISTORY = 4
_HORIZONS_TO_FIT_ON = 10
_MIN_HISTORY = 48
_TARGETS_SHOWN = 3


def from_run(run: Run, data: Any, result: TaskResult | None, **options: Any) -> Figure:
    """Draw the targets of the run's forecaster, or else a benchmark's own."""
    model = run.model("cpu")
    roles: dict[str, Any] = {"known": run.data.known or None}
    if path := kept_path(run, "forecaster"):
        kept = Forecaster.load(path, model)
        roles = {"targets": kept.targets_, "known": kept.known_}
    elif not options.get("channels") and (benchmark := BENCHMARKS.get(run.name)):
        options["channels"] = [benchmark.target] if benchmark.target else None
    return plot_forecast(model, data, **roles, **options)


@styled
def plot_forecast(
    model: ProSAR,
    data: Any,
    *,
    horizon: int | None = None,
    series: Key | None = None,
    start: Moment | None = None,
    channels: Sequence[Key] | None = None,
    targets: Sequence[str] | None = None,
    known: Sequence[str] | None = None,
) -> Figure:
    """Forecast a stretch of `data` from the steps before it, beside the truth and seasonal naive.

    Parameters
    ----------
    model : a fitted `ProSAR`
    data : anything that `prosar_eval.read` accepts
    horizon : int, optional
        The steps to forecast; by default as in `Forecaster`, and fewer for a short series.
    series : id or position, optional
        By default the first.
    start : date, time or step, optional
        The first step to forecast. By default the series' last `horizon` steps are held back.
    channels : names or positions among the targets, optional
    targets, known : as in `Forecaster`
    """
    whole = named(data)
    row = pick_series(whole, series or 0)
    columns = Columns.of(
        whole,
        usual_horizon(whole, targets),
        targets=targets,
        known=known,
        usable=getattr(model, "feature_names_in_", None) if read(data).columns else None,
    )
    source, times = columns.select(whole), times_of(whole, row)
    end = int(value_ends(source.values[[row], :, : len(columns.targets)]).max())
    cut = end if start is None else pick_step(times, start)
    horizon = horizon or min(HORIZON, max(1, cut // _HORIZONS_TO_FIT_ON))
    cut -= horizon if start is None else 0
    if cut < 1:
        raise ValueError(
            f"a forecast of {horizon} steps leaves no history in a series of {end}; "
            "give a shorter horizon or a later start"
        )
    if channels is None and len(columns.targets) != len(model.scale_):
        channels = columns.targets[:_TARGETS_SHOWN]
    shown = pick_channels(source.select(columns.targets), channels, model)
    past, complete = _past(source, row, cut, horizon, len(columns.known))
    forecaster = Forecaster(model, horizon=horizon, targets=columns.targets, known=columns.known)
    forecast = forecaster.fit(past).predict()

    first = max(0, cut - max(_MIN_HISTORY, _HORIZONS_OF_HISTORY * horizon))
    ahead = forecast.times[0] if source.times else pd.RangeIndex(cut, cut + horizon)
    later = times.get_indexer(ahead)
    real = source.values[row, np.append(np.arange(first, cut), later[later >= 0])]
    clock, now = Clock.of(times[first:cut].append(ahead), counted=source.times is None), cut - first
    before, after = np.split(clock.positions, [now])

    steps = past.values.shape[1] - horizon * bool(columns.known)
    others = f" of {len(past):,} series" if len(past) > 1 else ""
    notes = [
        f"This is {subject}." if (subject := series_name(source, row)) else "",
        f"The forecaster was fitted on the {steps:,} steps{others} before the "
        f"dotted line{'' if complete else ', a part of the data'}.",
        "Pretraining may have seen the truth; the backtest is the test of accuracy.",
        shown.note,
    ]
    step = "step " if source.times is None else ""
    title = f"Forecast from {step}{spell_time(times[cut])}"
    figure = new_figure(10, 1.6 + 1.6 * len(shown), title, notes)
    panels = figure.subplots(len(shown), sharex=True, squeeze=False)[:, 0]
    for axes, channel, name in zip(panels, shown.positions, shown.names, strict=True):
        values, lower, upper = (
            part[0, :, channel] for part in (forecast.values, forecast.lower, forecast.upper)
        )
        truth = real[now:, channel]
        band = axes.fill_between(after, lower, upper, color=SHADE)
        if horizon == 1:
            axes.vlines(after, lower, upper, color=SHADE, linewidth=8)
        entries: list[tuple[Artist, str]] = [
            (draw(axes, before, real[:now, channel], color=INK), "history"),
            (draw(axes, after[: len(truth)], truth, color=RED, linestyle="--"), "truth"),
            (draw(axes, after, values, color=BLUE, linewidth=1.8), "forecast"),
            (draw(axes, after, forecast.naive[0, :, channel], color=GREY), "seasonal naive"),
            (band, f"{forecaster.coverage:.0%} interval"),
        ]
        axes.axvline(clock.edges[now], color=GREY, linestyle=":", linewidth=0.8)
        axes.set_ylabel(literal(name, width=20))
    add_legend(panels[0], entries, loc="lower right", bbox_to_anchor=(1, 1), ncols=3)
    clock.mark(panels[-1], ticks=8)
    figure.align_ylabels()
    return figure


def _past(source: Dataset, row: int, cut: int, horizon: int, known: int) -> tuple[Dataset, bool]:
    """The latest steps before `cut` of series `row` and then others, and whether that is all.

    The last `known` channels go on for the horizon.
    """
    room = min(_MAX_FITTED_STEPS, _MAX_FITTED_VALUES // source.values.shape[2])
    room = max(room, _HORIZONS_TO_FIT_ON * horizon)
    steps, stop = min(cut, room), cut + horizon * bool(known)
    # In a series that starts at another time, the same steps could lie in this one's future.
    starts = (
        np.array([times[0] for times in source.times]) if source.times else np.zeros(len(source))
    )
    others = np.flatnonzero(
        (starts == starts[row]) & (source.lengths >= (stop if known else cut - steps + 1))
    )
    others = np.random.default_rng(0).permutation(others[others != row])
    rows = [row, *others[: room // steps - 1]]
    past = source.rows(cut - steps, stop).take(rows)
    values = past.values.astype(float)
    values[:, steps:, : values.shape[2] - known] = np.nan
    return replace(past, values=values), steps == cut and len(rows) == len(source)
