"""What is learned from one period of normal rows, and how other rows are compared with it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from prosar_eval.data import Dataset, without_absurd
from prosar_eval.tasks.anomalies.baseline import LevelTracker, WeeklyProfile, week_hours
from prosar_eval.tasks.anomalies.calibration import Calibrator, for_series, resolution, with_median
from prosar_eval.tasks.anomalies.filters import bridged, by_channel, median, run_lengths
from prosar_eval.tasks.anomalies.joint import JointGaussian
from prosar_eval.tasks.anomalies.matching import matcher_of
from prosar_eval.tasks.anomalies.measures import Measure, Rows
from prosar_eval.tasks.anomalies.normal import (
    FOLDS,
    SeenRows,
    Units,
    assign_folds,
    by_content,
    is_pooled,
    split_folds,
)
from prosar_eval.tasks.anomalies.score import Evidence, evidence
from prosar_eval.tasks.anomalies.threshold import ScoreTail
from prosar_eval.tasks.arrays import Array, any_value, subsample
from prosar_eval.tasks.encoders import Encoder

_MIN_STEPS = 20  # four a fold, the narrowest shape
_BRIDGED = 2  # the longest gap that is interpolated; a longer one voids the windows over it
_SILENT_STEPS = 10  # a gap is an event if it is this long, and twice as long as is usual
_FITTED_STEPS = 60_000  # more add time and no accuracy
_FEWEST_STEPS = 6000  # of each series, however many series there are
_STRETCHES = 2 * FOLDS  # in which a long series is sampled
_FEWEST_SERIES = 4 * FOLDS


@dataclass(frozen=True)
class Reference:
    """A model of some normal rows. Arrays by series are as `with_median` makes them.

    Attributes
    ----------
    ids, series : the normal series' names, if they have any, and their number
    rows : their median length
    clock : (series, 2), the time of each one's middle and of its step in seconds; NaN if undated
    ranges : by measure, its median and its range up to the 99th percentile: (2, series, channels)
    usual_gap : (series, channels), the steps for which a channel may be missing
    """

    ids: Array
    series: int
    rows: int
    clock: Array
    units: Units
    seen: SeenRows
    prototypes: dict[str, Array]
    profile: WeeklyProfile
    tracker: LevelTracker
    joint: JointGaussian
    ranges: dict[str, Array]
    usual_gap: Array
    tail: ScoreTail

    @classmethod
    def fit(cls, model: Encoder, data: Dataset, *, trusted: bool = False) -> Self:
        """Learn from `data`. If `trusted`, all of it is normal, however rare within it."""
        values = without_absurd(data.values)
        length, pooled = _checked_length(values), is_pooled(values)
        everyone, first_step = np.arange(len(data)), -data.lengths / 2
        units = Units.fit(values, length)
        x = bridged(units.scaled(values, everyone), _BRIDGED)
        folds, hours = assign_folds(x), week_hours(data)
        some, steps = _sample(x)

        profile = WeeklyProfile.fit(x, data.lengths, folds, hours, sample=np.ix_(some, steps))
        line = profile.residuals(x, folds, hours)
        tracker = LevelTracker.fit(line, data.lengths, resolution(x[:, steps]), pooled=pooled)
        own = tracker.for_series(everyone)
        start = own.start(line, first_step, first_step, length)
        whole = Rows(own.detrended(x, start), line - own.levels(line, start, x), folds)
        detrended, residuals, own_folds = (part[:, steps] for part in whole)
        rows = Rows(by_channel(detrended), by_channel(residuals), own_folds)
        rows.detrended[:, np.flatnonzero(np.diff(steps) != 1)] = np.nan  # between stretches

        matcher = matcher_of(model, units)
        # Trusted folds overlap by a third, so that no event is lost at a border between them.
        overlap = min(length, len(steps)) // (3 * FOLDS) if trusted else 0
        parts = split_folds(rows.detrended[some], rows.folds[some], overlap)
        prototypes = matcher.learn_prototypes(parts)
        joint = JointGaussian.fit(rows.residuals[some], rows.folds[some])
        calibrator = Calibrator(rows, tracker.wander, pooled=pooled, trusted=trusted)
        banks = matcher.match_prototypes(prototypes, rows.detrended)
        squares, local = evidence(rows, banks, joint, calibrator.calibrate, length)
        scores = np.sqrt(squares.sum(axis=2))
        scores[~any_value(rows.detrended, 2)] = np.nan

        # Trusted rows are not recognised, so they are matched with their own prototypes too.
        recognised = np.s_[:0] if trusted else np.s_[:]
        origin = np.nan_to_num(median(units.centre))
        return cls(
            ids=np.array(data.ids or (), str),
            series=len(data),
            rows=length,
            clock=with_median(_clock(data)[:, 1:]),
            units=units,
            seen=SeenRows.fit(data.values[recognised], folds[recognised], origin),
            prototypes=prototypes,
            profile=profile,
            tracker=tracker,
            joint=joint,
            ranges=calibrator.ranges,
            usual_gap=calibrator.usual_range(_gap_lengths(data)[:, steps]).sum(axis=0),
            tail=ScoreTail.fit(*map(calibrator.by_series, (scores, local, rows.folds))),
        )

    def compare(self, model: Encoder, data: Dataset, start: Array) -> tuple[Evidence, Array]:
        """The evidence against each channel at every step, and its tracked level.

        `start` (series, channels) is the tracked level at the first step, or NaN where unknown.
        """
        places = self._places(data)
        x = bridged(self.units.scaled(data.values, places), _BRIDGED)
        folds = self.seen.find(data.values)
        line = self.profile.residuals(x, folds, week_hours(data))
        tracker = self.tracker.for_series(places)
        guess = tracker.start(line, *self._first_step(data, places), self.rows)
        start = np.where(np.isnan(start), guess, start)
        levels = tracker.levels(line, start, x)
        rows = Rows(tracker.detrended(x, start), line - levels, folds)

        def calibration(measure: Measure) -> Array:
            # A detector of format 1 has not learned every measure.
            usual = self.ranges.get(measure.name, np.full((2, 1, 1), np.nan, np.float32))
            return for_series(usual, places)

        banks = matcher_of(model, self.units).match_prototypes(self.prototypes, rows.detrended)
        return evidence(rows, banks, self.joint, calibration, self.rows), levels

    def silent(self, data: Dataset) -> Array:
        """Bool (series, time, channels): where a channel is missing for unusually long."""
        usual = for_series(self.usual_gap, self._places(data))[:, None]
        return np.asarray(_gap_lengths(data) >= np.fmax(2 * usual, _SILENT_STEPS))

    def covers(self, data: Dataset) -> Array:
        """Bool (series,): all of them, but for those with other names than the normal ones."""
        return np.asarray((self._places(data) >= 0) | (data.ids is None or not len(self.ids)))

    def _places(self, data: Dataset) -> Array:
        """Each series' counterpart among the normal ones: by name, or else by position; or -1."""
        if data.ids is not None and len(self.ids):
            known = {name: place for place, name in enumerate(self.ids)}
            return np.array([known.get(name, -1) for name in data.ids])
        return np.arange(len(data)) if len(data) == self.series else np.full(len(data), -1)

    def _first_step(self, data: Dataset, places: Array) -> tuple[Array, Array]:
        """The earliest and latest step at which each series begins, from the normal rows' middle.

        Without dates that is anywhere among the normal rows, or just after them.
        """
        middle, step = for_series(self.clock, places).T
        dated = (_clock(data)[:, 0] - middle) / step
        return np.nan_to_num(dated, nan=-self.rows / 2), np.nan_to_num(dated, nan=self.rows / 2)


def _checked_length(values: Array) -> int:
    """The median number of observed steps in a series."""
    steps = any_value(values, 2).sum(axis=1)
    if steps.max() < 2 or steps.sum() < _MIN_STEPS:
        raise ValueError(
            f"the normal data has {steps.sum()} observed steps, {steps.max()} in its longest "
            f"series: give at least {_MIN_STEPS}, and 2 in one series"
        )
    return int(np.median(steps[steps > 0]))


def _sample(x: Array) -> tuple[Array, Array]:
    """The series on which shared parts are fitted, and the steps on which each is calibrated."""
    series, time, _ = x.shape
    steps, most = np.arange(time), max(_FITTED_STEPS // series, _FEWEST_STEPS)
    if time > most:
        width = most // _STRETCHES
        starts = np.linspace(0, time - width, _STRETCHES).astype(int)
        steps = np.add.outer(starts, np.arange(width)).ravel()
    some = subsample(series, max(_FEWEST_SERIES, _FITTED_STEPS // len(steps)))
    return by_content(x)[some], steps


def _gap_lengths(data: Dataset) -> Array:
    inside = np.arange(data.values.shape[1]) < data.lengths[:, None]
    return run_lengths(np.isnan(data.values) & inside[..., None]).astype(np.float32)


def _clock(data: Dataset) -> Array:
    """Each series' first time, middle and step in seconds, (series, 3); NaN without dates."""
    clock = np.full((len(data), 3), np.nan)
    for row, index in zip(clock, data.times if data.times and data.has_dates else (), strict=False):
        if len(index):
            first, last = index[0].timestamp(), index[-1].timestamp()
            row[:] = first, (first + last) / 2, (last - first) / (len(index) - 1 or np.nan)
    return clock
