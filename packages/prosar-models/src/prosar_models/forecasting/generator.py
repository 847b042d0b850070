"""Generated panels, the only data that the shipped network is trained on.

A series is a sum of structural components: a trend, seasons, calendar events, autocorrelated
noise, outliers and level shifts. A link then makes it positive, whole, bounded or cumulative, and
some series get closures or gaps. The series of a panel share their seasons to a random degree.

The numbers here are the network's prior. They are meant to be wide, not exact. If the network is
wrong on some kind of series, add that kind here and train again.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from prosar_models.forecasting.draws import SERIES, Draws
from prosar_models.forecasting.history import History, calendar_slots
from prosar_models.forecasting.jit import Array


class Frequency(NamedTuple):
    """A kind of panel: its share of all, seasons, range of rows, and usual longest horizon."""

    share: float
    periods: tuple[int, ...]
    rows: tuple[int, int]
    horizon: int
    step_days: float


FREQUENCIES = {
    "yearly": Frequency(0.09, (1,), (14, 70), 8, 365),
    "undated": Frequency(0.05, (1,), (40, 500), 48, 0),
    "any cycle": Frequency(0.03, (0,), (60, 600), 40, 0),
    "quarterly": Frequency(0.12, (4,), (20, 140), 8, 91),
    "monthly": Frequency(0.18, (12,), (30, 330), 24, 30),
    "weekly": Frequency(0.18, (52,), (70, 300), 16, 7),
    "daily": Frequency(0.18, (7, 364), (200, 1600), 35, 1),
    "hourly": Frequency(0.14, (24, 168), (300, 1500), 48, 1 / 24),
    "half-hourly": Frequency(0.02, (48, 336), (500, 2200), 96, 1 / 48),
    "quarter-hourly": Frequency(0.01, (96, 672), (800, 2800), 96, 1 / 96),
}


class _Link(NamedTuple):
    """How common a kind of value is: in general, and in monthly or slower data."""

    share: float
    economic_share: float


_LINKS = {
    "multiplicative": _Link(0.31, 0.50),
    "positive": _Link(0.24, 0.31),
    "skewed": _Link(0.09, 0.03),
    "signed": _Link(0.09, 0.03),
    "count": _Link(0.16, 0.08),
    "bounded": _Link(0.07, 0.02),
    "running total": _Link(0.02, 0.01),
    "stepwise": _Link(0.02, 0.02),
}
_LONG_HORIZON_SHARE = 0.1
_LONG_HORIZON_FACTOR = 6


def _trend(draw: Draws, period: int, economic: bool) -> Array:
    """A wandering level and a slope that changes, in units of the noise."""
    calm = draw.log_uniform(0.01, 0.5) if period > 12 else 1.0
    memory = draw.choice(1, 1, 1, 0.995, 0.98, 0.9)
    level = draw.autoregression(draw.shocks(), memory)
    level *= draw.chance(0.8) * draw.log_uniform(0.05, 2)
    persistence = draw.choice(0.5, 0.8, 0.9, 0.97, 0.995) ** (1 / np.sqrt(period))
    drift = draw.uniform(-0.5, 1.8) if economic else draw.uniform(-1.2, 1.2)
    slope = drift + draw.chance(0.85) * draw.log_uniform(0.2, 2) * draw.stationary(persistence)
    size = draw.chance(0.75 if economic else 0.45) * draw.log_uniform(0.05, 3) / np.sqrt(period)
    trend: Array = draw.chance(0.88) * calm * (level + size * slope.cumsum(axis=1))
    return trend


def _waves(draw: Draws, period: int, decay: Array, count: int = 1) -> Array:
    """Random shapes of variance about 1, the smoother the faster their harmonics `decay`.

    Returns (SERIES, count, period).
    """
    harmonics = np.arange(period // 2 + 1)
    sizes = np.maximum(harmonics, 1.0) ** -decay * (harmonics > 0)
    sizes *= period / np.sqrt(4 * (sizes**2).sum(axis=1, keepdims=True))
    parts = draw.rng.standard_normal((2, SERIES, count, len(harmonics)))
    return np.fft.irfft((parts[0] + 1j * parts[1]) * sizes[:, None], period)


def _season(draw: Draws, period: int, similarity: float, steadiness: Array | float = 1) -> Array:
    """A cycle whose shape drifts, whose strength varies, and which wobbles from time to time."""
    within_day = period % 24 == 0
    decay = draw.uniform(0.9, 3) if within_day else draw.uniform(0.1, 2.2)
    cycles = draw.rows // period + 2
    waves = _waves(draw, period, decay, cycles + 1)
    shape = draw.shared(waves[:, 0], similarity)
    skew = draw.chance(0.35) * draw.uniform(0.3, 1.2) + 1e-3
    shape = np.expm1(skew * shape.clip(-2.5, 2.5)) / skew

    # Each cycle has a random change, and neighbouring changes blend into each other.
    cycle, phase = np.divmod(draw.time, period)
    change = waves[:, 1 + cycle, phase]
    change += (waves[:, 2 + cycle, phase] - change) * (phase / period) * within_day
    momentum = draw.chance(0.5 if within_day else 0.25) * draw.uniform(0.5, 0.99)
    change = draw.autoregression(change * np.sqrt(1 - momentum**2), momentum, period)
    drift = draw.autoregression(change, draw.choice(1, 1, 0.9, 0.7, 0.3), period)
    size = draw.chance(0.85) * draw.log_uniform(0.01, 0.25) * min(1, 5 / np.sqrt(cycles))
    strength = draw.stationary(draw.uniform(0.7, 0.99) ** (1 / period))
    strength *= draw.chance(0.5) * draw.log_uniform(0.02, 0.3)
    # Where time stamps ignore daylight saving, the day's shape moves by an hour.
    moved = within_day & draw.chance(0.15) & (draw.time > draw.uniform(0.5, 1) * draw.rows)
    hour = draw.choice(-1, 1) * period // 24
    shape = np.take_along_axis(shape, (phase + moved * hour) % period, axis=1)
    season: Array = (shape + size * drift / steadiness) * np.exp(strength / steadiness**2)
    return season


def _events(draw: Draws, slot: Array, similarity: float) -> Array:
    """Peaks and dips on a few slots of a cycle, which come back each time at about their size."""
    slots = slot.max() + 1
    marked = np.zeros((SERIES, slots))
    for _ in range(draw.rng.integers(1, 4 + slots // 40)):
        first = draw.rng.choice([draw.rng.integers(slots), draw.rng.integers(slots), slots - 1])
        length = draw.rng.choice([1, 1, 1, 2, 3, 1 + slots // 15])
        size = draw.rng.choice([1, 1, -0.6]) * draw.rng.lognormal(0, 0.5) * draw.uniform(0.7, 1.3)
        marked[:, first : first + length] += size
    if draw.rng.random() > similarity + 0.5:  # each series has events of its own
        marked = np.array([np.roll(own, draw.rng.integers(slots)) for own in marked])
    size = np.exp(draw.rng.uniform(np.log(3), np.log(400 if slots > 60 else 50)))
    varying = np.exp(draw.log_uniform(0.01, 0.3) * draw.normal())
    events: Array = draw.chance(0.95) * size * marked[:, slot] * varying
    return events


def _seasons(draw: Draws, periods: tuple[int, ...], slots: Array) -> Array:
    """All that repeats, in units of the noise."""
    rng, short, long = draw.rng, periods[0], periods[-1]
    total = np.zeros((SERIES, draw.rows))
    if short == 1:
        return total
    similarity = draw.for_all(0, rng.uniform(0.3, 0.9), rng.uniform(0.9, 1))
    within_day = long == 7 * short
    size = draw.log_uniform(1, 150) if within_day else draw.log_uniform(0.25, 12)
    steadiness = np.sqrt(1 + size / 20)
    present = draw.chance(0.93 if within_day else draw.for_all(0.3, 0.8, 1))
    total += present * size * _season(draw, short, similarity, steadiness)
    if within_day:
        day = (draw.time + rng.integers(long)) // short % 7
        other = draw.uniform(-0.7, 0.2) * total + draw.uniform(-1, 0.3) * size
        other += draw.uniform(0, 0.7) * size * _season(draw, short, similarity, steadiness)
        weekend = (day == 6) + (day == 5) * draw.uniform(0.4, 1)
        total += draw.chance(0.55) * draw.log_uniform(0.1, 1.3) * weekend * other
        total += draw.chance(0.3) * size * draw.log_uniform(0.02, 0.4) * _season(draw, long, 0.5)
    elif long > short:
        yearly = draw.shared(_waves(draw, 12, draw.uniform(0.8, 2.5))[:, 0], similarity)
        phase = draw.time * 12 / 365.25
        smooth = [np.interp(phase, np.arange(12), own, period=12) for own in yearly]
        total += draw.chance(0.6) * draw.log_uniform(0.3, 8) * np.array(smooth)
    if slots[0, 0] >= 0:
        for slot, share in zip(slots, (0.15, 0.45), strict=True):
            if rng.random() < share:
                total += _events(draw, slot, 1.0)
    elif long >= 12 and rng.random() < (0.5 if long == 52 else 0.1):
        total += _events(draw, draw.time % long, similarity)
    return total


def _noise(draw: Draws, period: int) -> Array:
    """Autocorrelated noise whose size varies with time and phase, and slow irregular cycles."""
    memory = np.where(draw.chance(0.5 if period <= 12 else 0.25), 0, draw.uniform(-0.2, 0.97))
    noise = draw.shared(draw.stationary(memory), draw.for_all(0, draw.rng.uniform(0, 0.7)))
    if period > 12:
        smooth = draw.autoregression(draw.stationary(draw.uniform(0.8, 0.98)), 0.7) * 0.3
        noise += draw.chance(0.5) * draw.log_uniform(0.3, 4) * smooth
    noise = draw.autoregression(noise, draw.chance(0.3) * draw.uniform(0, 0.7), period)
    volatility = draw.log_uniform(0.03, 0.5) * draw.stationary(draw.uniform(0.8, 0.99)).clip(-3, 3)
    if period > 1:
        by_phase = _waves(draw, period, draw.uniform(0.3, 2))[:, 0, draw.time % period]
        volatility += draw.chance(0.35) * draw.uniform(0, 0.8) * by_phase
        noisy_phases = draw.chance(0.2 if period > 12 else 0.05) & (by_phase > draw.uniform(1, 2))
        volatility += noisy_phases * draw.uniform(0.5, 3.5)
    length = draw.log_uniform(3, 10) * (period if period <= 12 else period / 4)
    phase = (2 * np.pi / length * (1 + 0.5 * draw.normal())).cumsum(axis=1) + draw.uniform(0, 7)
    cycle = draw.chance(0.15) * draw.log_uniform(0.5, 4) * np.sin(phase)
    size = draw.chance(0.94) * draw.log_uniform(0.2, 1.5)
    total: Array = size * noise * np.exp(volatility) + cycle
    return total


def _disturbances(draw: Draws) -> Array:
    """Outliers, bursts that die away, and level shifts."""
    outliers = draw.rare(draw.chance(0.3) * draw.log_uniform(0.003, 0.04))
    sizes = (
        (draw.normal() + draw.choice(0, 1, 2))
        * draw.log_uniform(2, 15)
        * draw.choice(1, 1, 1, 1, 10)
    )
    bursts = draw.autoregression(outliers * sizes, draw.chance(0.4) * draw.uniform(0.2, 0.85))
    shifts = draw.rare(draw.chance(0.3) * draw.log_uniform(0.7, 7) / draw.rows)
    size = draw.log_uniform(2, 25) * draw.choice(1, 1, 1, 8)
    steps = size * (shifts * draw.normal()).cumsum(axis=1)
    total: Array = bursts + steps
    return total


def _linked(draw: Draws, signal: Array, economic: bool) -> Array:
    """Turn a standardised signal into the kinds of values that are measured."""
    rng, lowest = draw.rng, signal.min(axis=1, keepdims=True)
    shares = [link.economic_share if economic else link.share for link in _LINKS.values()]
    link = list(_LINKS)[rng.choice(len(shares), p=shares)]
    spread = draw.log_uniform(0.05, 1) * draw.choice(1, 1, 1, 1, 1, 1, 0.1, 1e-4)
    if rng.random() < 0.6:  # all series vary by about the same share of their level
        spread = spread[0] * draw.log_uniform(0.7, 1.4)
    if link == "multiplicative":  # seasons and noise grow with the level
        power = draw.choice(0.01, 0.3, 0.5)  # of a Box-Cox transform
        root = np.logaddexp(0, 8 * (1 + power * signal * spread)) / 8
        return np.asarray(np.exp((np.log(root + 1e-30) / power).clip(-14, 7)))
    if link == "positive":
        return np.asarray(signal + np.maximum(1 / spread, 0.3 - lowest))
    if link == "skewed":  # amounts, waiting times and page views, whose noise has a long upper tail
        shape = draw.log_uniform(0.7, 30)
        level = np.exp((signal * spread * draw.choice(0, 0.3, 1)).clip(-6, 6))
        return np.asarray(level * rng.gamma(shape, 1 / shape, signal.shape))
    if link == "signed":
        return signal + draw.uniform(-2, 2)
    if link == "bounded":  # a floor, and maybe a capacity
        capacity = np.where(draw.chance(0.3), draw.uniform(1.5, 3), np.inf)
        return np.asarray((signal + draw.uniform(-0.3, 1.5)).clip(0, capacity))
    if link == "stepwise":  # a price or a setting, which holds between changes
        changed = draw.rare(draw.log_uniform(0.005, 0.2)) * draw.time
        held = np.take_along_axis(signal, np.maximum.accumulate(changed, axis=1), axis=1)
        return np.asarray(held - lowest + draw.log_uniform(0.3, 10))
    rate = np.exp((signal * draw.log_uniform(0.03, 0.9)).clip(-6, 4)) * draw.log_uniform(0.03, 100)
    dispersion = draw.log_uniform(0.5, 300)
    counts = rng.poisson(rate * rng.gamma(dispersion, 1 / dispersion, signal.shape))
    demand = counts * ~draw.rare(draw.chance(0.25) * draw.uniform(0.2, 0.9)) * 1.0
    if link == "count":
        return np.asarray(demand)
    return np.asarray(demand.cumsum(axis=1) + draw.log_uniform(1, 1e4))


def _interrupted(draw: Draws, values: Array) -> Array:
    """Add closures, some of them for good, and missing values."""
    start, length = draw.uniform(0.2, 1) * draw.rows, draw.log_uniform(2, 0.2 * draw.rows + 3)
    length = np.where(draw.chance(0.4), np.inf, length)
    closed = draw.chance(0.035) & (draw.time >= start) & (draw.time < start + length)
    values = np.where(closed, 0, values)
    start, length = draw.uniform(0, 1) * draw.rows, draw.log_uniform(1, 0.3 * draw.rows)
    gap = draw.chance(0.08) & (draw.time >= start) & (draw.time < start + length)
    scattered = draw.rare(draw.chance(0.05) * draw.log_uniform(0.01, 0.4))
    return np.where(gap | scattered, np.nan, values)


def generate(rng: np.random.Generator) -> tuple[History, int]:
    """A panel of `SERIES` series of one frequency and length, and a horizon that suits it."""
    kinds = list(FREQUENCIES.values())
    kind = kinds[rng.choice(len(kinds), p=[kind.share for kind in kinds])]
    periods = kind.periods if kind.periods[0] else (int(rng.integers(3, 60)),)
    horizon = kind.horizon * (_LONG_HORIZON_FACTOR if rng.random() < _LONG_HORIZON_SHARE else 1)
    seen = int(np.exp(rng.uniform(*np.log(kind.rows))))
    draw = Draws(rng, seen + horizon)
    days = rng.integers(20_000) + draw.time * (kind.step_days or 2)
    slots = calendar_slots(days) if kind.step_days == 1 else np.full((2, 1), -1)

    economic = kind.step_days >= 30
    signal = _trend(draw, periods[0], economic) + _seasons(draw, periods, slots)
    signal += _noise(draw, periods[0]) + _disturbances(draw)
    # The scale comes from the rows before the horizon, so that it tells nothing of later ones.
    signal -= signal[:, :seen].mean(axis=1, keepdims=True)
    signal /= signal[:, :seen].std(axis=1, keepdims=True) + 1e-9
    values = _linked(draw, signal, economic)
    if rng.random() < 0.25:  # a panel of two kinds of series
        values = np.where(draw.chance(0.5), values, _linked(draw, signal[::-1], False))
    values = _interrupted(draw, values)
    late_start = draw.chance(0.33) * (seen - draw.log_uniform(3, seen))
    values[draw.time < late_start] = np.nan

    # As for real data, a season counts only once the longest series has been through it.
    periods = tuple(period for period in periods if period < 0.9 * seen) or (1,)
    starts = np.arange(SERIES + 1) * draw.rows
    dates = np.tile(days, SERIES) if kind.step_days else None
    history = History.from_rows(values.reshape(1, -1), starts, dates, periods)
    if rng.random() < 0.3:  # each series alone
        history = replace(history, peers=np.ones_like(history.peers), peer_count=1)
    return history, horizon
