"""How strange each channel is at each step, from its shapes, its forecast and its level."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from prosar_eval.tasks.anomalies.filters import moving_least, moving_mean, quantiles
from prosar_eval.tasks.anomalies.linear import Autoregression, JointValues, WeeklyProfile
from prosar_eval.tasks.anomalies.matching import Matcher
from prosar_eval.tasks.anomalies.normal import FOLDS, UNSEEN, usual_range
from prosar_eval.tasks.arrays import Array, any_value

_LEVEL_WEIGHT, _OUT_OF_RANGE_WEIGHT, _FORECAST_WEIGHT = 0.15, 1.5, 0.1
_LEVEL_WIDTHS, _FORECAST_WIDTHS, _POOLED_WIDTHS = (1, 8, 32), (2, 16), (32, 128, 384)
_TAME, _RARE, _BACKING = 3.0, 2.0, 8.0
_LEAST_RANGE, _LEAST_POOLED, _LEAST_OF_MEDIAN = 0.02, 0.5, 0.6
_BLOCKS, _SMOOTH, _SLOW_SHARE, _STEADY = 16, 0.9, 0.35, 0.8
_WANDERING, _TRENDING = 3.5, 40


class Rows(NamedTuple):
    """Scaled values (series, time, channels), each step's fold and hour of the week, and how
    many steps have passed since the normal rows, where that is known."""

    x: Array
    folds: Array
    hours: Array | None
    earlier: float = 0


class Strangeness(NamedTuple):
    """`channels` (series, time, channels) sums to the score. `local` (series, time) is like the
    score, but is not raised by a neighbouring event; 1 is high for a normal row."""

    channels: Array
    local: Array


@dataclass(frozen=True)
class Evidence:
    """The models of the normal rows, and the usual size of each one's errors on rows held back.

    Attributes
    ----------
    scales : by name, the median of a measure and its range up to the 99th percentile
    rows : the length of the normal series, over which slow channels' wander was measured
    """

    prototypes: dict[str, Array]
    autoregression: Autoregression
    profile: WeeklyProfile
    joint: JointValues
    scales: dict[str, Array]
    rows: Array

    @classmethod
    def learn(cls, matcher: Matcher, normal: Rows, rows: int) -> tuple[Self, Strangeness]:
        """Fit on `normal`, and judge each of its folds by the others."""
        x, folds, hours, _ = normal
        parts = []
        for fold in range(FOLDS):
            inside = (folds == fold) & any_value(x, 2)
            series, steps = np.flatnonzero(inside.any(axis=1)), np.flatnonzero(inside.any(axis=0))
            place = series, slice(steps[0], steps[-1] + 1)
            parts.append(np.where(inside[place][..., None], x[place], np.nan))
        profile = WeeklyProfile.of(x, folds, hours)
        joint = JointValues.of(profile.errors(x, folds, hours), folds)
        prototypes = matcher.learn_prototypes(parts)
        evidence = cls(prototypes, Autoregression.of(x), profile, joint, {}, np.array(rows))
        return evidence, _Pass(evidence, normal, learning=True).judge(matcher)

    def judge(self, matcher: Matcher, rows: Rows) -> Strangeness:
        return _Pass(self, rows, learning=False).judge(matcher)

    @property
    def reach(self) -> int:
        """The rows that it takes to use all the evidence."""
        lengths = [int(name.split()[-1]) for name in self.scales if name.startswith("shape")]
        return max(*lengths, *_POOLED_WIDTHS)


class _Pass:
    """One pass over some rows. Over the normal ones it also notes each measure's scale."""

    def __init__(self, evidence: Evidence, rows: Rows, *, learning: bool) -> None:
        self.evidence, self.rows, self.learning = evidence, rows, learning
        self.x, self.folds = rows.x, rows.folds

    def judge(self, matcher: Matcher) -> Strangeness:
        shapes, local = self.shapes(matcher)
        x, folds, hours, _ = self.rows
        line = self.evidence.profile.errors(x, folds, hours)
        level = levels = self.level("level", line)
        if self.evidence.joint.mean.size:
            joint = self.level("joint", self.evidence.joint.errors(line, folds))
            levels = np.maximum(level, joint) - np.abs(level - joint) / 4
        # Within its usual range a level says little, and beyond it much.
        levels = _LEVEL_WEIGHT * levels + _OUT_OF_RANGE_WEIGHT * np.maximum(levels - 1, 0)
        levels[np.isnan(x)] = np.nan
        # A known shape, such as a valve's switching, may be a surprise and is no anomaly.
        shapes += _FORECAST_WEIGHT * np.minimum(self.surprise(), _BACKING * shapes.clip(0))
        total = self.shared("total", shapes + levels)
        # Weak evidence adds up along a stretch, while a strong event must not flood its neighbours.
        tamed = _TAME * np.arcsinh(total / _TAME)
        for width in _POOLED_WIDTHS:
            total += self.shared(f"pooled {width}", moving_mean(tamed, width), _LEAST_POOLED)
        squares = np.nan_to_num(_positive(self.shared("channel", total))).astype(np.float64) ** 2
        # A broken relation implicates all its channels: blame those that are strange alone too.
        blame = squares * np.minimum(_positive(shapes + level), 2) ** 2
        whole = blame.sum(axis=2, keepdims=True)
        blame *= np.sqrt(squares.sum(axis=2, keepdims=True)) / np.where(whole > 0, whole, np.nan)
        return Strangeness(blame, np.fmax.reduce(self.shared("local", local + levels), axis=2))

    def scaled(self, name: str, values: Array, stride: int = 1) -> Array:
        """`values` with each channel's normal median at 0 and its 99th percentile at 1 or less.

        Peaks that most folds hold, as of a valve's switching, stay near 1 too. The normal rows
        themselves get no such pardon, since those peaks may be faults.
        """
        folds = self.folds[:, ::stride]
        if self.learning:
            median, span = usual_range(values, folds)
            span = np.maximum(span, np.maximum(_LEAST_OF_MEDIAN * np.abs(median), _LEAST_RANGE))
            peaks = [np.fmax.reduce(values[folds == fold], initial=0) for fold in range(FOLDS)]
            wider = np.median(peaks, axis=0) - median
            wider = np.where(wider > _RARE * span, wider, span)
            self.evidence.scales[name] = np.array([median, span, wider], np.float32)
        return self.unit(name, values, stride)

    def unit(self, name: str, values: Array, stride: int = 1) -> Array:
        median, span, wider = self.evidence.scales[name]
        if not (self.learning or (span == wider).all()):
            wider = np.where(self.folds[:, ::stride, None] == UNSEEN, wider, span)
        return np.asarray((values - median) / wider)

    def shared(self, name: str, values: Array, least: float = _LEAST_RANGE) -> Array:
        """Like `scaled`, by one scale for all channels: their own would only add noise."""
        if self.learning:
            median, span = usual_range(values, self.folds)
            middle = quantiles(np.array([median, np.where(span > 0, span, np.nan)]).T, 0.5)[0]
            self.evidence.scales[name] = np.fmax(middle, [-np.inf, least], dtype=np.float32)
        median, span = self.evidence.scales[name]
        return np.asarray((values - median) / span)

    def shapes(self, matcher: Matcher) -> tuple[Array, Array]:
        """The mean over banks of the distance to the nearest prototype: widely, and locally.

        A step is no stranger than the least strange window around it, which keeps an event's
        evidence off its neighbours. Locally that is every window that holds the step.
        """
        sums: dict[int, Array] = {}
        banks = 0
        for length, stride, distances in matcher.match_prototypes(self.evidence.prototypes, self.x):
            folds = self.folds[:, ::stride, None]
            nearest = np.full(distances.shape[:3], np.inf, dtype=np.float32)
            for fold in range(FOLDS):
                np.minimum(nearest, distances[..., fold], out=nearest, where=folds != fold)
            banks, windows = banks + 1, length // stride
            wide, local = (moving_least(nearest, max(1, windows // part)) for part in (2, 1))
            wide = np.where(np.isnan(wide), moving_least(nearest, windows + 1), wide)
            wide = self.scaled(f"shape {banks} {length}", wide, stride)
            if np.isnan(nearest).any():  # a missing window may have been the normal one
                local[moving_least(np.isfinite(nearest).astype(np.float32), windows) == 0] = np.nan
            local = self.scaled(f"local {banks}", local, stride)
            stacked = np.array([np.nan_to_num(wide), np.nan_to_num(local), np.isfinite(wide)])
            sums[stride] = sums.get(stride, 0) + stacked
        total = np.zeros((3, *self.x.shape), dtype=np.float32)
        for stride, stacked in sums.items():
            window = (np.arange(self.x.shape[1]) + stride // 2) // stride
            total += stacked.take(window, axis=2, mode="clip")
        return total[0] / np.sqrt(banks * total[2].clip(1)), total[1] / banks

    def surprise(self) -> Array:
        """The size of the forecast's errors."""
        errors = self.scaled("error", np.abs(self.evidence.autoregression.errors(self.x)))
        return _mean(self.scaled(f"error {n}", moving_mean(errors, n)) for n in _FORECAST_WIDTHS)

    def level(self, name: str, line: Array) -> Array:
        """How far the moving means of `line` lie from its usual level, beyond its wander."""
        scales = self.evidence.scales
        if self.learning:
            scales[f"{name} wander"] = _wander(line)
            scales[name] = usual_range(line, self.folds)[0]
        line = line - scales[name]
        steps = self.rows.earlier + np.arange(line.shape[1])[:, None]
        allowance = ((1 + steps / self.evidence.rows) * scales[f"{name} wander"]).astype(np.float32)

        def beyond(width: int) -> Array:
            distance, measure = np.abs(moving_mean(line, width)), f"{name} {width}"
            if self.learning:
                self.scaled(measure, distance)
            return self.unit(measure, (distance - allowance).clip(0))

        return _mean(map(beyond, _LEVEL_WIDTHS))


def _positive(z: Array) -> Array:
    """Near `z` where that is large and near 0 where it is low, in the same order."""
    return np.asarray((z + np.sqrt(z * z + 1)) / 2)


def _mean(measures: Iterator[Array]) -> Array:
    """The mean of measures, of which a missing one counts as usual."""
    total, count = np.zeros((), np.float32), 0
    for measure in measures:
        total, count = total + np.where(np.isnan(measure), 0, measure), count + 1
    return np.asarray(total / count, dtype=np.float32)


def _wander(line: Array) -> Array:
    """How far each channel's level may stray over as many rows again; 0 if it only jitters.

    That is a few times what a random walk with its slow moves would, and far more for a trend.
    """
    lengths = line.shape[1] - any_value(line, 2)[:, ::-1].argmax(axis=1)
    width = max(1, int(np.median(lengths)) // _BLOCKS)
    if width <= 4 and len(line) >= FOLDS:
        return np.zeros(line.shape[2])
    steps = (np.arange(0.5, _BLOCKS) / _BLOCKS * lengths[:, None]).astype(int)
    means = np.take_along_axis(moving_mean(moving_mean(line, width), width), steps[..., None], 1)
    middle, moves = quantiles(means, 0.5, axis=1)[0][:, None], np.diff(means, axis=1)
    walk, slow, whole = (np.nansum(part**2, 1) for part in (moves, means - middle, line - middle))
    share = (slow / _BLOCKS * lengths[:, None] / np.fmax(whole, 1e-12)).clip(max=1)
    wanders = (walk < _SMOOTH * slow) | (share > _SLOW_SHARE)
    ramp = np.linspace(-1, 1, _BLOCKS)[:, None]
    steady = np.nansum((means - middle) * ramp, axis=1) ** 2 > _STEADY * slow * np.sum(ramp**2)
    factor = np.where(steady, _TRENDING, _WANDERING * wanders * share)
    return np.asarray(quantiles(np.sqrt(walk) * factor, 0.9)[0])
