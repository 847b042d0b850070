"""A forecast and its interval, against what then happened."""

from collections.abc import Sequence
from typing import Any

import numpy as np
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
from prosar_eval import Dataset, Forecaster, encoder_channels, read
from prosar_models import ProSAR

_MAX_FITTED_STEPS = 5000
_MAX_FITTED_VALUES = 250_000
_HORIZONS_OF_HISTORY = 4
_HORIZONS_TO_FIT_ON = 10
_MIN_HISTORY = 48


@styled
def plot_forecast(
    model: ProSAR,
    data: Any,
    *,
    horizon: int | None = None,
    series: Key | None = None,
    start: Moment | None = None,
    channels: Sequence[Key] | None = None,
) -> Figure:
    """Forecast a stretch of `data` from the steps before it, and draw it with the truth.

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
    channels : names or positions, optional
    """
    source = read(data)
    forecaster, row = Forecaster(model), pick_series(source, series or 0)
    times = times_of(source, row)
    cut = len(times) if start is None else pick_step(times, start)
    if horizon is None:
        horizon = min(forecaster.horizon, max(1, cut // _HORIZONS_TO_FIT_ON))
    cut -= horizon if start is None else 0
    if cut < 1:
        raise ValueError(
            f"a forecast of {horizon} steps leaves no history in a series of {len(times)}; "
            "give a shorter horizon or a later start"
        )
    past, whole = _past(source, row, cut, horizon)
    past = encoder_channels(model, past)
    shown = pick_channels(past, channels, model)
    forecast = forecaster.set_params(horizon=horizon).fit(past).predict()

    first = max(0, cut - max(_MIN_HISTORY, _HORIZONS_OF_HISTORY * horizon))
    real = encoder_channels(model, source.rows(first, cut + horizon).take([row])).values[0]
    span = times.append(source.future_times(row, horizon))[first : cut + horizon]
    clock, now = Clock.of(span, counted=source.times is None), cut - first
    before, after = np.split(clock.positions, [now])

    others = f" of {len(past):,} series" if len(past) > 1 else ""
    notes = [
        f"This is {subject}." if (subject := series_name(source, row)) else "",
        f"The forecaster was fitted on the {past.values.shape[1]:,} steps{others} before the "
        f"dotted line{'' if whole else ', a part of the data'}.",
        "Pretraining may have seen the truth, so this is no test of accuracy.",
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
            (band, f"{forecaster.coverage:.0%} interval"),
        ]
        axes.axvline(clock.edges[now], color=GREY, linestyle=":", linewidth=0.8)
        axes.set_ylabel(literal(name, width=20))
    add_legend(panels[0], entries, loc="lower right", bbox_to_anchor=(1, 1), ncols=len(entries))
    clock.mark(panels[-1], ticks=8)
    figure.align_ylabels()
    return figure


def _past(source: Dataset, row: int, cut: int, horizon: int) -> tuple[Dataset, bool]:
    """The latest steps before `cut` of series `row` and then others, and whether that is all."""
    room = min(_MAX_FITTED_STEPS, _MAX_FITTED_VALUES // source.values.shape[2])
    room = max(room, _HORIZONS_TO_FIT_ON * horizon)
    steps = min(cut, room)
    # In a series that starts at another time, the same steps could lie in this one's future.
    starts = (
        np.array([times[0] for times in source.times]) if source.times else np.zeros(len(source))
    )
    others = np.flatnonzero((starts == starts[row]) & (source.lengths > cut - steps))
    others = np.random.default_rng(0).permutation(others[others != row])
    rows = [row, *others[: room // steps - 1]]
    return source.rows(cut - steps, cut).take(rows), steps == cut and len(rows) == len(source)
