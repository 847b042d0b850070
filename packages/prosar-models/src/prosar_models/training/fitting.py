"""Starting or resuming a run, and saving it as it goes."""

import hashlib
import time
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from prosar_models.io.checkpoint import StrPath, write_state
from prosar_models.io.inputs import Array
from prosar_models.io.scaling import Scaling
from prosar_models.training.distributed import is_main_process
from prosar_models.training.state import Progress, Record, State
from prosar_models.training.trainer import Trainer

Callback = Callable[[Progress], object]
_LENGTH = ("train.steps", "train.seconds")
_SECONDS_BETWEEN_SAVES = 3.0
_TRAINING_PER_SAVING = 30
_VALUES_HASHED_AT_ONCE = 1 << 22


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


def started(record: Record, array: Array) -> State:
    """Return the state of a new run on `array`."""
    scaling = Scaling.of(array)
    return State(replace(record, notes=scaling.notes(array)), scaling, {})


def continued(stored: State, wanted: Record) -> State:
    """Return `stored`, set to go on as `wanted` says; only the length of training may differ."""
    record = stored.record
    if record.resolved.fine_tuned:
        raise ValueError("cannot resume a fine-tuned model: resume the one that it was made from")
    if record.fingerprint != wanted.fingerprint:
        raise ValueError("cannot resume: the data differs from what the model was trained on")
    if all(record.parameters[key] == wanted.parameters[key] for key in ("preset", "settings")):
        # The run keeps the preset that it began with, whatever that has become.
        steps = {key: wanted.settings[key] for key in _LENGTH}
        wanted = replace(wanted, settings=record.settings | steps)
    before, now = (
        {
            **r.config.flat(),
            **{role: r.own_parts.get(role) for role in record.own_parts | wanted.own_parts},
            "seed": r.seed,
            "covariates": r.resolved.covariates,
        }
        for r in (record, wanted)
    )
    for key in now:
        if key not in _LENGTH and before[key] != now[key]:
            raise ValueError(f"cannot resume: {key} was {before[key]!r} and is now {now[key]!r}")
    record = replace(record, parameters=wanted.parameters, settings=wanted.settings)
    if record.steps < record.step:
        raise ValueError(f"cannot resume to step {record.steps}: {record.step} are done")
    return replace(stored, record=record)


def train(trainer: Trainer, callbacks: Iterable[Callback], checkpoint: StrPath | None) -> State:
    """Run `trainer` to its end. Only the main process reports and saves."""
    if not is_main_process():
        callbacks, checkpoint = (), None
    callbacks = list(callbacks)
    next_save = 0.0
    for progress in trainer.run():
        if (
            checkpoint is not None
            and not trainer.finished
            and (now := time.monotonic()) >= next_save
        ):
            write_state(trainer.state(), checkpoint)
            cost = time.monotonic() - now
            next_save = now + max(_SECONDS_BETWEEN_SAVES, _TRAINING_PER_SAVING * cost)
        for callback in callbacks:
            callback(progress)
    state = trainer.state()
    if checkpoint is not None:
        write_state(state, checkpoint)
    return state
