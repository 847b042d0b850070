"""Correlations of windows with a prototype, and the evidence that they give.

Evidence is counted in nats, as in minimum description length: a match gains its log-likelihood
ratio against noise and pays for its position, as the motif pays for its shape.
"""

from collections.abc import Iterator

import numpy as np
import scipy
import torch

from prosar_models.io.inputs import Array
from prosar_proto.short import TAPS, ShortPrototypes, standardised

EXAMPLES = 128  # the best matches that a motif is judged and averaged by
_CANDIDATES = 256  # windows cut for each length and channel
_OBSERVED = 0.8  # the share of a window that must be there
_MOST_CORRELATION = 0.995  # so that an exact copy gains no infinite evidence
_MOTIF_COST = 10.0  # nats for stating a motif
_FEWEST_POINTS = 0.6  # the least share of a prewhitened window's points that are independent
_JITTER = 0.3  # by which a turn of a cycle may be longer or shorter
_SAMPLED_STEPS = 4000  # enough for a median


def correlations(lines: Array, lost: Array, series: Array, prototype: Array, width: int) -> Array:
    """Correlate `prototype`, stretched to `width`, with the window centred on each step."""
    shape = unit_windows(prototype[((np.arange(width) + 0.5) * len(prototype) / width).astype(int)])
    products = scipy.signal.oaconvolve(lines, shape[::-1], "valid", axes=0).sum(axis=1)
    energy = (_sums(lines**2, width) - _sums(lines, width) ** 2 / width).sum(axis=1)
    usable = series[: len(energy)] == series[width - 1 :]
    usable &= _sums(lost, width) < (1 - _OBSERVED) * width
    matches = (usable * products / np.sqrt(energy.clip(0) + 1e-8 * width)).clip(max=1)
    return np.pad(matches.astype(np.float32), (width // 2, (width - 1) // 2))


def usual_gap(line: Array, series: Array, matches: Array, length: int) -> float:
    """The usual gap between peaks of `line` that are nearly as high as `matches`, or 0."""
    height = np.median(matches)
    turns, _ = scipy.signal.find_peaks(line, 0.8 * height, prominence=height / 2, wlen=2 * length)
    gaps = np.sort(np.diff(turns)[np.diff(series[turns]) == 0])
    if len(gaps) <= len(matches) / 2:
        return 0
    return float(gaps[np.abs(np.log(gaps / gaps[len(gaps) // 2])) < _JITTER].mean())


def recurring(x: torch.Tensor, inside: Array, taps: int) -> Iterator[tuple[float, int]]:
    """Cut prototypes from `x` (1, time, 1), the livelier windows more often, and match them."""
    scale = ShortPrototypes(taps, 1, count=1, standardise=False)
    points, observed = (part[0, 0] for part in scale.windows(x))
    points = points * ((observed > _OBSERVED) & torch.from_numpy(inside))[:, None]
    chances = points.square().mean(dim=1).numpy().astype(float)
    usable = int(np.count_nonzero(chances))
    if not (count := min(_CANDIDATES, usable // 4)):
        return
    chances = chances.clip(max=np.quantile(chances[chances > 0], 0.999))
    centres = np.random.default_rng(0).choice(len(chances), count, False, chances / chances.sum())
    points = standardised(points, floor=1e-4) / taps**0.5
    blocks = points[: len(points) // taps * taps].unflatten(0, (-1, taps))
    prototypes = points[centres].T
    chance = (prototypes * (points.T @ points @ prototypes)).sum(dim=0).numpy() / usable
    peaks = torch.cat([(part @ prototypes).amax(dim=1) for part in blocks.split(64)])
    best = np.sort(peaks.numpy().T)[:, -2 : -EXAMPLES - 2 : -1]  # the very best is its own window
    net = net_gains(match_gains(best, taps, chance[:, None]), len(points)).max(
        axis=1, initial=-_MOTIF_COST
    )
    gains = np.where(net > 0, net * breadth(prototypes.numpy()), net)
    yield from zip(gains, centres, strict=True)


def breadth(prototypes: Array) -> Array:
    """The share of its points over which a unit prototype's energy is spread: low for a spike."""
    return np.asarray(1 / (len(prototypes) * (prototypes**4).sum(axis=0) + 1e-9))


def spacing_of(length: int) -> int:
    """The power of two by which a window is averaged down to `TAPS` points or fewer."""
    return 1 << ((length - 1) // TAPS).bit_length()


def sampled_median(values: Array) -> Array:
    """Each channel's median in a sample of the steps, or 0 if it has no value."""
    sample = torch.from_numpy(values[:: 1 + len(values) // _SAMPLED_STEPS])
    return sample.nanmedian(dim=0).values.nan_to_num().numpy()


def window_steps(starts: Array, length: int) -> Array:
    return np.add.outer(starts, np.arange(length))


def _sums(values: Array, length: int) -> Array:
    """The sum of each window along the first axis."""
    totals = np.cumsum(np.insert(values, 0, 0, axis=0), axis=0)
    return np.asarray(totals[length:] - totals[:-length])


def unit_windows(windows: Array) -> Array:
    """Windows (..., steps, channels) without their levels, and of norm 1."""
    centred = windows - windows.mean(axis=-2, keepdims=True)
    return np.asarray(centred / (np.linalg.norm(centred, axis=(-2, -1), keepdims=True) + 1e-9))


def match_gains(matches: Array, points: float, chance: Array | float) -> Array:
    """The log-likelihood ratio of each match of so many `points`.

    Where the squared correlation by `chance` is high, the points are not all independent.
    """
    free = np.clip(1 / (chance + 1e-9), _FEWEST_POINTS * points, points)
    return np.asarray(-(free - 2) / 2 * np.log1p(-(matches.clip(0, _MOST_CORRELATION) ** 2)))


def net_gains(gains: Array, places: float) -> Array:
    """What the first 1, 2, ... of falling `gains` are worth, among so many `places`."""
    counts = np.arange(1, gains.shape[-1] + 1)
    return np.asarray(gains.cumsum(axis=-1) - counts * np.log(np.e * places / counts) - _MOTIF_COST)
