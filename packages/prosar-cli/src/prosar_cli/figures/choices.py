"""Turning a user's choice of channels, series and time into positions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from prosar_cli.figures.style import short
from prosar_cli.runs import Run
from prosar_eval import BENCHMARKS, Dataset
from prosar_eval.data.dataset import find_columns
from prosar_models import ProSAR

Key = int | str
Moment = int | float | str | pd.Timestamp

# Each channel is a lane or a column of panels, and more than these are too small to read.
MAX_CHANNELS = 8
_DEFAULT_CHANNELS = 3
# A copy of a channel that is already shown counts this much, so that it still beats a flat one.
_WEIGHT_OF_A_COPY = 0.05


@dataclass(frozen=True)
class Channels:
    """The channels to draw, and a sentence on those left out."""

    positions: list[int]
    names: list[str]
    note: str

    def __len__(self) -> int:
        return len(self.positions)


def channel_names(data: Dataset) -> Sequence[str]:
    return data.columns or [f"channel {i}" for i in range(data.values.shape[2])]


def pick_channels(data: Dataset, wanted: Sequence[Key] | Key | None, model: ProSAR) -> Channels:
    """The `wanted` names or positions; by default a few in which the prototypes vary most."""
    if wanted is not None:
        return named_channels(data, wanted)
    positions = sorted(_informative_channels(model, chosen=[]))
    reason = ", those in which the prototypes vary most and differ from each other"
    return _channels(channel_names(data), positions, reason)


def named_channels(data: Dataset, wanted: Sequence[Key] | Key) -> Channels:
    names, keys = channel_names(data), [wanted] if isinstance(wanted, Key) else wanted
    if not 1 <= len(keys) <= MAX_CHANNELS:
        raise ValueError(f"a figure has room for 1 to {MAX_CHANNELS} channels, got {len(keys)}")
    return _channels(names, list(dict.fromkeys(_channel(key, names) for key in keys)))


def _channels(names: Sequence[str], positions: list[int], reason: str = "") -> Channels:
    note = f"Showing {len(positions)} of {len(names):,} channels{reason}."
    shown = [short(names[i]) for i in positions]
    return Channels(positions, shown, note if len(positions) < len(names) else "")


def run_channels(run: Run, data: Dataset, model: ProSAR) -> list[int] | None:
    """The channels to draw by default where the run's benchmark has a target: that one first."""
    benchmark, names = BENCHMARKS.get(run.data.source), data.columns or ()
    if benchmark is None or benchmark.target is None or benchmark.target not in names:
        return None
    return _informative_channels(model, chosen=[names.index(benchmark.target)])


def _informative_channels(model: ProSAR, chosen: list[int]) -> list[int]:
    """Greedily add the channel of the prototypes that has most variance not yet shown."""
    shapes = model.prototypes_ / model.scale_
    shapes = (shapes - shapes.mean(axis=1, keepdims=True)).reshape(-1, shapes.shape[2])
    norms = np.linalg.norm(shapes, axis=0)
    unit = shapes / norms.clip(min=1e-12)
    while len(chosen) < min(_DEFAULT_CHANNELS, len(norms)):
        explained = np.square(unit[:, chosen].T @ unit).max(axis=0, initial=0)
        gain = norms**2 * np.maximum(1 - explained, _WEIGHT_OF_A_COPY)
        gain[chosen] = -1
        chosen = [*chosen, int(gain.argmax())]
    return chosen


def _channel(key: Key, names: Sequence[str]) -> int:
    if isinstance(key, str) and (key in names or not key.isdecimal()):
        return find_columns([key], names)[0]
    return _position(key, len(names), "channel")


def pick_series(data: Dataset, key: Key) -> int:
    """A string is an id if one matches; anything else is a position from 0."""
    if isinstance(key, str) and data.ids is not None and key in data.ids:
        return data.ids.index(key)
    return _position(key, len(data), "series")


def _position(key: Key, count: int, kind: str) -> int:
    if not str(key).isdecimal() or int(key) >= count:
        raise ValueError(f"no {kind} {key!r}; give its name, or a position from 0 to {count - 1}")
    return int(key)


def times_of(data: Dataset, series: int) -> pd.Index:
    return pd.RangeIndex(data.lengths[series]) if data.times is None else data.times[series]


def pick_step(times: pd.Index, moment: Moment) -> int:
    """The first step at or after `moment`, which is a date or a number as `times` are."""
    try:
        if isinstance(times, pd.DatetimeIndex):
            date = pd.to_datetime(str(moment), format="ISO8601")
            value: pd.Timestamp | float = date if date.tz else date.tz_localize(times.tz)
        else:
            value = float(str(moment))
        if times[0] <= value <= times[-1]:
            return int(times.searchsorted(value))
    except ValueError, TypeError:
        pass
    raise ValueError(f"cannot start at {moment!r}; give a time from {times[0]} to {times[-1]}")


def spell_time(time: object) -> str:
    """A time without the zeros at its end."""
    if not isinstance(time, pd.Timestamp):
        return str(time)
    return str(time.tz_localize(None)).removesuffix(" 00:00:00").removesuffix(":00")
