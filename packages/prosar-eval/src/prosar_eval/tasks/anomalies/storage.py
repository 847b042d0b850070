"""A fitted detector as one NumPy archive that holds no code."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from prosar_eval.tasks.anomalies.baseline import LevelTracker, WeeklyProfile
from prosar_eval.tasks.anomalies.joint import JointGaussian
from prosar_eval.tasks.anomalies.matching import EmbeddingMatcher, Matcher
from prosar_eval.tasks.anomalies.migration import from_format_1
from prosar_eval.tasks.anomalies.normal import SeenRows, Units
from prosar_eval.tasks.anomalies.reference import Reference
from prosar_eval.tasks.anomalies.stream import Recent
from prosar_eval.tasks.anomalies.threshold import ScoreTail
from prosar_eval.tasks.archive import check_encoder, read_archive, write_archive
from prosar_eval.tasks.arrays import Array
from prosar_eval.tasks.encoders import Encoder

FORMAT = 2


@dataclass(frozen=True)
class State:
    """All that a detector knows.

    Attributes
    ----------
    columns, frequency : those of the normal rows
    references : of the normal rows, and then of each accepted period
    recent : by series, the last rows that `update` was given
    """

    columns: tuple[str, ...] | None
    frequency: str | None
    references: tuple[Reference, ...]
    recent: dict[str, Recent]


def save(path: Path, state: State, model: Encoder, false_alarms: float) -> None:
    header = {
        "format": FORMAT,
        "false_alarms": float(false_alarms),
        "columns": state.columns,
        "frequency": state.frequency,
        "references": len(state.references),
        "recent": list(state.recent),
    }
    arrays: dict[str, Any] = {}
    for number, reference in enumerate(state.references):
        arrays |= _prefixed(f"reference {number}", _arrays(reference))
    for number, recent in enumerate(state.recent.values()):
        parts = {"values": recent.values, "times": recent.times, "levels": recent.levels}
        arrays |= _prefixed(f"recent {number}", parts)
    if not isinstance(model, Matcher):
        units = state.references[0].units
        arrays["witness"] = EmbeddingMatcher(model, units).transform(_wave(units))
    write_archive(path, header, **arrays)


def load(path: Path, model: Encoder) -> tuple[State, float]:
    """What `save` was given. Refuses a model that would give other distances."""
    with read_archive(path, "detector", FORMAT) as (header, arrays):
        if header["format"] == 1:
            header, arrays = from_format_1(header, arrays)
        references = tuple(
            _reference(_under(f"reference {number}", arrays))
            for number in range(header["references"])
        )
        recent = {
            name: Recent(*(arrays[f"recent {n}/{key}"] for key in ("values", "times", "levels")))
            for n, name in enumerate(header["recent"])
        }
        columns = None if header["columns"] is None else tuple(header["columns"])
        state = State(columns, header["frequency"], references, recent)
        units, false_alarms = references[0].units, header["false_alarms"]
    if "witness" in arrays or not isinstance(model, Matcher):
        embedder, fits = EmbeddingMatcher(model, units), not isinstance(model, Matcher)
        check_encoder(path, embedder, _wave(units), arrays.get("witness", np.zeros(1)), fits=fits)
    return state, false_alarms


def _arrays(reference: Reference) -> dict[str, Any]:
    units, seen, tracker = reference.units, reference.seen, reference.tracker
    joint, tail = reference.joint, reference.tail
    return {
        "ids": reference.ids,
        "series": reference.series,
        "rows": reference.rows,
        "clock": reference.clock,
        "units": np.array([units.centre, units.spread]),
        "seen keys": seen.keys,
        "seen folds": seen.folds,
        "seen origin": seen.origin,
        "profile": reference.profile.levels,
        "tracker": np.array(
            [tracker.centre, tracker.slope, tracker.gain, tracker.gate, tracker.wander]
        ),
        "joint mean": joint.mean,
        "joint precision": joint.precision,
        "joint spread": joint.spread,
        "usual gap": reference.usual_gap,
        "tail levels": tail.levels,
        "tail excess": tail.excess,
        "tail rows": tail.rows,
        **_prefixed("prototypes", reference.prototypes),
        **_prefixed("ranges", reference.ranges),
    }


def _reference(arrays: dict[str, Array]) -> Reference:
    return Reference(
        ids=arrays["ids"],
        series=int(arrays["series"]),
        rows=int(arrays["rows"]),
        clock=arrays["clock"],
        units=Units(*arrays["units"]),
        seen=SeenRows(arrays["seen keys"], arrays["seen folds"], arrays["seen origin"]),
        prototypes=_under("prototypes", arrays),
        profile=WeeklyProfile(arrays["profile"]),
        tracker=LevelTracker(*arrays["tracker"]),
        joint=JointGaussian(
            arrays["joint mean"], arrays["joint precision"], arrays["joint spread"]
        ),
        ranges=_under("ranges", arrays),
        usual_gap=arrays["usual gap"],
        tail=ScoreTail(arrays["tail levels"], arrays["tail excess"], arrays["tail rows"]),
    )


def _prefixed(prefix: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{prefix}/{key}": array for key, array in arrays.items()}


def _under(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    start = f"{prefix}/"
    return {key.removeprefix(start): arrays[key] for key in arrays if key.startswith(start)}


def _wave(units: Units) -> Array:
    """A fixed series, by whose embedding an encoder is recognised."""
    return np.sin(np.arange(16.0 * units.centre.shape[1])).reshape(1, 16, -1)
