"""`prosar eval`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from prosar_cli.experiments.options import (
    DataOrSuite,
    JobOptions,
    Recordings,
    Selection,
    Split,
    Tune,
)
from prosar_cli.options import Reading, TrainingOptions

if TYPE_CHECKING:
    from prosar_cli.runs import Run
    from prosar_cli.runs.configuration import DataSpec


def evaluate(
    data: DataOrSuite,
    *,
    run: Annotated[
        Path | None, Option("--run", metavar="RUN", help="Score this run, and train nothing.")
    ] = None,
    model: Annotated[
        str | None,
        Option(
            metavar="FILE.py:FUNCTION",
            help="Score your own model: FUNCTION(channels) returns an unfitted encoder.",
        ),
    ] = None,
    selection: Selection,
    training: TrainingOptions,
    split: Split = "test",
    tune: Tune = 0,
    recordings: Recordings,
    options: JobOptions,
    reading: Reading,
) -> None:
    """Score forecasts or labels beside the controls and the paper.

    A matching run is reused; otherwise one is pretrained and kept. Repeating an interrupted
    command continues it.

    \b
    Example:
      prosar eval demo
      prosar eval uea --datasets Cricket,Libras --seeds 3 --json scores.json
      prosar eval nine --model mine.py:gru --jobs 2
      prosar eval wearable.csv --window 128 --group subject
    """
    from prosar_cli.experiments.suites import SUITES, select
    from prosar_cli.runs import Run

    datasets = select(data, selection, reading)
    named = None if run is None else Run.open(run)
    if named is not None:
        if len(datasets) > 1 or options.seeds > 1:
            raise ValueError("--run is one model: it goes with one dataset and one seed")
        if model or recordings != Recordings():
            raise ValueError("--model, --window and --group pretrain anew; leave out --run")
        datasets = [_as_in_run(datasets[0], selection, named)]

    from prosar_cli.experiments.own_model import OwnModel
    from prosar_cli.experiments.planning import Experiment, Variant
    from prosar_cli.experiments.records import rows_of
    from prosar_cli.experiments.tables import (
        caveats,
        comparison_tables,
        dataset_table,
        overlap_table,
    )
    from prosar_cli.experiments.tuning import runner_for
    from prosar_cli.experiments.verdict import verdict
    from prosar_cli.output.terminal import note, say, show

    own = None if model is None else OwnModel.read(model, training.preset)
    runner = runner_for(Experiment(training, options, split, recordings, named, own), tune=tune)
    runner.do(datasets, [Variant()])
    records = runner.records
    comparable = split == "test" and options.labels_per_class is None
    if data.lower() in SUITES:
        tables = comparison_tables(records, with_published=comparable)
    elif records:
        comparable = comparable and records[0].published
        tables = [dataset_table(rows_of(records), with_published=comparable)]
    else:
        tables = []
    for table in tables:
        show(replace(table, title=f"{table.title} ({runner.scope})"))
    note(caveats(records))
    if datasets[0].is_published and datasets[0].source == "demo" and runner.runs:
        show(overlap_table([found.model(training.device) for found in runner.runs], split))
    if data.lower() not in SUITES and split == "test" and records:
        for question, answer in verdict(rows_of(records), runner.entries[0].tested).items():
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
