"""A forecast and its interval, against what then happened."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from prosar_cli.figures.choices import (
    Key,
    Moment,
    named_channels,
    pick_series,
    pick_step,
    spell_time,
    times_of,
)
from prosar_cli.figures.lines import Array, Clock, draw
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
from prosar_eval.tasks.forecasting.forecast import series_columns
from prosar_models import ProSAR

_MAX_FITTED_STEPS = 5000
_MAX_FITTED_VALUES = 250_000
_HORIZONS_OF_HISTORY = 4
_HORIZONS_TO_FIT_ON = 10
_MIN_HISTORY = 48
_TARGETS_SHOWN = 3


def from_run(
    run: Run, data: Any, result: TaskResult | None, *, coverage: float = 0.9, **options: Any
) -> Figure:
    """Draw what `prosar forecast` gave, unless another start or horizon asks for a new forecast."""
    if result and result.frames and not (options.get("start") or options.get("horizon")):
        return _plot_result(
            data, result.frames, coverage, options.get("series"), options.get("channels")
        )
    roles: dict[str, Any] = {"known": run.data.known or None}
    if path := kept_path(run, "forecaster"):
        kept = Forecaster.load(path)
        roles = {"targets": kept.targets_, "known": kept.known_}
    elif not options.get("channels") and (benchmark := BENCHMARKS.get(run.name)):
        options["channels"] = [benchmark.target] if benchmark.target else None
    return plot_forecast(None, data, **roles, **options)


@styled
def _plot_result(
    data: Dataset,
    frames: dict[str, pd.DataFrame],
    coverage: float,
    series: Key | None,
    channels: Sequence[Key] | None,
) -> Figure:
    row = pick_series(data, series or 0)
    ids = series_columns(data).get("series")
    own = {
        name: frame if ids is None else frame[frame["series"] == ids[row]]
        for name, frame in frames.items()
    }
    source = named(data).select(list(own["forecast"]["target"].unique()))
    note = "Left of the dotted line is the backtest's last forecast." if "backtest" in own else ""
    return _draw(source, row, own["forecast"], own.get("backtest"), coverage, channels, note)


@styled
def plot_forecast(
    model: ProSAR | None,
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
    model : as in `Forecaster`, or None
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
    columns = Columns.from_dataset(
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
    past, complete = _past(source, row, cut, horizon, len(columns.known))
    forecaster = Forecaster(model, horizon=horizon, targets=columns.targets, known=columns.known)
    forecast = forecaster.fit(past).predict().to_long_frame()[: horizon * len(columns.targets)]
    if source.times is None:
        forecast["time"] += cut - forecast["time"].min()
    steps = past.values.shape[1] - horizon * bool(columns.known)
    others = f" of {len(past):,} series" if len(past) > 1 else ""
    note = (
        f"The forecaster was fitted on the {steps:,} steps{others} before the "
        f"dotted line{'' if complete else ', a part of the data'}."
    )
    source = source.select(columns.targets)
    return _draw(source, row, forecast, None, forecaster.coverage, channels, note)


def _draw(
    source: Dataset,
    row: int,
    forecast: pd.DataFrame,
    backtest: pd.DataFrame | None,
    coverage: float,
    channels: Sequence[Key] | None,
    note: str,
) -> Figure:
    """Draw series `row` of the targets in `source`, with its rows of the two long frames."""
    times, ahead = times_of(source, row), pd.Index(forecast["time"].unique())
    cut = int(times.searchsorted(ahead[0]))
    first = max(0, cut - max(_MIN_HISTORY, _HORIZONS_OF_HISTORY * len(ahead)))
    axis = times[first:cut].append(ahead)
    clock, now = Clock.from_times(axis, counted=source.times is None), cut - first
    before, after = np.split(clock.positions, [now])
    later = times.get_indexer(ahead)
    real = source.values[row, np.append(np.arange(first, cut), later[later >= 0])]

    shown = named_channels(source, channels or range(min(_TARGETS_SHOWN, real.shape[1])))
    subject = series_name(source, row)
    step = "step " if source.times is None else ""
    title = f"Forecast from {step}{spell_time(ahead[0])}"
    notes = [f"This is {subject}." if subject else "", note, shown.note]
    figure = new_figure(10, 1.6 + 1.6 * len(shown), title, notes)
    panels = figure.subplots(len(shown), sharex=True, squeeze=False)[:, 0]
    entries: dict[str, Artist] = {}
    for axes, channel, name in zip(panels, shown.positions, shown.names, strict=True):
        target, truth = (source.columns or ())[channel], real[now:, channel]
        own = forecast[forecast["target"] == target]
        entries["history"] = draw(axes, before, real[:now, channel], color=INK)
        if not np.isnan(truth).all():
            entries["truth"] = draw(axes, after[: len(truth)], truth, color=RED, linestyle="--")
        entries["forecast"] = draw(
            axes, after, own["forecast"].to_numpy(), color=BLUE, linewidth=1.8
        )
        entries["seasonal naive"] = draw(axes, after, own["seasonal-naive"].to_numpy(), color=GREY)
        entries[f"{coverage:.0%} interval"] = _band(axes, after, own)
        if backtest is not None:
            past = backtest[(backtest["target"] == target) & backtest["time"].isin(axis)]
            at = clock.positions[axis.get_indexer(pd.Index(past["time"]))]
            entries["backtest"] = draw(
                axes, at, past["forecast"].to_numpy(), color=BLUE, linestyle="--"
            )
            _band(axes, at, past)
        axes.axvline(clock.edges[now], color=GREY, linestyle=":", linewidth=0.8)
        axes.set_ylabel(literal(name, width=20))
    legend = [(artist, label) for label, artist in entries.items()]
    add_legend(panels[0], legend, loc="lower right", bbox_to_anchor=(1, 1), ncols=3)
    clock.mark(panels[-1], ticks=8)
    figure.align_ylabels()
    return figure


def _band(axes: Axes, positions: Array, rows: pd.DataFrame) -> Artist:
    if len(positions) == 1:
        axes.vlines(positions, rows["lower"], rows["upper"], color=SHADE, linewidth=8)
    return axes.fill_between(positions, rows["lower"], rows["upper"], color=SHADE)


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
    if known:  # another series is of no use if it lacks an input that this forecast needs
        others = others[~np.isnan(source.values[others, cut:stop, -known:]).any(axis=(1, 2))]
    others = np.random.default_rng(0).permutation(others[others != row])
    rows = [row, *others[: room // steps - 1]]
    past = source.rows(cut - steps, stop).take(rows)
    values = past.values.astype(float)
    values[:, steps:, : values.shape[2] - known] = np.nan
    return replace(past, values=values), steps == cut and len(rows) == len(source)
