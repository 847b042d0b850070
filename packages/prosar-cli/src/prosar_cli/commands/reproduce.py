"""`prosar reproduce`."""

from dataclasses import replace
from typing import Annotated

from typer import Option

from prosar_cli.experiments.options import JobOptions, Tune
from prosar_cli.options import TrainingOptions, comma_list

_TABLE_5 = ("GST", "No-xS-T", "No-xN-T", "StaticProto", "RandAug", "Jitter", "Cutout")


def reproduce(
    *,
    datasets: Annotated[
        str | None, Option(metavar="A,B", help="Only these; also uea, forecast or nine.")
    ] = None,
    tune: Tune = 16,
    training: TrainingOptions,
    options: JobOptions,
) -> None:
    """Make the paper's Tables 2, 3, 5 and 9 with its preset and protocol.

    All of it takes days on a CPU. Repeating an interrupted command continues it.

    \b
    Example:
      prosar reproduce --datasets ERing,Libras --tune 4
      prosar reproduce --set train.step_cap=none --jobs 4
    """
    from prosar_cli.experiments.planning import Experiment, Variant
    from prosar_cli.experiments.suites import members
    from prosar_cli.experiments.tables import caveats, comparison_tables, variant_tables
    from prosar_cli.experiments.tuning import runner_for
    from prosar_cli.output.terminal import note, show
    from prosar_cli.runs.configuration import DataSpec
    from prosar_eval import published
    from prosar_eval.protocols.results import BASELINES, PROBES, TRAINED
    from prosar_models import ABLATIONS

    names = dict.fromkeys(
        n for part in comma_list(datasets or "forecast,uea") for n in members(part)
    )
    streams = [name for name in names if published(name, "univariate", "mse")]
    collections = [name for name in names if published(name, None, "accuracy")]
    if not streams + collections:
        raise ValueError(f"the paper has no figures for {datasets}; use `prosar eval` on it")
    experiment = Experiment(
        replace(training, preset=training.preset or "paper"),
        replace(options, methods=options.methods or ",".join(PROBES + BASELINES)),
        "test",
    )
    runner = runner_for(experiment, tune=tune)
    ablations = [Variant(name, ABLATIONS[name], TRAINED) for name in _TABLE_5]
    runner.do([DataSpec(name) for name in collections + streams], [Variant()])
    runner.do([DataSpec(name, univariate=True) for name in streams], [Variant(), *ablations])
    full = [record for record in runner.records if record.variant is None]
    tables = comparison_tables(full, with_published=options.labels_per_class is None)
    for table in tables + variant_tables(runner.records):
        show(table)
    note([f"{runner.scope}.", *caveats(runner.records)])
    runner.conclude()
