"""The data with its score and alarms, and one event beside what is normal there."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from prosar_cli.figures import choices, lines, style
from prosar_cli.figures.sample import series_name
from prosar_cli.runs import Run
from prosar_cli.runs.assessments import from_frames
from prosar_cli.runs.tasks import TaskResult, kept_path
from prosar_eval import AnomalyDetector, Assessment, Interval, read, top_intervals
from prosar_eval.tasks.anomaly_report import likest_quiet
from prosar_models import ProSAR

_CHANNELS_SHOWN = 3
_CONTEXT = 24  # the fewest steps on each side of the event
_EVENTS_MARKED = 10
_ALARM = "#f8d9c4"


def from_run(run: Run, data: Any, result: TaskResult | None, **options: Any) -> Figure:
    """Draw the command's own answer, or else that of the run's detector or of a new one."""
    model = ProSAR(device="cpu")
    if result is not None and result.frames:
        return _draw(from_frames(result.frames, read(data)), [], **options)
    if path := kept_path(run, "detector"):
        return plot_anomalies(AnomalyDetector.load(path, model), data, **options)
    return plot_anomalies(AnomalyDetector(model).fit(run.source().train), data, **options)


def plot_anomalies(
    detector: AnomalyDetector,
    data: Any,
    *,
    series: choices.Key | None = None,
    start: choices.Moment | None = None,
    channels: Sequence[choices.Key] | None = None,
    top: int = 5,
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
    top : int
        How many of the strangest events are marked.
    """
    with warnings.catch_warnings(record=True, action="always") as caught:
        found = detector.assess(data)
    notes = [f"Note: {warning.message}." for warning in caught or ()]
    return _draw(found, notes, series=series, start=start, channels=channels, top=top)


@style.styled
def _draw(
    found: Assessment,
    warned: list[str],
    *,
    series: choices.Key | None = None,
    start: choices.Moment | None = None,
    channels: Sequence[choices.Key] | None = None,
    top: int = 5,
) -> Figure:
    dataset, highest = found.data, np.nan_to_num(found.scores).max(axis=1)
    row = int(highest.argmax()) if series is None else choices.pick_series(dataset, series)
    times = choices.times_of(dataset, row)
    whole = slice(0 if start is None else choices.pick_step(times, start), len(times))
    event = _strangest(found, row, whole)
    margin = max(_CONTEXT, (event.stop - event.start) // 4)
    near = slice(max(0, event.start - margin), min(len(times), event.stop + margin))
    blame = np.nansum(found.contributions[row, event.start : event.stop], axis=0)
    wanted = channels or np.argsort(-blame)[:_CHANNELS_SHOWN].tolist()
    shown = choices.named_channels(dataset, wanted)
    values = dataset.values[..., shown.positions]
    normal = likest_quiet(values, found.alarms, row, near)

    notes = [
        f"This is {subject}." if (subject := series_name(dataset, row)) else "",
        "Numbers rank the strangest events. The close-up shows the strangest here, from "
        f"{times[event.start]} to {times[event.stop - 1]}"
        + ("." if normal is None else ", with the most similar stretch that has no alarm."),
        shown.note,
        *warned,
    ]
    scored = max(1, np.isfinite(found.scores[row, whole]).sum())
    title = f"Alarms on {found.alarms[row, whole].sum() / scored:.1%} of the steps"
    figure = style.new_figure(10, 2.6 + 1.3 * len(shown), title, notes)
    panels = figure.subplots(len(shown) + 1, 2, sharex="col", width_ratios=(3, 2))
    clocks = [
        lines.Clock.from_times(times[steps], counted=dataset.times is None)
        for steps in (whole, near)
    ]
    for column, steps, clock in zip(panels.T, (whole, near), clocks, strict=True):
        for axes, line in zip(column, [*values[row].T, found.scores[row]], strict=True):
            data = lines.draw(axes, clock.positions, line[steps], color=style.INK, linewidth=0.8)
            lines.shade(axes, clock, found.alarms[row, steps], colour=_ALARM)
        limit = column[-1].axhline(found.threshold, color=style.RED, linestyle="--")
        if (found.scores[row, steps] > 10 * found.threshold).any():
            column[-1].set_yscale("log")
        clock.mark(column[-1], ticks=4)
    for rank, listed in enumerate(found.intervals(top=min(top, _EVENTS_MARKED)), 1):
        if listed.series == row and listed.peak >= whole.start:
            peak = clocks[0].positions[listed.peak - whole.start], listed.score
            panels[-1, 0].annotate(
                str(rank), peak, (3, -3), textcoords="offset points", weight="bold"
            )
    patch = column[-1].fill([], [], color=_ALARM)[0]
    entries = [(data, "data and score"), (limit, "threshold"), (patch, "alarm")]
    if normal is not None:
        for axes, line in zip(column, normal.T, strict=False):
            drawn = lines.draw(axes, clock.positions, line, color=style.BLUE, zorder=1)
        entries.append((drawn, "normal"))
    for axes, name in zip(panels[:, 0], [*shown.names, "score"], strict=True):
        axes.set_ylabel(style.literal(name, width=16))
    style.add_legend(column[0], entries, loc="lower right", bbox_to_anchor=(1, 1), ncols=2)
    figure.align_ylabels()
    return figure


def _strangest(found: Assessment, row: int, steps: slice) -> Interval:
    """The top interval among these `steps` of a series, or their first if none stands out."""
    scores = np.full_like(found.scores[[row]], np.nan)
    scores[:, steps] = found.scores[row, steps]
    events = top_intervals(scores, top=1, alarms=found.alarms[[row]])
    return events[0] if events else Interval(0, steps.start, steps.start + 1, steps.start, 0.0)
