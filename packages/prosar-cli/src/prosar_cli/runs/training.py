"""Pretraining into a run folder, and finding a run that already holds the wanted model."""

from contextlib import nullcontext
from dataclasses import replace
from itertools import count
from pathlib import Path
from time import monotonic
from typing import Any

from prosar_cli.options import TrainingOptions
from prosar_cli.output.progress import training_progress
from prosar_cli.output.terminal import say
from prosar_cli.runs.configuration import TrainingConfig, code_hash
from prosar_cli.runs.folder import Run, known_runs
from prosar_cli.runs.naming import home_of
from prosar_cli.runs.prepared import Prepared
from prosar_cli.runs.writing import writing
from prosar_eval import BENCHMARKS, Dataset
from prosar_eval.data.files import atomic
from prosar_eval.protocols.identity import digest
from prosar_models import ProSAR, is_main_process, resolve_device


def new_run(prepared: Prepared, training: TrainingConfig, folder: Path) -> Run:
    """The record of a run that is yet to be trained."""
    names = prepared.pretraining.names
    return Run(
        folder=folder,
        name=prepared.source.name,
        data=prepared.data,
        training=training,
        config=training.config(),
        fingerprint=prepared.fingerprint,
        holdout=prepared.holdout,
        columns=None if names is None else list(names),
        frequency=prepared.source.train.frequency,
        notes=[*prepared.source.train.notes, *prepared.caveats],
        code=code_hash(),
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
    if run.training == wanted.training:  # the preset may have changed since, which is no reason
        return None
    had, asked = _settings(run), _settings(wanted)
    for key in asked:
        if had.get(key, asked[key]) != asked[key]:  # a setting may be newer than the run
            return f"was trained with {key} = {had[key]}, not {asked[key]}"
    return None


def _settings(run: Run) -> dict[str, Any]:
    return {**run.config, "seed": run.training.seed, "--from": run.training.start}


def new_model(prepared: Prepared, training: TrainingConfig, device: str) -> ProSAR:
    return ProSAR(
        steps=training.steps,
        random_state=training.seed,
        device=device,
        preset=training.preset,
        settings={**training.settings, "data.kind": prepared.kind},
        covariates=prepared.pretraining.covariates,
    )


def fit_model(model: ProSAR, prepared: Prepared, **options: Any) -> ProSAR:
    """Pretrain on what `prepared` lets pretraining see. `options` are those of `ProSAR.fit`."""
    inputs = prepared.pretraining
    # As a `Dataset`, its layout is known: a bare array with many channels would be refused.
    train = Dataset(inputs.train)
    return model.fit(train, validation=inputs.validation, names=inputs.names, **options)


def train(
    run: Run, prepared: Prepared, options: TrainingOptions, *, resume: bool, overwrite: bool = False
) -> Run:
    """Pretrain into the run's folder. Under torchrun, only the first process writes."""
    training = run.training
    model = new_model(prepared, training, options.device)
    resuming = resume and run.model_path.exists()
    if resuming and "data.kind" not in (ProSAR.load(run.model_path, device="cpu").settings or {}):
        model.set_params(settings=training.settings)  # format 1 left the kind to the model
    doing = "Resuming" if resuming else "Pretraining"
    parent = Run.open(training.start).model("cpu") if training.start and not resuming else None
    say(
        f"{doing} {run.folder} on {prepared.title}: "
        f"{training.describe()}, seed {training.seed}, device {resolve_device(options.device)}"
    )
    main, start = is_main_process(), monotonic()
    claim = writing(run, resume=resume, overwrite=overwrite) if main else nullcontext(None)
    with claim as checkpoint, training_progress(verbose=options.verbose) as show_progress:
        fit_model(
            model,
            prepared,
            callbacks=[show_progress],
            checkpoint=checkpoint,
            resume=resume,
            start=parent,
        )
    say(f"Finished {run.folder}: {model.steps_done_:,} steps in {monotonic() - start:.0f} s")
    return Run.open(run.folder) if main else run


def with_weights(run: Run, options: TrainingOptions | None = None) -> Run:
    """`run`, pretrained on its file first if no command has needed weights until now."""
    if run.is_pretrained:
        return run
    prepared = Prepared(run.data, run.source(), None, run.training.settings)
    wanted = new_run(prepared, run.training, run.folder)
    return train(wanted, prepared, options or TrainingOptions(), resume=False)


def find_run(prepared: Prepared, training: TrainingConfig) -> Run | None:
    """A known run of the present code with this data, configuration and split; if any, finished."""
    wanted = new_run(prepared, training, Path())
    runs = [run for run in known_runs() if run.code == wanted.code and not difference(run, wanted)]
    return max(runs, key=lambda run: run.finished and run.model_path.exists(), default=None)


def obtain(
    prepared: Prepared,
    training: TrainingConfig,
    options: TrainingOptions,
    *,
    short_name: bool = True,
    fresh: bool = False,
    weights: bytes | None = None,
) -> Run:
    """A finished run: one that exists or was interrupted unless `fresh`, or else a new one.

    With `short_name`, a new one may be the file's own run. `weights` is the content of a model's
    file that was trained elsewhere, which then takes the place of training.
    """
    run = None if fresh else find_run(prepared, training)
    if run and run.finished and run.model_path.exists():
        say(f"Reusing the run {run.folder}, which matches the data, settings and seed")
        return run
    folder = run.folder if run else _free_folder(prepared, training, short_name=short_name)
    wanted = new_run(prepared, training, folder)
    if weights is None:
        return train(wanted, prepared, options, resume=run is not None)
    with writing(wanted, resume=run is not None, overwrite=False) as path, atomic(path) as draft:
        draft.write_bytes(weights)
    return Run.open(folder)


def _free_folder(prepared: Prepared, training: TrainingConfig, *, short_name: bool) -> Path:
    """The file's own run while it has no weights, which are never replaced; else one beside it."""
    folder, home = home_of(prepared.data)
    vacant = home is None or (
        not home.is_pretrained and replace(home.data, known=prepared.data.known) == prepared.data
    )
    if short_name and vacant:
        return folder
    key = prepared.key, training.config(), training.seed
    beside = (folder.with_name(f"{folder.name}-{digest(key, i)[:8]}") for i in count())
    return next(path for path in beside if not path.exists())
