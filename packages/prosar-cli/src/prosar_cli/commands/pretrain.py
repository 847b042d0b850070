"""`prosar pretrain`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from prosar_cli.options import Data, Device, Holdout, Reading, Target, Training, Univariate


def pretrain(
    data: Data,
    *,
    out: Annotated[
        Path | None, Option(metavar="RUN", help="The run folder; runs/NAME by default.")
    ] = None,
    training: Training,
    device: Device = "auto",
    univariate: Univariate = False,
    target: Target = None,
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
    from prosar_cli.files import check_folder
    from prosar_cli.problems import Problem
    from prosar_cli.recipes import DataSpec, Recipe
    from prosar_cli.runs import MODEL, Run, default_folder, is_run
    from prosar_cli.terminal import note, say

    if resume and overwrite:
        raise ValueError("--resume continues a run and --overwrite replaces it; give only one")
    spec = DataSpec.parse(data, reading.given(), univariate=univariate, target=target)
    folder = out or default_folder(data)
    check_folder(folder)
    earlier = Run.open(folder) if resume and is_run(folder) else None
    if earlier is not None:
        spec = spec.inheriting(earlier.data)
        if earlier.holdout != "backtest":  # which is the default wherever it applies
            holdout = holdout or earlier.holdout
    elif (folder / MODEL).exists() and not overwrite:
        raise FileExistsError(
            f"{folder} already holds a run; use --resume if it was interrupted, "
            "--overwrite to replace it, or another --out"
        )

    from prosar_cli.training import difference, plan_run, train
    from prosar_models import is_main_process

    recipe = replace(earlier.recipe if earlier else Recipe(), **training.given()).checked()
    problem = Problem(spec, holdout=holdout)
    run = plan_run(problem, recipe, folder)
    if earlier is not None:
        if reason := difference(earlier, run):
            raise ValueError(f"cannot resume: {folder} {reason}; use --overwrite or another --out")
        if earlier.finished and earlier.model_path.exists():
            say(f"{folder} is already finished")
            return
    note(run.notes)
    train(run, problem, device=device, resume=resume, overwrite=overwrite)
    if is_main_process():
        run.make_latest()
