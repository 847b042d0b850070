"""`prosar eval`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from prosar_cli.options import (
    DataOrSuite,
    Jobs,
    Reading,
    Selection,
    Split,
    TrainingOptions,
    Tune,
)

if TYPE_CHECKING:
    from prosar_cli.runs import Run
    from prosar_cli.runs.configuration import DataSpec


def evaluate(
    data: DataOrSuite,
    *,
    run: Annotated[
        Path | None, Option("--run", metavar="RUN", help="Score this run, and train nothing.")
    ] = None,
    selection: Selection,
    training: TrainingOptions,
    split: Split = "test",
    tune: Tune = 0,
    jobs: Jobs,
    reading: Reading,
) -> None:
    """Score forecasts or labels beside the controls and the paper.

    A matching run is reused; otherwise one is pretrained and kept. Repeating an interrupted
    command continues it.

    \b
    Example:
      prosar eval demo
      prosar eval uea --datasets Cricket,Libras --seeds 3 --json scores.json
    """
    from prosar_cli.experiments.suites import SUITES, select
    from prosar_cli.runs import Run

    datasets = select(data, selection, reading)
    named = None if run is None else Run.open(run)
    if named is not None:
        if len(datasets) > 1 or jobs.seeds > 1:
            raise ValueError("--run is one model: it goes with one dataset and one seed")
        datasets = [_as_in_run(datasets[0], selection, named)]

    from prosar_cli.experiments.jobs import Variant
    from prosar_cli.experiments.records import rows_of
    from prosar_cli.experiments.tables import (
        caveats,
        comparison_tables,
        dataset_table,
        overlap_table,
    )
    from prosar_cli.experiments.tuning import TuningRunner
    from prosar_cli.experiments.verdict import verdict
    from prosar_cli.output.terminal import note, say, show

    runner = TuningRunner(training, jobs, split, named, count=tune)
    runner.do(datasets, [Variant()])
    records = runner.records
    comparable = split == "test" and jobs.labels_per_class is None and not jobs.horizon
    if data.lower() in SUITES:
        tables = comparison_tables(records, with_published=comparable)
    elif records:
        comparable = comparable and datasets[0].is_published
        tables = [dataset_table(rows_of(records), with_published=comparable)]
    else:
        tables = []
    for table in tables:
        show(replace(table, title=f"{table.title} ({runner.scope})"))
    note(caveats(records))
    if datasets[0].is_published and datasets[0].source == "demo" and runner.runs:
        show(overlap_table([found.model(training.device) for found in runner.runs], split))
    if data.lower() not in SUITES and split == "test" and records:
        for question, answer in verdict(rows_of(records), runner.tested).items():
            say(f"{question} {answer}")
    runner.conclude()


def _as_in_run(data: DataSpec, selection: Selection, run: Run) -> DataSpec:
    """Options that were left out are the run's."""
    inherited = data.inheriting(run.data)
    return (
        replace(inherited, univariate=False, target=None)
        if selection.univariate is False
        else inherited
    )
