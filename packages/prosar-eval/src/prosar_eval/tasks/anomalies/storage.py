"""A fitted detector as one NumPy archive that holds no code."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from prosar_eval.tasks.anomalies.evidence import Evidence
from prosar_eval.tasks.anomalies.linear import Autoregression, JointValues, WeeklyProfile
from prosar_eval.tasks.anomalies.matching import EmbeddingMatcher, Matcher
from prosar_eval.tasks.anomalies.normal import SeenRows, Units
from prosar_eval.tasks.anomalies.threshold import ScoreTail
from prosar_eval.tasks.archive import check_encoder, packed, read_archive, unpacked, write_archive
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


_STORED = (Fitted, Units, Evidence, Autoregression, WeeklyProfile, JointValues, ScoreTail, SeenRows)


def save(path: Path, fitted: Fitted, model: Encoder, header: dict[str, Any]) -> None:
    arrays: dict[str, Array] = {}
    header = {"format": FORMAT, "detector": packed(fitted, arrays), **header}
    if not isinstance(model, Matcher):
        embedder = EmbeddingMatcher(model, fitted.units)
        arrays["witness"] = embedder.transform(_wave(fitted))
    write_archive(path, header, **arrays)


def load(path: Path, model: Encoder) -> tuple[Fitted, float, tuple[str, ...] | None]:
    """What `save` was given. Refuses a model that would give other distances."""
    with read_archive(path, "detector", FORMAT) as (header, arrays):
        fitted = unpacked(header["detector"], arrays, _STORED)
        false_alarms, columns = header["false_alarms"], header["columns"]
    if "witness" in arrays or not isinstance(model, Matcher):
        embedder, fits = EmbeddingMatcher(model, fitted.units), not isinstance(model, Matcher)
        check_encoder(path, embedder, _wave(fitted), arrays.get("witness", np.zeros(1)), fits=fits)
    return fitted, false_alarms, None if columns is None else tuple(columns)


def _wave(fitted: Fitted) -> Array:
    """A fixed series, by whose embedding an encoder is known again."""
    return np.sin(np.arange(16.0 * fitted.units.centre.shape[1])).reshape(1, 16, -1)
