"""`prosar sweep`."""

from dataclasses import replace
from typing import Annotated

from typer import Option

from prosar_cli.experiments.options import JobOptions, Recordings
from prosar_cli.options import (
    Data,
    Reading,
    Target,
    TrainingOptions,
    Univariate,
    assignment,
    comma_list,
)

_LOSS_WEIGHTS = ("loss.intra=0.1,0.25,0.5,0.75,1.0", "loss.inter=0.1,0.25,0.5,0.75,1.0")


def sweep(
    data: Data,
    *,
    vary: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=A,B,C",
            help="A setting and its values; repeat it for more. By default the two loss weights.",
        ),
    ] = None,
    grid: Annotated[
        bool, Option("--grid", help="Try every combination, not one setting at a time.")
    ] = False,
    univariate: Univariate = False,
    target: Target = None,
    training: TrainingOptions,
    recordings: Recordings,
    options: JobOptions,
    reading: Reading,
) -> None:
    """Vary settings, and pick the best by validation.

    The test data is never scored. The first of --methods picks; by default that is prosar.

    \b
    Example:
      prosar sweep etth1 --univariate
      prosar sweep Libras --vary loss.intra=0.1,1 --vary loss.inter=0.1,1 --grid
    """
    varied: dict[str, list[str]] = {}
    for text in vary or _LOSS_WEIGHTS:
        key, values = assignment(text, "--vary KEY=A,B,C")
        varied[key] = list(dict.fromkeys(varied.get(key, []) + comma_list(values)))

    from prosar_cli.experiments.planning import Experiment, Variant
    from prosar_cli.experiments.runner import Runner
    from prosar_cli.experiments.sweeps import SWEEPS, Sweep
    from prosar_cli.experiments.tables import caveats, variant_tables
    from prosar_cli.output.terminal import note, say, show
    from prosar_cli.runs.configuration import DataSpec
    from prosar_eval.protocols.results import TRAINED
    from prosar_eval.protocols.tuning import sweep_points

    methods = comma_list(options.methods or TRAINED[0])
    if not set(methods) <= set(TRAINED):
        raise ValueError(f"a sweep's --methods are {' and '.join(TRAINED)}")
    spec = DataSpec.parse(data, reading.given(), univariate=univariate, target=target)
    variants = [Variant.at(point, tuple(methods)) for point in sweep_points(varied, grid=grid)]
    runner = Runner(Experiment(training, options, "validation", recordings))
    runner.do([spec], variants)
    for table in variant_tables(runner.records):
        show(replace(table, title=f"{table.title} ({runner.scope})"))
    note(caveats(runner.records))

    if runner.records and options.shard is None:
        result = Sweep.from_records(runner.records, variants, methods[0], varied)
        path = SWEEPS / f"{'-'.join(filter(None, [result.dataset, result.setting]))}.json"
        result.write(path)
        say(result.conclusion)
        say(f"Wrote {path}; draw it with `prosar viz sensitivity`")
    runner.conclude()
