"""`prosar pretrain`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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

if TYPE_CHECKING:
    from prosar_cli.runs import Run

_SECONDS = "train.seconds"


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
            "the last fifth, to backtest on, or nothing (the default for your own data)."
        ),
    ] = None,
    resume: Annotated[
        bool, Option("--resume", help="Continue an interrupted run, with the options it had.")
    ] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the folder's weights.")] = False,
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
    from prosar_cli.runs.naming import default_folder
    from prosar_cli.runs.writing import earlier_run

    if resume and overwrite:
        raise ValueError("--resume continues a run and --overwrite replaces it; give only one")
    inputs = comma_list(known) if known else []
    spec = DataSpec.parse(data, reading.given(), univariate=univariate, target=target, known=inputs)
    folder = out or default_folder(data)
    folder = folder.resolve() if ".." in folder.parts else folder
    earlier = earlier_run(folder, may_replace=resume or overwrite)
    resumed = earlier if resume and earlier and earlier.is_pretrained else None
    if resumed is not None:
        spec = spec.inheriting(resumed.data_as_read())
        holdout = holdout or resumed.holdout

    # These load torch, which a refusal above need not wait for.
    from prosar_cli.runs.prepared import Prepared
    from prosar_cli.runs.training import new_run, train
    from prosar_models import is_main_process

    config = resumed.training if resumed else TrainingConfig()
    source = spec.load()
    parent = None if start is None else _parent(start, folder, training)
    if parent is not None:
        config = config.varied(
            parent.training.settings | config.settings,
            preset=parent.training.preset,
            start=str(parent.folder.resolve()),
        )
        ours, theirs = list(source.train.columns or ()), parent.columns or []
        if ours != theirs and sorted(ours) == sorted(theirs):  # the encoder needs them in its order
            spec = replace(spec, read_options={**spec.read_options, "columns": ",".join(theirs)})
            source = spec.load()
    config = config.varied(**training.given())
    prepared = Prepared(spec, source, holdout, config.settings)
    run = new_run(prepared, config, folder)
    if parent is not None:
        _refuse_leak(parent, run)
    if resumed is not None:
        run = _continuing(resumed, run)
        is_whole = resumed.finished and resumed.folder == folder and resumed.model_path.exists()
        if is_whole and resumed.config.get(_SECONDS) == run.config[_SECONDS]:
            say(f"{folder} is already finished")
            return
    spec.tell(prepared.source.train)
    note(prepared.caveats)
    train(run, prepared, training, resume=resume, overwrite=overwrite)
    if is_main_process():
        run.make_latest()


def _parent(start: Path, folder: Path, training: TrainingOptions) -> Run:
    """The run that `--from` names."""
    from prosar_cli.runs import Run
    from prosar_cli.runs.training import with_weights

    parent = Run.open(start)
    if parent.folder.resolve() == folder.resolve():
        raise ValueError(f"{folder} cannot start from itself; name a new folder with --out")
    return with_weights(parent, training)


def _refuse_leak(parent: Run, run: Run) -> None:
    if parent.fingerprint == run.fingerprint and run.holdout not in ("none", parent.holdout):
        raise ValueError(
            f"{parent.folder} may have seen the held-out data; add --holdout {parent.holdout}"
        )


def _continuing(resumed: Run, wanted: Run) -> Run:
    """`wanted` with the settings that `resumed` began with. Only the time limit may change."""
    from prosar_cli.runs.training import difference

    config = resumed.config | {_SECONDS: wanted.config[_SECONDS]}
    if reason := difference(replace(resumed, config=config), wanted):
        raise ValueError(
            f"cannot resume: {wanted.folder} {reason}; use --overwrite or another --out"
        )
    return replace(wanted, config=config)
