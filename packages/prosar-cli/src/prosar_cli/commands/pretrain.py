"""`prosar pretrain`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from prosar_cli.options import (
    Data,
    Holdout,
    Reading,
    Target,
    TrainingOptions,
    Univariate,
    comma_list,
)


def pretrain(
    data: Data,
    *,
    out: Annotated[
        Path | None, Option(metavar="RUN", help="The run folder; runs/NAME by default.")
    ] = None,
    start: Annotated[
        Path | None,
        Option("--from", metavar="RUN", help="Start from this run's encoder, with its settings."),
    ] = None,
    training: TrainingOptions,
    univariate: Univariate = False,
    target: Target = None,
    known: Annotated[
        str | None, Option(metavar="C,D", help="Columns that forecasts are given in advance.")
    ] = None,
    holdout: Annotated[
        Holdout | None,
        Option(
            help="What to keep from pretraining: what eval tests on (the default for benchmarks), "
            "the last fifth, on which forecast backtests (the default for recordings), or nothing."
        ),
    ] = None,
    resume: Annotated[
        bool, Option("--resume", help="Continue an interrupted run, with the options it had.")
    ] = False,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace the run in the folder.")
    ] = False,
    reading: Reading,
) -> None:
    """Train an encoder and its prototypes, without labels.

    \b
    Example:
      prosar pretrain plant.csv
      prosar pretrain etth1 --preset paper --set loss.intra=0.5 --out runs/mine
    """
    from prosar_cli.output.terminal import note, say
    from prosar_cli.runs.configuration import DataSpec, TrainingConfig
    from prosar_cli.runs.folder import Run
    from prosar_cli.runs.naming import default_folder
    from prosar_cli.runs.prepared import Prepared
    from prosar_cli.runs.writing import earlier_run

    if resume and overwrite:
        raise ValueError("--resume continues a run and --overwrite replaces it; give only one")
    inputs = comma_list(known) if known else []
    spec = DataSpec.parse(data, reading.given(), univariate=univariate, target=target, known=inputs)
    folder = out or default_folder(data)
    folder = folder.resolve() if ".." in folder.parts else folder
    earlier = earlier_run(folder, may_replace=resume or overwrite)
    earlier = earlier if resume and earlier and earlier.is_pretrained else None
    if earlier is not None:
        spec = spec.inheriting(earlier.data_as_read())
        if earlier.holdout != "backtest":  # which is the default wherever it applies
            holdout = holdout or earlier.holdout

    from prosar_cli.runs.training import difference, new_run, train, with_weights
    from prosar_models import is_main_process

    config, source = earlier.training if earlier else TrainingConfig(), spec.load()
    parent = None if start is None else Run.open(start)
    if parent is not None:
        if parent.folder.resolve() == folder.resolve():
            raise ValueError(f"{folder} cannot start from itself; name a new folder with --out")
        parent = with_weights(parent, training)
        taken, origin = parent.training, str(parent.folder.resolve())
        config = config.varied(taken.settings | config.settings, preset=taken.preset, start=origin)
        ours, theirs = list(source.train.columns or ()), parent.columns or []
        if ours != theirs and sorted(ours) == sorted(theirs):
            spec = replace(spec, read_options={**spec.read_options, "columns": ",".join(theirs)})
            source = spec.load()
    config = config.varied(**training.given())
    prepared = Prepared(spec, source, holdout, config.settings)
    run = new_run(prepared, config, folder)
    same_data = parent is not None and parent.fingerprint == run.fingerprint
    if parent and same_data and run.holdout not in ("none", parent.holdout):
        raise ValueError(f"{start} may have seen the held-out data; add --holdout {parent.holdout}")
    if earlier is not None:
        clock = {"train.seconds": run.config["train.seconds"]}  # which alone may change
        if reason := difference(replace(earlier, config=earlier.config | clock), run):
            raise ValueError(f"cannot resume: {folder} {reason}; use --overwrite or another --out")
        done = earlier.finished and earlier.folder == folder and earlier.model_path.exists()
        if done and earlier.config.get("train.seconds") == clock["train.seconds"]:
            say(f"{folder} is already finished")
            return
        run = replace(run, config=earlier.config | clock)
    spec.tell(prepared.source.train)
    note(prepared.caveats)
    train(run, prepared, training, resume=resume, overwrite=overwrite)
    if is_main_process():
        run.make_latest()
