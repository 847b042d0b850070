"""A fitted detector as one NumPy archive that holds no code."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Any, get_origin, get_type_hints
from zipfile import BadZipFile

import numpy as np

from prosar_eval.files import atomic
from prosar_eval.tasks.anomalies.evidence import Evidence
from prosar_eval.tasks.anomalies.matching import EmbeddingMatcher, Matcher
from prosar_eval.tasks.anomalies.normal import SeenRows, Units
from prosar_eval.tasks.anomalies.threshold import ScoreTail
from prosar_eval.tasks.arrays import Array
from prosar_eval.tasks.encoders import Encoder

FORMAT = 1
_TOLERANCE = 0.02


@dataclass(frozen=True)
class Fitted:
    """All that a detector learns."""

    units: Units
    evidence: Evidence
    tail: ScoreTail
    seen: SeenRows
    period: Array


def save(
    path: Path, fitted: Fitted, model: Encoder, false_alarms: float, columns: tuple[str, ...] | None
) -> None:
    header = {"format": FORMAT, "false_alarms": float(false_alarms), "columns": columns}
    arrays = dict(_arrays(fitted, "detector"), witness=_witness(model, fitted.units))
    with atomic(path) as draft, draft.open("wb") as stream:
        np.savez(stream, allow_pickle=False, header=json.dumps(header), **arrays)


def load(path: Path, model: Encoder) -> tuple[Fitted, float, tuple[str, ...] | None]:
    """What `save` was given. Refuses a model that would give other distances."""
    try:
        with path.open("rb") as stream, np.load(stream, allow_pickle=False) as file:
            stored = dict(file)
        header, witness = json.loads(str(stored["header"])), stored["witness"]
        version, false_alarms, columns = header["format"], header["false_alarms"], header["columns"]
        fitted = _rebuilt(Fitted, "detector", stored) if version == FORMAT else None
    except (ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
        raise ValueError(f"{path} is damaged or is not a detector: fit it again") from error
    if fitted is None:
        raise ValueError(f"{path} has detector format {version}: upgrade prosar-eval to read it")
    own = _witness(model, fitted.units)
    if own.shape != witness.shape or np.linalg.norm(own - witness) > _TOLERANCE * np.linalg.norm(
        own
    ):
        raise ValueError(f"{path} was fitted with another model: use that one, or fit it again")
    return fitted, false_alarms, None if columns is None else tuple(columns)


def _witness(model: Encoder, units: Units) -> Array:
    """The embeddings of a fixed series, if the detector relies on embeddings."""
    if isinstance(model, Matcher):
        return np.empty(0)
    wave = np.sin(np.arange(16.0 * units.centre.shape[1])).reshape(1, 16, -1)
    return EmbeddingMatcher(model, units).transform(wave)


def _arrays(part: Any, name: str) -> Iterator[tuple[str, Array]]:
    if is_dataclass(part) or isinstance(part, dict):
        for key, value in (part if isinstance(part, dict) else vars(part)).items():
            yield from _arrays(value, f"{name}.{key}")
    else:
        yield name, part


def _rebuilt(kind: Any, name: str, stored: Mapping[str, Array]) -> Any:
    if get_origin(kind) is dict:
        prefix = f"{name}."
        return {key.removeprefix(prefix): stored[key] for key in stored if key.startswith(prefix)}
    if isinstance(kind, type) and is_dataclass(kind):
        hints = get_type_hints(kind).items()
        return kind(**{key: _rebuilt(hint, f"{name}.{key}", stored) for key, hint in hints})
    return stored[name]
