"""What the detector says of some rows, as arrays and as tables."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from prosar_eval.data import Dataset
from prosar_eval.tasks.anomaly_report import Interval, alarm_runs, step_times, top_intervals
from prosar_eval.tasks.arrays import Array

_LEAST_PART = 0.25  # of the most responsible channel's, for another to be named too
_CHANNELS_NAMED = 5


@dataclass(frozen=True)
class Assessment:
    """All that the detector says of some rows.

    Attributes
    ----------
    scores : (series, time)
        Higher is stranger; NaN where nothing was observed.
    alarms : bool (series, time)
    contributions : (series, time, channels)
        Each channel's part of the score: they sum to it.
    threshold : float
    silent : bool (series, time, channels)
        Where a channel has been missing for far longer than in the normal rows.
    data : Dataset
        The rows that were assessed.
    """

    scores: Array
    alarms: Array
    contributions: Array
    threshold: float
    silent: Array
    data: Dataset

    def intervals(self, *, top: int = 5) -> list[Interval]:
        """The `top` strangest events, each as long as its alarm if it has one."""
        return top_intervals(self.scores, top=top, alarms=self.alarms)

    def channels(self, interval: Interval) -> list[int]:
        """The channels responsible for an interval, from the most to a quarter as much."""
        parts = np.nansum(self.contributions[interval.series, interval.start : interval.stop], 0)
        return [int(c) for c in np.argsort(-parts) if parts[c] >= _LEAST_PART * parts.max()]

    def to_frame(self) -> pd.DataFrame:
        """A row a step: its series' id, `time`, `score`, `alarm` and each channel's part."""
        inside = np.arange(self.scores.shape[1]) < self.data.lengths[:, None]
        series, steps = inside.nonzero()
        frame = pd.DataFrame(
            {"time": step_times(self.data, series, steps), "score": self.scores[inside]}
        )
        parts = pd.DataFrame(self.contributions[inside], columns=self._names)
        frame = frame.assign(alarm=self.alarms[inside]).join(parts, suffixes=("", "_contribution"))
        return self._with_ids(series, frame)

    def events(self, *, top: int | None = None) -> pd.DataFrame:
        """Every alarmed event or, with `top`, the strangest ones, and then every silent channel.

        A row an event, the strangest first: its series' id, the times `start`, `end` (the last
        inside) and `peak`, `score`, `alarm`, `channels`, and `kind`: "unusual" or "missing".
        """
        if top is None:
            found = sorted(map(self._peaked, alarm_runs(self.alarms)), key=lambda e: -e.score)
        else:
            found = self.intervals(top=top)
        rows: list[tuple[object, ...]] = [
            (
                *(event.series, event.start, event.stop - 1, event.peak, event.score),
                self.alarms[event.series, event.start : event.stop].any(),
                self._listed(self.channels(event)),
                "unusual",
            )
            for event in found
        ]
        for (series, start, stop), channels in self._silences().items():
            names = self._listed(channels)
            rows.append((series, start, stop - 1, start, np.nan, False, names, "missing"))
        kinds = dict.fromkeys(["series", "start", "end", "peak"], "int64")
        kinds |= {"score": "float64", "alarm": "bool", "channels": "str", "kind": "str"}
        table = pd.DataFrame(rows, columns=list(kinds)).astype(kinds)
        owners = table.pop("series").to_numpy()
        for column in ("start", "end", "peak"):
            table[column] = step_times(self.data, owners, table[column].to_numpy())
        return self._with_ids(owners, table)

    def _peaked(self, run: tuple[int, int, int]) -> Interval:
        series, start, stop = run
        peak = start + int(np.nanargmax(self.scores[series, start:stop]))
        return Interval(series, start, stop, peak, float(self.scores[series, peak]))

    def _silences(self) -> dict[tuple[int, int, int], list[int]]:
        """The channels that are silent over each (series, start, stop)."""
        found: dict[tuple[int, int, int], list[int]] = {}
        for channel in range(self.silent.shape[2]):
            for run in alarm_runs(self.silent[..., channel], lull=0):
                found.setdefault(run, []).append(channel)
        return dict(sorted(found.items()))

    @property
    def _names(self) -> list[str]:
        return list(self.data.columns or map(str, range(self.contributions.shape[2])))

    def _listed(self, channels: Iterable[int]) -> str:
        names = self._names
        return ", ".join([names[channel] for channel in channels][:_CHANNELS_NAMED])

    def _with_ids(self, series: Array, table: pd.DataFrame) -> pd.DataFrame:
        ids = self.data.id_frame().iloc[series].reset_index(drop=True)
        return ids.join(table, suffixes=("_id", ""))
