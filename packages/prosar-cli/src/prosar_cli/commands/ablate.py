"""`prosar ablate`."""

from typing import Annotated

from typer import Option

from prosar_cli.experiments.options import DataOrSuite, JobOptions, Recordings, Selection, Split
from prosar_cli.options import Reading, TrainingOptions, comma_list


def ablate(
    data: DataOrSuite,
    *,
    variants: Annotated[
        str | None, Option(metavar="A,B", help="Only these beside Full, such as GST,Jitter.")
    ] = None,
    selection: Selection,
    training: TrainingOptions,
    split: Split = "test",
    recordings: Recordings,
    options: JobOptions,
    reading: Reading,
) -> None:
    """Score the method with each of its parts removed or replaced.

    \b
    Example:
      prosar ablate etth1 --univariate --seeds 3
      prosar ablate uea --datasets nine --jobs 2
    """
    from prosar_cli.experiments.suites import select

    datasets = select(data, selection, reading)

    from prosar_cli.experiments.planning import Experiment, Variant
    from prosar_cli.experiments.records import FULL
    from prosar_cli.experiments.runner import Runner
    from prosar_cli.experiments.tables import caveats, variant_tables
    from prosar_cli.output.terminal import note, show
    from prosar_eval.protocols.results import TRAINED, UNTRAINED
    from prosar_models import ABLATIONS

    names = {name.lower(): name for name in ABLATIONS}
    # The paper's come first. The later ones remove parts that only collections have.
    usual = list(names)[: list(names).index("no-patterns")]
    chosen = usual if variants is None else comma_list(variants.lower())
    if unknown := [name for name in chosen if name not in names]:
        raise ValueError(f"no variant is named {unknown[0]!r}; choose from {', '.join(ABLATIONS)}")
    others = [names[name] for name in chosen if names[name] != FULL]
    if not others:
        raise ValueError(f"{FULL} is always scored; name a variant to set beside it")
    runner = Runner(Experiment(training, options, split, recordings))
    full = Variant(methods=TRAINED + UNTRAINED)
    runner.do(datasets, [full, *(Variant(name, ABLATIONS[name], TRAINED) for name in others)])
    for table in variant_tables(runner.records):
        show(table)
    note([f"{runner.scope}.", *caveats(runner.records)])
    runner.conclude()
