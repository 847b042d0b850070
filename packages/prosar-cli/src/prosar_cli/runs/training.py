"""Pretraining into a run folder, and finding a run that already holds the wanted model."""

from pathlib import Path

from sklearn.base import clone

from prosar_cli.output.files import check_folder
from prosar_cli.output.progress import health, training_progress
from prosar_cli.output.terminal import say
from prosar_cli.runs.configuration import TrainingConfig, digest
from prosar_cli.runs.folder import Run, default_folder, known_runs
from prosar_cli.runs.prepared import PreparedDataset
from prosar_eval import BENCHMARKS
from prosar_models import ProSAR, is_main_process, resolve_device


def new_run(prepared: PreparedDataset, training: TrainingConfig, folder: Path) -> Run:
    """The record of a run that is yet to be trained."""
    names = prepared.inputs.names
    return Run(
        folder,
        name=prepared.source.name,
        data=prepared.data,
        training=training,
        config=training.config(),
        fingerprint=prepared.fingerprint,
        holdout=prepared.holdout,
        columns=None if names is None else list(names),
        frequency=prepared.source.train.frequency,
        notes=[*prepared.source.train.notes, *prepared.caveats],
    )


def difference(run: Run, wanted: Run) -> str | None:
    """Why `run` does not hold the model that `wanted` would, or None if it does."""
    if run.fingerprint != wanted.fingerprint:
        return f"was trained on other data ({run.data.source}, as it was then read)"
    if run.holdout != wanted.holdout:
        leak = "saw the test data in pretraining" if wanted.holdout == "test" else None
        return leak or f"was trained with --holdout {run.holdout}"
    if run.columns != wanted.columns:
        return "was trained on other columns (see --univariate and --target)"
    if (run.data.source in BENCHMARKS) != (wanted.data.source in BENCHMARKS):
        return f"was trained on {run.data.source}, which is split differently"
    had, asked = ({**r.config, "seed": r.training.seed} for r in (run, wanted))
    for key in asked:
        if had.get(key) != asked[key]:
            return f"was trained with {key} = {had.get(key)}, not {asked[key]}"
    return None


def train(
    run: Run, prepared: PreparedDataset, *, device: str, resume: bool, overwrite: bool = False
) -> Run:
    """Pretrain into the run's folder. Under torchrun, only the first process writes."""
    training, inputs = run.training, prepared.inputs
    model = ProSAR(
        steps=training.steps,
        random_state=training.seed,
        device=device,
        preset=training.preset,
        settings={**inputs.settings, **training.settings},
        covariates=inputs.covariates,
    )
    doing = "Resuming" if resume and run.model_path.exists() else "Pretraining"
    say(
        f"{doing} {run.folder} on {prepared.title}: "
        f"{training.describe()}, seed {training.seed}, device {resolve_device(device)}"
    )
    if overwrite:  # data that cannot be trained on must not cost the user the earlier run
        clone(model).set_params(steps=0).fit(inputs.train, names=inputs.names)
    writes = is_main_process()
    if writes:
        check_folder(run.folder)
        run.start(resume=resume)
    try:
        with training_progress() as show_progress:
            model.fit(
                inputs.train,
                validation=inputs.validation,
                names=inputs.names,
                callbacks=[show_progress],
                checkpoint=run.model_path,
                resume=resume,
            )
    except Exception:
        if writes:
            run.abandon()
        raise
    if not writes:
        return run
    last = [health(progress) for progress in model.history_[-1:]]
    say("; ".join([f"Finished {run.folder} after {model.steps_done_} steps", *last]))
    return run.finish()


def find_run(
    prepared: PreparedDataset, training: TrainingConfig, *, finished: bool = True
) -> Run | None:
    """A known run with this data, configuration and split."""
    wanted = new_run(prepared, training, Path())
    for run in known_runs():
        if (run.finished and run.model_path.exists()) == finished and not difference(run, wanted):
            return run
    return None


def obtain(
    prepared: PreparedDataset, training: TrainingConfig, *, device: str, short_name: bool
) -> Run:
    """A finished run of `training`: one that exists, one that was interrupted, or a new one."""
    if run := find_run(prepared, training):
        say(f"Reusing the run {run.folder}, which matches the data, settings and seed")
        return run
    if run := find_run(prepared, training, finished=False):
        return train(new_run(prepared, training, run.folder), prepared, device=device, resume=True)
    source, key = prepared.data.source, digest(prepared.key, training.config(), training.seed)
    folder = default_folder(source.lower() if source in BENCHMARKS else source)
    if not short_name or folder.exists():
        folder = folder.with_name(f"{folder.name}-{key[:8]}")
    run = new_run(prepared, training, folder)
    if run.model_path.exists():
        raise FileExistsError(f"{folder} holds another or a damaged run; move or delete it")
    return train(run, prepared, device=device, resume=False)
