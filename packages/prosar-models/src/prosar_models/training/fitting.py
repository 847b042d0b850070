"""Starting or resuming a run, and saving it as it goes."""

import hashlib
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from prosar_models import distributed
from prosar_models.config import Config, ResolvedConfig, check_settings, resolve
from prosar_models.config.schema import Kind
from prosar_models.encoders.plain import needs_whole_series
from prosar_models.io.inputs import Array, check_channels, checked_lengths
from prosar_models.io.scaling import Scaling
from prosar_models.model import OwnParts
from prosar_models.state import Progress, TrainingState
from prosar_models.storage.checkpoint import StrPath, write_state
from prosar_models.training.trainer import Trainer

Callback = Callable[[Progress], object]
_DURATION_SETTINGS = ("train.steps", "train.seconds")
_FEWEST_TIME_STEPS = 2
_SECONDS_BETWEEN_SAVES = 3.0
_TRAINING_PER_SAVING = 30  # a large model is saved less often, so that saving takes about 3%
_VALUES_HASHED_AT_ONCE = 1 << 22


def new_state(
    parameters: Mapping[str, Any],
    arrays: list[Array],
    *,
    kind: Kind,
    names: Sequence[str] | None,
    own: OwnParts,
) -> TrainingState:
    """Check an estimator's `parameters` and data, and return the state before any training.

    `arrays` holds the training data, and then any validation data.
    """
    steps, given = parameters["steps"], parameters["settings"]
    duration = {} if steps is None else {"train.steps": steps}
    config = check_settings(parameters["preset"], {**(given or {}), **duration})
    settings = config.flat()
    seed = distributed.from_main(_seed(parameters["random_state"]))
    covariates = int(parameters["covariates"])
    resolved = _resolved(config, arrays, kind=kind, covariates=covariates, own=own)
    if names is not None and len(set(names[: resolved.channels])) != resolved.channels:
        raise ValueError(
            f"{resolved.channels} channels need as many different names, got {list(names)}"
        )
    scaling = Scaling.fit(arrays[0])
    return TrainingState(
        parameters={
            "steps": None if steps is None else config.train.steps,
            "random_state": None if parameters["random_state"] is None else seed,
            "preset": parameters["preset"],
            "settings": {key: settings[key] for key in given} if given is not None else None,
            "covariates": covariates,
        },
        settings=settings,
        resolved=resolved,
        seed=seed,
        names=None if names is None else tuple(map(str, names)),
        fingerprint=fingerprint(*arrays),
        own_parts=own.names(),
        scaling=scaling,
        notes=scaling.notes(arrays[0]),
    )


def _seed(random_state: object) -> int:
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31 - 1))
    if not isinstance(random_state, int | np.integer) or not 0 <= random_state < 2**63:
        raise ValueError(
            f"the seed must be a whole number from 0 to 2**63 - 1, got {random_state!r}"
        )
    return int(random_state)


def _resolved(
    config: Config, arrays: list[Array], *, kind: Kind, covariates: int, own: OwnParts
) -> ResolvedConfig:
    """Check the shapes of the data, and size the model for them."""
    inputs = arrays[0].shape[2]
    channels = inputs - covariates
    if covariates < 0 or channels < 1:
        raise ValueError(f"covariates={covariates} does not fit data of shape {arrays[0].shape}")
    check_channels(arrays[-1], channels, covariates)
    lengths = [checked_lengths(array) for array in arrays]
    shortest = min(int(length.max()) for length in lengths)
    if shortest < _FEWEST_TIME_STEPS:
        raise ValueError(
            f"training needs series of {_FEWEST_TIME_STEPS} steps or more, got {shortest}"
        )
    time = int(lengths[0].max())
    if kind == "collection" and needs_whole_series(own.encoder, (time, inputs)):
        config = replace(config, data=replace(config.data, window=config.data.window or time))
    return resolve(
        config,
        kind,
        series=int(np.count_nonzero(lengths[0])),
        time=time,
        channels=channels,
        covariates=covariates,
        own_encoder=own.encoder,
    )


def fingerprint(*arrays: Array) -> str:
    """Hash shapes and values, so that a run is never resumed on other data."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(str(array.shape).encode())
        for piece in np.nditer(
            array, ["external_loop", "buffered"], order="C", buffersize=_VALUES_HASHED_AT_ONCE
        ):
            digest.update(np.asarray(piece).tobytes())
    return digest.hexdigest()


def resumed_state(stored: TrainingState, wanted: TrainingState) -> TrainingState:
    """Return `stored`, set to go on as `wanted` says; only the length of training may differ."""
    if stored.resolved.fine_tuned:
        raise ValueError("cannot resume a fine-tuned model: resume the one that it was made from")
    if stored.fingerprint != wanted.fingerprint:
        raise ValueError("cannot resume: the data differs from what the model was trained on")
    if all(stored.parameters[key] == wanted.parameters[key] for key in ("preset", "settings")):
        # The run keeps the preset that it began with, whatever that has become.
        duration = {key: wanted.settings[key] for key in _DURATION_SETTINGS}
        wanted = replace(wanted, settings=stored.settings | duration)
    if wanted.parameters["random_state"] is None:
        wanted = replace(wanted, seed=stored.seed)
    before, now = _choices(stored), _choices(wanted)
    for key in before | now:
        if key not in _DURATION_SETTINGS and before.get(key) != now.get(key):
            raise ValueError(
                f"cannot resume: {key} was {before.get(key)!r} and is now {now.get(key)!r}"
            )
    state = replace(stored, parameters=wanted.parameters, settings=wanted.settings)
    if state.steps < state.step:
        raise ValueError(f"cannot resume to step {state.steps}: {state.step} are done")
    return state


def _choices(state: TrainingState) -> dict[str, Any]:
    """All that the user chose for a run."""
    others = {"seed": state.seed, "covariates": state.resolved.covariates}
    return state.config.flat() | state.own_parts | others


def train(
    trainer: Trainer, callbacks: Iterable[Callback], checkpoint: StrPath | None
) -> TrainingState:
    """Run `trainer` to its end. Only the main process reports and saves."""
    if not distributed.is_main_process():
        callbacks, checkpoint = (), None
    callbacks = list(callbacks)
    next_save = 0.0
    for progress in trainer.run():
        now = time.monotonic()
        if checkpoint is not None and not trainer.finished and now >= next_save:
            write_state(trainer.state(), checkpoint)
            cost = time.monotonic() - now
            next_save = now + max(_SECONDS_BETWEEN_SAVES, _TRAINING_PER_SAVING * cost)
        for callback in callbacks:
            callback(progress)
    state = trainer.state()
    if checkpoint is not None:
        write_state(state, checkpoint)
    return state
