"""`prosar anomalies`."""

import warnings
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from prosar_cli.options import Output, Task, Top

if TYPE_CHECKING:
    import pandas as pd

    from prosar_eval import Assessment, Dataset

_ROWS_SHOWN, _CHANNELS_NAMED = 10, 5


def anomalies(
    *,
    out: Output,
    normal: Annotated[
        str | None, Option(metavar="FILE", help="What is usual; by default the run's own data.")
    ] = None,
    false_alarms: Annotated[
        float | None,
        Option(metavar="SHARE", help="The share of normal steps with an alarm; by default 0.01."),
    ] = None,
    top: Top = 5,
    intervals: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the top intervals here.")
    ] = None,
    refit: Annotated[
        bool, Option("--refit", help="Fit again, and replace the detector that the run keeps.")
    ] = False,
    task: Task,
) -> None:
    """Score each time step, raise alarms, and list the top intervals with their channels.

    \b
    Example:
      prosar anomalies runs/plant today.csv --out scores.csv --intervals top.csv
    """
    from prosar_cli.commands.workspace import Workspace
    from prosar_cli.output.frames import each_step, write_table
    from prosar_cli.output.terminal import Table, note
    from prosar_cli.runs.configuration import content_key
    from prosar_cli.runs.tasks import Origin
    from prosar_eval import AnomalyDetector
    from prosar_eval.tasks.anomalies.threshold import FALSE_ALARMS, ScoreTail

    ScoreTail.check(rate := FALSE_ALARMS if false_alarms is None else false_alarms)
    workspace = Workspace(task, [normal], pretrained=False, run_of=normal)
    workspace.check_output(out)
    if intervals is not None:
        workspace.check_output(intervals)
    dataset = workspace.read()

    @cache
    def usual() -> Dataset:
        if normal:
            return workspace.read(normal, split="train")
        return workspace.training_data("--normal")

    def suits(_: AnomalyDetector, origin: Origin | None) -> bool:
        return normal is None or (origin is not None and origin.content == content_key(usual()))

    detector = workspace.fitted(
        "detector",
        AnomalyDetector(workspace.model).fit,
        AnomalyDetector.load,
        options=None,  # the rate only sets the threshold, so any fit serves it
        suits=suits,
        data=usual,
        file=normal or workspace.run.data.source,
        refit=refit,
    ).task
    detector.false_alarms = rate
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        found = detector.assess(dataset)
    note(str(warning.message) for warning in caught)
    inside, names = each_step(dataset)
    write_table(out, names.assign(score=found.scores[inside], alarm=found.alarms[inside] * 1))
    table = _intervals(dataset, found, top)
    if intervals is not None:
        write_table(intervals, table)
    notes = [
        f"{found.alarms.sum():,} of {inside.sum():,} steps ({found.alarms[inside].mean():.1%}) "
        f"raise an alarm; normal data would give up to about {100 * rate:g}%.",
        f"The threshold is a score of {found.threshold:.3g}.",
        *_against_labels(dataset, found),
    ]
    shown = table.head(_ROWS_SHOWN).drop(columns="peak")
    shown["score"] = shown.score.map("{:.3g}".format)
    shown["alarm"] = shown.alarm.map(["no", "yes"].__getitem__)
    rows = shown.astype(str).to_numpy().tolist()
    summary = Table("The most unusual intervals", list(shown.columns), rows, notes)
    workspace.conclude("anomalies", summary)


def _intervals(dataset: Dataset, found: Assessment, top: int) -> pd.DataFrame:
    import numpy as np
    import pandas as pd

    from prosar_cli.output.frames import spans, step_times

    events = found.intervals(top=top)
    places = np.array([(e.series, e.start, e.stop, e.peak) for e in events], int).reshape(-1, 4)
    series, start, stop, peak = places.T
    names = dataset.columns or [str(channel) for channel in range(dataset.values.shape[2])]
    return pd.DataFrame(spans(dataset, series, start, stop)).assign(
        peak=step_times(dataset, series, peak),
        score=found.scores[series, peak],
        alarm=[int(found.alarms[e.series, e.start : e.stop].any()) for e in events],
        channels=[", ".join(names[c] for c in found.channels(e)[:_CHANNELS_NAMED]) for e in events],
    )


def _against_labels(dataset: Dataset, found: Assessment) -> list[str]:
    from prosar_eval import anomaly_metrics

    if dataset.step_labels is None:
        return []
    try:
        measures = anomaly_metrics(found.scores, dataset.step_labels)
    except ValueError as error:
        return [f"The scores cannot be checked against the file's labels: {error}."]
    figures = ", ".join(f"{name} {value:.3f}" for name, value in measures.items())
    return [f"Against the file's own labels: {figures}"]
