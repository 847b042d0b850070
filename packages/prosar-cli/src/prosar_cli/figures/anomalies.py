"""The data with its score and alarms, and one event beside what is normal there."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from prosar_cli.figures import choices, lines, style
from prosar_cli.figures.sample import series_name
from prosar_cli.runs import Run
from prosar_cli.runs.tasks import TaskResult, kept_path
from prosar_eval import AnomalyDetector
from prosar_eval.tasks.anomaly_report import likest_quiet
from prosar_eval.tasks.encoders import like_fitted
from prosar_models import ProSAR

_CHANNELS_SHOWN, _CONTEXT = 3, 24
_ALARM = "#f8d9c4"


def from_run(run: Run, data: Any, result: TaskResult | None, **options: Any) -> Figure:
    """Draw with the run's detector, or else with one fitted on the run's data."""
    model = ProSAR(device="cpu")
    if path := kept_path(run, "detector"):
        return plot_anomalies(AnomalyDetector.load(path, model), data, **options)
    return plot_anomalies(AnomalyDetector(model).fit(run.source().train), data, **options)


@style.styled
def plot_anomalies(
    detector: AnomalyDetector,
    data: Any,
    *,
    series: choices.Key | None = None,
    start: choices.Moment | None = None,
    channels: Sequence[choices.Key] | None = None,
) -> Figure:
    """Draw a series with its score and alarms, and its strangest event close up.

    Parameters
    ----------
    detector : a fitted `AnomalyDetector`
    data : anything that `prosar_eval.read` accepts
    series : id or position, optional
        By default the one with the highest score.
    start : date, time or step, optional
        The first step to draw.
    channels : names or positions, optional
        By default those most responsible for the event.
    """
    dataset = like_fitted(data, detector.columns_)
    with warnings.catch_warnings(record=True, action="always") as caught:
        found = detector.assess(dataset)
    scores = np.nan_to_num(found.scores)
    row = int(scores.max(1).argmax()) if series is None else choices.pick_series(dataset, series)
    times = choices.times_of(dataset, row)
    first = 0 if start is None else choices.pick_step(times, start)
    peak = first + int(scores[row, first : len(times)].argmax())
    runs = lines.stretches(found.alarms[row])
    begin, end = next((run for run in runs if run[0] <= peak < run[1]), (peak, peak + 1))
    margin = max(_CONTEXT, (end - begin) // 4)
    whole, near = (
        slice(first, len(times)),
        slice(max(0, begin - margin), min(len(times), end + margin)),
    )
    blame = np.nansum(found.contributions[row, begin:end], axis=0)
    wanted = channels or np.argsort(-blame)[:_CHANNELS_SHOWN].tolist()
    shown = choices.pick_channels(dataset, wanted, detector.model_)  # type: ignore[arg-type]
    values = dataset.values[..., shown.positions]
    normal = likest_quiet(values, found.alarms, row, near)

    notes = [
        f"This is {subject}." if (subject := series_name(dataset, row)) else "",
        "On the right is the strangest event"
        + ("." if normal is None else ", with the most similar stretch that has no alarm."),
        shown.note,
        *(f"Note: {warning.message}." for warning in caught or ()),
    ]
    title = f"Alarms on {found.alarms[row, whole].mean():.1%} of the steps"
    figure = style.new_figure(10, 2.6 + 1.3 * len(shown), title, notes)
    panels = figure.subplots(len(shown) + 1, 2, sharex="col", width_ratios=(3, 2))
    for column, steps in zip(panels.T, (whole, near), strict=True):
        clock = lines.Clock.of(times[steps], counted=dataset.times is None)
        for axes, line in zip(column, [*values[row].T, found.scores[row]], strict=True):
            lines.draw(axes, clock.positions, line[steps], color=style.INK, linewidth=0.8)
            lines.shade(axes, clock, found.alarms[row, steps], colour=_ALARM)
        limit = column[-1].axhline(found.threshold, color=style.RED, linestyle="--")
        if scores[row, steps].max() > 10 * found.threshold:
            column[-1].set_yscale("log")
        clock.mark(column[-1], ticks=4)
    entries = [(limit, "threshold"), (column[-1].fill([], [], color=_ALARM)[0], "alarm")]
    if normal is not None:
        for axes, line in zip(column, normal.T, strict=False):
            drawn = lines.draw(axes, clock.positions, line, color=style.BLUE, zorder=1)
        entries.append((drawn, "normal"))
    for axes, name in zip(panels[:, 0], [*shown.names, "score"], strict=True):
        axes.set_ylabel(style.literal(name, width=16))
    style.add_legend(column[0], entries, loc="lower right", bbox_to_anchor=(1, 1), ncols=3)
    figure.align_ylabels()
    return figure
