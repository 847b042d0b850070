"""A fitted detector as one NumPy archive that holds no code."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Any, get_origin, get_type_hints

import numpy as np

from prosar_eval.tasks.anomalies.evidence import Evidence
from prosar_eval.tasks.anomalies.matching import EmbeddingMatcher, Matcher
from prosar_eval.tasks.anomalies.normal import SeenRows, Units
from prosar_eval.tasks.anomalies.threshold import ScoreTail
from prosar_eval.tasks.archive import check_encoder, read_archive, write_archive
from prosar_eval.tasks.arrays import Array
from prosar_eval.tasks.encoders import Encoder

FORMAT = 1


@dataclass(frozen=True)
class Fitted:
    """All that a detector learns."""

    units: Units
    evidence: Evidence
    tail: ScoreTail
    seen: SeenRows
    period: Array


def save(path: Path, fitted: Fitted, model: Encoder, header: dict[str, Any]) -> None:
    arrays = dict(_arrays(fitted, "detector"))
    if not isinstance(model, Matcher):
        embedder = EmbeddingMatcher(model, fitted.units)
        arrays["witness"] = embedder.transform(_wave(fitted))
    write_archive(path, {"format": FORMAT, **header}, **arrays)


def load(path: Path, model: Encoder) -> tuple[Fitted, float, tuple[str, ...] | None]:
    """What `save` was given. Refuses a model that would give other distances."""
    with read_archive(path, "detector", FORMAT) as (header, arrays):
        fitted = _rebuilt(Fitted, "detector", arrays)
        false_alarms, columns = header["false_alarms"], header["columns"]
    if "witness" in arrays or not isinstance(model, Matcher):
        embedder, fits = EmbeddingMatcher(model, fitted.units), not isinstance(model, Matcher)
        check_encoder(path, embedder, _wave(fitted), arrays.get("witness", np.zeros(1)), fits=fits)
    return fitted, false_alarms, None if columns is None else tuple(columns)


def _wave(fitted: Fitted) -> Array:
    """A fixed series, by whose embedding an encoder is known again."""
    return np.sin(np.arange(16.0 * fitted.units.centre.shape[1])).reshape(1, 16, -1)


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
