"""`prosar anomalies`."""

import warnings
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from prosar_cli.options import Task, Top

if TYPE_CHECKING:
    import pandas as pd

    from prosar_cli.commands.workspace import Workspace
    from prosar_cli.output.terminal import Table
    from prosar_eval import AnomalyDetector, Assessment, Dataset

_ROWS_SHOWN = 10


def anomalies(
    *,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write each step's score: .csv or .parquet.")
    ] = None,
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
    events: Annotated[
        Path | None, Option(metavar="FILE", help="Also write every alarmed event here.")
    ] = None,
    update: Annotated[
        bool, Option("--update", help="Go on from the last such call, and score new rows only.")
    ] = False,
    accept: Annotated[
        bool, Option("--accept", help="Take FILE as normal too, from now on.")
    ] = False,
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
    from prosar_cli.runs.assessments import to_frames
    from prosar_eval.tasks.anomalies.threshold import FALSE_ALARMS, ScoreTail

    ScoreTail.check(rate := FALSE_ALARMS if false_alarms is None else false_alarms)
    workspace = Workspace(task, [normal], pretrained=False, run_of=normal)
    if (changes := update or accept) and workspace.named is None:
        raise ValueError("--update and --accept change the detector of a run: give RUN and FILE")
    for path in filter(None, (out, intervals, events)):
        workspace.check_output(path)
    dataset = replace(workspace.read(), id_columns=None)  # tables name a series in one column

    detector = _detector(workspace, normal, refit=refit, changes=changes)
    detector.false_alarms = rate
    if accept:
        detector.accept(dataset)
    found = _updated(detector, dataset) if update else _assessed(detector, dataset)

    listed = found.events(top=top).astype({"alarm": int})
    if out is not None:
        inside, names = each_step(found.data)
        write_table(out, names.assign(score=found.scores[inside], alarm=found.alarms[inside] * 1))
    if intervals is not None:
        write_table(intervals, listed)
    if events is not None:
        write_table(events, found.events().astype({"alarm": int}))
    if changes:  # only now, so that rows whose scores could not be written are scored again
        workspace.keep_task("detector", detector)
    summary = _summary(found, listed, rate, accepted=accept)
    workspace.conclude("anomalies", summary, frames=to_frames(found, dataset), top=top)


def _detector(
    workspace: Workspace, normal: str | None, *, refit: bool, changes: bool
) -> AnomalyDetector:
    from prosar_cli.runs.configuration import content_key
    from prosar_cli.runs.tasks import Origin, kept_path
    from prosar_eval import AnomalyDetector

    @cache
    def usual() -> Dataset:
        if normal:
            return workspace.read(normal, split="train")
        return workspace.training_data("--normal")

    def suits(_: AnomalyDetector, origin: Origin | None) -> bool:
        return normal is None or (origin is not None and origin.content == content_key(usual()))

    if changes and not refit and (kept := kept_path(workspace.run, "detector")):
        detector = AnomalyDetector.load(kept, workspace.model)
        if not suits(detector, origin := Origin.read(workspace.run, kept)):
            raise ValueError(f"the run's detector was not fitted on {normal}: add --refit")
        workspace.tell_origin("detector", origin)
        return detector
    return workspace.fitted(
        "detector",
        AnomalyDetector(workspace.model).fit,
        AnomalyDetector.load,
        options=None,  # the rate only sets the threshold, so any fit serves it
        suits=suits,
        data=usual,
        file=normal or workspace.run.data.source,
        refit=refit,
    ).task


def _assessed(detector: AnomalyDetector, dataset: Dataset) -> Assessment:
    from prosar_cli.output.terminal import note

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        found = detector.assess(dataset)
    note(str(warning.message) for warning in caught)
    return found


def _updated(detector: AnomalyDetector, dataset: Dataset) -> Assessment:
    from prosar_cli.output.terminal import note

    found = detector.update(dataset)
    if dataset.times is None:
        note(["the file has no times, so all its rows count as new"])
    elif known := dataset.lengths.sum() - found.data.lengths.sum():
        note([f"{known:,} rows are no later than those of the last update, and are left out"])
    return found


def _summary(found: Assessment, listed: pd.DataFrame, rate: float, *, accepted: bool) -> Table:
    from prosar_cli.output.terminal import Table

    steps, raised = found.data.lengths.sum(), found.alarms.sum()
    notes = [
        f"{raised:,} of {steps:,} steps ({raised / max(steps, 1):.1%}) raise an alarm; "
        f"normal data would give up to about {100 * rate:g}%.",
        f"The threshold is a score of {found.threshold:.3g}.",
        *(["These rows count as normal from now on."] if accepted else []),
        *_against_labels(found),
    ]
    shown = listed.groupby("kind").head(_ROWS_SHOWN).drop(columns="peak")
    shown["score"] = shown.score.map("{:.3g}".format).where(
        shown.pop("kind") != "missing", "missing"
    )
    shown["alarm"] = shown.alarm.map(["no", "yes"].__getitem__)
    rows = shown.astype(str).to_numpy().tolist()
    return Table("The most unusual intervals", list(shown.columns), rows, notes)


def _against_labels(found: Assessment) -> list[str]:
    from prosar_eval import anomaly_metrics

    if found.data.step_labels is None:
        return []
    try:
        measures = anomaly_metrics(found.scores, found.data.step_labels)
    except ValueError as error:
        return [f"The scores cannot be checked against the file's labels: {error}."]
    figures = ", ".join(f"{name} {value:.3f}" for name, value in measures.items())
    return [f"Against the file's own labels: {figures}"]
