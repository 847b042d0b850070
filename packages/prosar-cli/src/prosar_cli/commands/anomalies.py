"""`prosar anomalies`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from prosar_cli.commands.options import Output, Task, Top


def anomalies(
    *,
    out: Output,
    normal: Annotated[
        str | None, Option(metavar="FILE", help="What is usual; by default the run's own data.")
    ] = None,
    top: Top = 5,
    intervals: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the top intervals here.")
    ] = None,
    task: Task,
) -> None:
    """Score how unusual each time step is, and list the top intervals.

    \b
    Example:
      prosar anomalies runs/plant today.csv --out scores.csv --intervals top.csv
    """
    from dataclasses import fields

    import pandas as pd

    from prosar_cli.commands.workspace import Workspace
    from prosar_cli.output.frames import each_step, preview, spans, step_times, write_table
    from prosar_cli.output.terminal import note, say
    from prosar_eval import AnomalyDetector, Interval, anomaly_metrics, top_intervals

    workspace = Workspace(task, [normal], pretrain_on=normal)
    workspace.check_output(out)
    if intervals is not None:
        workspace.check_output(intervals)
    dataset = workspace.read()
    usual = workspace.read(normal, split="train") if normal else workspace.training_data("--normal")
    scores = AnomalyDetector(workspace.model).fit(usual).score(dataset)
    inside, names = each_step(dataset)
    write_table(out, names.assign(score=scores[inside]))

    peaks = pd.DataFrame(top_intervals(scores, top=top), columns=[f.name for f in fields(Interval)])
    series, start, stop, peak = peaks[["series", "start", "stop", "peak"]].to_numpy(dtype=int).T
    table = pd.DataFrame(spans(dataset, series, start, stop))
    table = table.assign(peak=step_times(dataset, series, peak), score=peaks.score.astype(float))
    if intervals is not None:
        write_table(intervals, table)
    preview("The most unusual intervals", table)
    if dataset.step_labels is not None:
        try:
            measures = anomaly_metrics(scores, dataset.step_labels)
        except ValueError as error:
            note([f"the scores cannot be checked against the file's labels: {error}"])
        else:
            figures = ", ".join(f"{name} {value:.3f}" for name, value in measures.items())
            say(f"Against the file's own labels: {figures}")
