"""A model on disk: one safetensors file with its record as JSON in the header."""

import hashlib
import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from pydantic import TypeAdapter
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from prosar_eval.data.files import atomic
from prosar_models.config import ResolvedConfig
from prosar_models.io.scaling import Scaling
from prosar_models.state import Progress, Tensors, TrainingState
from prosar_models.storage.migrations import MIGRATIONS

FORMAT_VERSION = len(MIGRATIONS) + 1
FILE_NAME = "model.safetensors"
StrPath = str | os.PathLike[str]
_RESOLVED = TypeAdapter(ResolvedConfig)


def checkpoint_file(path: StrPath) -> Path:
    """Return `path`, or the model's file in it if it is a folder."""
    return Path(path) / FILE_NAME if Path(path).is_dir() else Path(path)


def write_state(state: TrainingState, path: StrPath) -> None:
    """Replace the file in one step, so that a crash or a full disk leaves the last good one."""
    file = checkpoint_file(path)
    scaling = {name: torch.tensor(value) for name, value in vars(state.scaling).items()}
    tensors = {
        f"{group}/{name}": value.clone(memory_format=torch.contiguous_format)
        for group, values in {**state.tensors, "scaling": scaling}.items()
        for name, value in values.items()
    }
    record = json.dumps(_record(state), separators=(",", ":"))
    header = {
        "prosar_format": str(FORMAT_VERSION),
        "record": record,
        "sha256": _digest(record, tensors),
    }
    with atomic(file) as draft:
        draft.write_bytes(save(tensors, header))


def read_state(path: StrPath) -> TrainingState:
    """Read a checkpoint, refusing one that is damaged, foreign or of a later format."""
    file = checkpoint_file(path)
    if not file.is_file():
        raise FileNotFoundError(f"there is no model at {file}")
    try:
        with safe_open(file, framework="pt") as stored:
            header = stored.metadata() or {}
            tensors = {name: stored.get_tensor(name).clone() for name in stored.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise ValueError(f"{file} is damaged or is not a ProSAR model ({error})") from None
    if "prosar_format" not in header:
        raise ValueError(f"{file} is not a ProSAR model")
    if header["prosar_format"] not in map(str, range(1, FORMAT_VERSION + 1)):
        raise ValueError(
            f"{file} has format {header['prosar_format']!r}, and this version reads up to "
            f"{FORMAT_VERSION}: upgrade ProSAR"
        )
    if header.get("sha256") != _digest(header.get("record", ""), tensors):
        raise ValueError(f"{file} is damaged: its content does not match its checksum")
    groups: dict[str, Tensors] = {}
    for key, value in tensors.items():
        group, name = key.split("/", 1)
        groups.setdefault(group, {})[name] = value
    record = json.loads(header["record"])
    for migrate in MIGRATIONS[int(header["prosar_format"]) - 1 :]:
        migrate(record, groups)
    return _state(record, groups)


def _record(state: TrainingState) -> dict[str, Any]:
    """All but the tensors, under the keys that docs/checkpoints.md lists."""
    return {
        "parameters": state.parameters,
        "settings": state.settings,
        "resolved": asdict(state.resolved),
        "seed": state.seed,
        "names": state.names,
        "fingerprint": state.fingerprint,
        "own_parts": state.own_parts,
        "notes": state.notes,
        "step": state.step,
        "finished": state.finished,
        "history": [asdict(report) for report in state.history],
    }


def _state(record: dict[str, Any], groups: dict[str, Tensors]) -> TrainingState:
    scaling = Scaling(**{name: value.numpy() for name, value in groups.pop("scaling").items()})
    return TrainingState(
        parameters=record["parameters"],
        settings=record["settings"],
        resolved=_RESOLVED.validate_python(record["resolved"]),
        seed=record["seed"],
        names=None if record["names"] is None else tuple(record["names"]),
        fingerprint=record["fingerprint"],
        own_parts=record["own_parts"],
        scaling=scaling,
        notes=tuple(record["notes"]),
        step=record["step"],
        finished=record["finished"],
        history=tuple(Progress(**report) for report in record["history"]),
        tensors=groups,
    )


def _digest(record: str, tensors: Tensors) -> str:
    digest = hashlib.sha256(record.encode())
    for name in sorted(tensors):
        value = tensors[name]
        digest.update(f"{name} {value.dtype} {list(value.shape)}".encode())
        digest.update(value.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
