"""The anomaly detector: scores, alarms at a stated rate, and the channels responsible."""

import warnings
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import scipy
from sklearn.utils.validation import check_is_fitted

from prosar_eval.data import Dataset, read, without_absurd
from prosar_eval.tasks.anomalies import storage
from prosar_eval.tasks.anomalies.evidence import Evidence, Rows
from prosar_eval.tasks.anomalies.filters import bridged
from prosar_eval.tasks.anomalies.linear import week_hours
from prosar_eval.tasks.anomalies.matching import EmbeddingMatcher, Matcher
from prosar_eval.tasks.anomalies.normal import SeenRows, Units, assign_folds
from prosar_eval.tasks.anomalies.threshold import FALSE_ALARMS, ScoreTail
from prosar_eval.tasks.anomaly_report import Interval, top_intervals
from prosar_eval.tasks.arrays import Array, any_value, subsample
from prosar_eval.tasks.encoders import Encoder, Task, encoder_channels, fitted_encoder, like_fitted

_MIN_STEPS = 20
_BRIDGED = 2
_FITTED_STEPS, _STRETCHES = 60_000, 20
_CLEAR_EVENT, _LULL = 3.0, 16
_THROUGHOUT, _OWN_START, _FEWEST_OWN = 0.9, 3, 50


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
    """

    scores: Array
    alarms: Array
    contributions: Array
    threshold: float

    def intervals(self, *, top: int = 5) -> list[Interval]:
        """The `top` strangest events, each as long as its alarm if it has one."""
        return top_intervals(self.scores, top=top, alarms=self.alarms)

    def channels(self, interval: Interval) -> list[int]:
        """The channels responsible for an interval, from the most to a quarter as much."""
        parts = np.nansum(self.contributions[interval.series, interval.start : interval.stop], 0)
        return [int(channel) for channel in np.argsort(-parts) if parts[channel] >= parts.max() / 4]


class AnomalyDetector(Task):
    """Judge each step by its distance to normal prototypes, its forecast and the other channels.

    Parameters
    ----------
    model : an encoder
        `ProSAR` gives short prototypes, which need no pretraining. Any other encoder gives its
        embeddings instead; of an unfitted one, `fit` pretrains a copy.
    false_alarms : float
        The share of normal steps on which `predict` may raise an alarm.

    Attributes
    ----------
    columns_ : the channels' names, in the order of `contributions`, or None
    reach_ : the rows that it takes to use all the evidence
    threshold_ : the score above which a step raises an alarm
    """

    _recent: Dataset | None
    _dropped: int

    def __init__(self, model: Encoder, false_alarms: float = FALSE_ALARMS) -> None:
        super().__init__(model)
        self.false_alarms = false_alarms

    def fit(self, normal: Any) -> Self:
        """Learn what is usual from `normal`, which may itself hold a few anomalies."""
        ScoreTail.check(self.false_alarms)
        data = read(normal)
        model = self.model if isinstance(self.model, Matcher) else fitted_encoder(self.model, data)
        data = encoder_channels(model, data)
        units = Units.of(data)
        x = bridged(without_absurd(units.apply(data)), _BRIDGED)
        steps = any_value(x, 2).sum(axis=1)
        if steps.max() < 2 or steps.sum() < _MIN_STEPS:
            raise ValueError(
                f"the normal data has {steps.sum()} observed steps, {steps.max()} in its longest "
                f"series: give at least {_MIN_STEPS}, and 2 in one series"
            )
        rows = Rows(x, assign_folds(x), week_hours(data))
        length = int(np.median(steps[steps > 0]))
        sample = _sampled(rows)
        evidence, held_back = Evidence.learn(_matcher(model, units), sample, length)
        tail = ScoreTail.of(held_back.channels.sum(axis=2), sample.folds)
        seen = SeenRows.of(data.values, rows.folds)
        return self._adopt(
            model, storage.Fitted(units, evidence, tail, seen, _period(data)), data.columns
        )

    @property
    def threshold_(self) -> float:
        return self.fitted_.tail.threshold(self.false_alarms)

    def assess(self, data: Any) -> Assessment:
        """Scores, alarms and contributions at once, for anything that `read` accepts.

        Rows that were among the normal ones are known again, and judged by the rest of those.
        """
        dataset = self._checked(data)
        if (given := int(dataset.lengths.max())) < self.reach_ // 3:
            _warn(
                f"{given} rows are too few to show the longer patterns, so scores may be lower "
                f"than in the whole recording: give {self.reach_} or more, with the earlier rows"
            )
        found = self._assess(dataset)
        self._rank_afresh(dataset, found)
        return found

    def score(self, data: Any) -> Array:
        """(series, time): higher is stranger, and NaN where nothing was observed."""
        return self.assess(data).scores

    def predict(self, data: Any) -> Array:
        """Bool (series, time): the alarms."""
        return self.assess(data).alarms

    def contributions(self, data: Any) -> Array:
        """(series, time, channels): each channel's part of the score."""
        return self.assess(data).contributions

    def update(self, rows: Any) -> Assessment:
        """Assess `rows` as they arrive, with those of the earlier calls as their past."""
        new = self._checked(rows)
        joined = new if self._recent is None else _joined(self._recent, new)
        found, steps = self._assess(joined, self._dropped), new.values.shape[1]
        # Whole multiples keep the windows where they would lie in the whole recording.
        old = max(0, joined.values.shape[1] // self.reach_ - 2) * self.reach_
        self._recent, self._dropped = joined.rows(old, None), self._dropped + old
        last = np.s_[:, -steps:]
        return Assessment(
            found.scores[last], found.alarms[last], found.contributions[last], found.threshold
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file, without pickle. The model is not in it, but shapes of the data are."""
        check_is_fitted(self)
        header = {"false_alarms": float(self.false_alarms), "columns": self.columns_}
        storage.save(Path(path), self.fitted_, self.model_, header)

    @classmethod
    def load(cls, path: str | PathLike[str], model: Encoder) -> Self:
        """Read what `save` wrote. `model` must be the encoder that it was fitted with."""
        fitted, false_alarms, columns = storage.load(Path(path), model)
        return cls(model, false_alarms)._adopt(model, fitted, columns)

    def _adopt(self, model: Encoder, fitted: storage.Fitted, columns: Any) -> Self:
        self.model_, self.fitted_, self.columns_ = model, fitted, columns
        self.reach_ = min(fitted.evidence.reach, int(fitted.evidence.rows))
        self._recent, self._dropped = None, 0
        return self

    def _checked(self, data: Any) -> Dataset:
        check_is_fitted(self)
        dataset = like_fitted(data, self.columns_)
        if (channels := self.fitted_.units.centre.shape[1]) != dataset.values.shape[2]:
            raise ValueError(
                f"the normal data had {channels} channels, but this has shape "
                f"{dataset.values.shape}, read as (series, time, channels)"
            )
        return dataset

    def _assess(self, data: Dataset, earlier: float = 0) -> Assessment:
        fitted, threshold = self.fitted_, self.threshold_
        x = fitted.units.apply(data)
        (first, last), start = fitted.period, _period(data)[0]
        if last > first and np.isfinite(start):
            earlier = max(start - last, first - start, 0) / (last - first) * fitted.evidence.rows
        rows = Rows(bridged(x, _BRIDGED), fitted.seen.find(data.values), week_hours(data), earlier)
        parts, local = fitted.evidence.judge(_matcher(self.model_, fitted.units), rows)
        parts[~any_value(x, 2)] = np.nan
        scores = parts.sum(axis=2)
        alarms = (scores > threshold) & ~_beside_an_event(local, self.reach_)
        return Assessment(scores, alarms, parts, threshold)

    def _rank_afresh(self, data: Dataset, found: Assessment) -> None:
        """Rescore each series that is strange throughout, such as another day's, by its own start.

        Its alarms stand, but what sets it apart no longer drowns the events within it.
        """
        steps = np.isfinite(found.scores).sum(axis=1)
        above = (found.scores > found.threshold).sum(axis=1)
        if not (apart := (above > _THROUGHOUT * steps) & (steps > _OWN_START * _FEWEST_OWN)).any():
            return
        _warn(
            f"{apart.sum()} series differ from the normal data throughout, so events are ranked "
            "against their own first third: if that is no fault, fit on data of the same setting"
        )
        others, old = data.take(apart), found.contributions[apart]
        start = others.rows(0, int(others.lengths.max()) // _OWN_START)
        if any_value(start.values, 2).sum(axis=1).min() >= _FEWEST_OWN:
            own = AnomalyDetector(self.model_).fit(start)._assess(others)
            usual = np.nansum(old, axis=1, keepdims=True)
            base = found.threshold * usual / usual.sum(axis=2, keepdims=True)
            found.contributions[apart] = own.contributions + base
            found.scores[apart] = own.scores + found.threshold


def _warn(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=3)


def _beside_an_event(local: Array, reach: int) -> Array:
    """The steps whose scores are raised only by a clear event nearby."""
    local = np.nan_to_num(local)
    near, far = (scipy.ndimage.maximum_filter1d(local, 2 * n + 1, axis=1) for n in (_LULL, reach))
    strange = (local >= np.minimum(1 + far / 10, _CLEAR_EVENT)) & (local >= 0.45 * near)
    return np.asarray((far > _CLEAR_EVENT) & ~scipy.ndimage.grey_closing(strange, (1, _LULL + 1)))


def _matcher(model: Encoder, units: Units) -> Matcher:
    return model if isinstance(model, Matcher) else EmbeddingMatcher(model, units)


def _period(data: Dataset) -> Array:
    """The first and last time of `data` in seconds; NaN without dates."""
    if data.times is None or not data.has_dates:
        return np.full(2, np.nan)
    ends = [index[end].timestamp() for index in data.times if len(index) for end in (0, -1)]
    return np.array([min(ends), max(ends)])


def _sampled(rows: Rows) -> Rows:
    """Some series and evenly spaced stretches of them, if fitting needs fewer steps."""
    series, time, _ = rows.x.shape
    if series * time <= _FITTED_STEPS:
        return rows
    kept = subsample(series, max(_STRETCHES, _FITTED_STEPS // time))
    length = min(time, max(_FITTED_STEPS // len(kept), _FITTED_STEPS // 8))
    count = _STRETCHES if len(kept) == 1 else _STRETCHES // 4
    starts = np.linspace(0, time - length // count, count).astype(int)
    steps = (
        np.arange(time) if length == time else np.add.outer(starts, range(length // count)).ravel()
    )
    place = np.ix_(kept, steps)
    x = rows.x[place]
    x[:, np.flatnonzero(np.diff(steps) != 1)] = np.nan
    return Rows(x, rows.folds[place], None if rows.hours is None else rows.hours[place])


def _joined(earlier: Dataset, later: Dataset) -> Dataset:
    if len(earlier) != len(later) or earlier.ids != later.ids:
        raise ValueError("update needs the same series each time; use assess for other ones")
    values = np.concatenate([earlier.values, later.values], axis=1)
    times = None
    if earlier.times is not None and later.times is not None:
        times = tuple(old.append(new) for old, new in zip(earlier.times, later.times, strict=True))
    return Dataset(values, later.columns, ids=later.ids, times=times)
