"""Motifs: short prototypes that recur more often, and more exactly, than they would by chance.

Evidence is counted in nats: a match gains its log-likelihood ratio against noise, and pays for
its position, as the motif pays for its shape.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
import torch

from prosar_models.io.inputs import Array
from prosar_models.io.scaling import Scaling
from prosar_proto.short import TAPS, ShortPrototypes, standardised

_LENGTHS = (12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024)
_CANDIDATES, _EXAMPLES = 256, 128
_SEARCHED_VALUES, _SEARCHED_STEPS, _STRETCHES = 200_000, 4000, 16
_ROUNDS, _TRIES = 4, 30
_OBSERVED, _MOST_CORRELATION = 0.8, 0.995
_MOTIF_COST = 10.0
_WEAKEST = 0.45  # of a good occurrence's gain
_CHANCE, _FAINT = 2.0, 0.02
_FEWEST_POINTS = 0.6


class _Motif(NamedTuple):
    gain: float
    channels: Array
    length: int
    cycle: int
    starts: Array
    correlations: Array


def find_motifs(array: Array, *, top: int, refine: bool = True) -> pd.DataFrame:
    """The occurrences of the `top` motifs of (series, time, channels); see `ProSAR.motifs`.

    Without `refine`, a motif's prototype stays one window cut from the data: the control.
    """
    if not isinstance(top, int | np.integer) or top < 1:
        raise ValueError(f"top must be a whole number of at least 1, got {top!r}")
    line = _Line(Scaling.of(array).apply(array, torch.device("cpu")).numpy())
    found: list[_Motif] = []
    failed = np.zeros_like(line.taken, dtype=np.int64)  # the length last tried at each step
    tries = 0
    for _, channel, start, length in sorted(line.candidates(), reverse=True):
        place = np.s_[start : start + length, channel]
        if line.taken[place].any() or failed[place][length // 2] == length:
            continue
        if motif := line.grown(channel, start, length, refine=refine):
            found.append(motif)
            line.taken[np.ix_(_steps(motif.starts, motif.length).ravel(), motif.channels)] = True
        else:
            failed[place], tries = length, tries + 1
        if len(found) > top + 1 or tries == _TRIES:
            break
    rows = [
        (rank, line.series[start], line.step[start], line.step[start] + motif.length - 1, distance)
        for rank, motif in enumerate(sorted(found, key=lambda motif: -motif.gain)[:top])
        for start, distance in zip(motif.starts, np.sqrt(2 - 2 * motif.correlations), strict=True)
    ]
    kinds = {"motif": int, "series": int, "start": int, "end": int, "distance": float}
    return pd.DataFrame(sorted(rows), columns=list(kinds)).astype(kinds)


class _Line:
    """All series end to end, (steps, channels), and the steps that motifs have taken."""

    def __init__(self, x: Array) -> None:
        inside = np.maximum.accumulate(np.isfinite(x[:, ::-1]).any(axis=2), axis=1)[:, ::-1]
        self.series, self.step = np.nonzero(inside)
        means = np.nansum(x, axis=1) / np.isfinite(x).sum(axis=1).clip(1)
        self.x = (x[inside] - means[self.series]).astype(np.float32)
        self.taken = np.zeros(self.x.shape, dtype=bool)
        self.longest = min(_LENGTHS[-1], len(self.x) // 2, int(self.step.max(initial=0)) + 1)
        self.whitened = cache(self._whitened)

    def _whitened(self, spacing: int) -> Array:
        """Moving means less what the one before predicts, so that drift is no shape of its own."""
        known = np.isfinite(self.x)
        sums, counts = (
            scipy.ndimage.uniform_filter1d(part, spacing, axis=0)
            for part in (np.nan_to_num(self.x), known.astype(np.float32))
        )
        means = sums / np.where(known, counts, np.nan)
        before = np.where(self.step[:, None] < spacing, np.nan, np.roll(means, spacing, axis=0))
        # Medians give the background's autocorrelation, whatever the size of a few events.
        apart, along = (_middle((v - _middle(v)) ** 2) for v in (means - before, means + before))
        left = means - before * ((along - apart) / np.fmax(along + apart, 1e-12)).clip(0, 1)
        return np.asarray(left - _middle(left), dtype=np.float32)

    def candidates(self) -> Iterator[tuple[float, int, int, int]]:
        """The (gain, channel, start, length) of prototypes, cut at random, that seem to recur."""
        steps, channels = self.x.shape
        searched = np.arange(steps)
        if steps > (most := max(_SEARCHED_STEPS, _SEARCHED_VALUES // channels)):
            starts = np.linspace(0, steps - most // _STRETCHES, _STRETCHES).astype(int)
            searched = _steps(starts, most // _STRETCHES).ravel()
        for length in (length for length in _LENGTHS if length <= self.longest):
            spacing = _spacing(length)
            points = torch.from_numpy(self.whitened(spacing)[searched[::spacing]])
            taps = length // spacing
            for channel in range(channels):
                for gain, centre in _recurring(points[None, :, channel, None], taps):
                    start = min(max(searched[centre * spacing] - length // 2, 0), steps - length)
                    yield gain * spacing**0.5, channel, start, length

    def grown(self, channel: int, start: int, length: int, *, refine: bool) -> _Motif | None:
        """From one window to a motif: find its likes, fit their span and channels, and again."""
        motif = self.located(np.array([start]), length, np.array([channel]))
        for _ in range(_ROUNDS):
            if motif:
                starts, length, channels = self.spanned(motif)
                motif = self.located(starts if refine else starts[:1], length, channels)
        return motif

    def located(self, examples: Array, length: int, channels: Array) -> _Motif | None:
        """Where the mean of the windows at `examples` recurs, the best match first."""
        if not len(examples):
            return None
        spacing = _spacing(length)
        values = self.whitened(spacing)[:, channels]
        filled = np.nan_to_num(values).astype(np.float64)
        prototype = _unit(_unit(filled[_steps(examples, length)]).mean(axis=0))
        products = scipy.signal.oaconvolve(filled, prototype[::-1], "valid", axes=0).sum(axis=1)
        energy = (_sums(filled**2, length) - _sums(filled, length) ** 2 / length).sum(axis=1)
        lost = (np.isnan(values) | self.taken[:, channels]).mean(axis=1)
        usable = self.series[: len(energy)] == self.series[length - 1 :]
        usable &= _sums(lost, length) < (1 - _OBSERVED) * length
        matches = (usable * products / np.sqrt(energy.clip(0) + 1e-8 * length)).clip(max=1)
        padded = np.pad(matches, 1)
        starts = scipy.signal.find_peaks(padded, 0, distance=0.9 * length)[0] - 1
        if len(starts) < 2:
            return None
        starts = starts[np.argsort(-matches[starts], kind="stable")]
        points, places = len(channels) * length / spacing, len(filled) / spacing
        gains = _gains(matches[starts], points, np.mean(matches[usable] ** 2))
        if len(examples) == 1:
            net = _net(gains[1:], places)
        else:  # the examples have shaped the prototype, which flatters them
            net = _net(gains, places)[1:] - points / 2
        if net.max() <= 0:
            return None
        good = gains[1 + net.argmax() // 8]
        starts = starts[: 2 + net.argmax()][gains[: 2 + net.argmax()] >= _WEAKEST * good]
        cycle = self.longest
        if len(starts) * length > len(filled) / 2:  # it may hold several turns of a cycle
            height = np.median(matches[starts])
            turns, _ = scipy.signal.find_peaks(
                padded, 0.9 * height, prominence=height / 2, wlen=2 * length
            )
            gaps = np.diff(turns)[np.diff(self.series[turns - 1]) == 0]
            cycle = int(np.median(gaps)) if len(gaps) > len(starts) / 2 else cycle
        # Averaging hides some of a long motif's evidence, and noise with heavy tails makes spikes.
        worth = net.max() * spacing**0.5 * float(_breadth(prototype.ravel()))
        return _Motif(worth, channels, length, cycle, starts, matches[starts])

    def spanned(self, motif: _Motif) -> tuple[Array, int, Array]:
        """The starts, length and channels over which a motif's occurrences agree."""
        length, starts = motif.length, motif.starts[:_EXAMPLES]
        steps = _steps(starts - length, 3 * length)
        clipped = steps.clip(0, len(self.x) - 1)
        inside = (steps == clipped) & (self.series[clipped] == self.series[starts, None])
        windows = np.nan_to_num(self.whitened(_spacing(length))[clipped]) * inside[..., None]
        core = np.s_[length : 2 * length]
        windows /= np.sqrt(np.square(windows[:, core]).mean(axis=1, keepdims=True)) + 1e-6
        signal = windows.mean(axis=0) ** 2
        ratio = signal * (len(starts) - 1) / (1 - signal[core].mean(axis=0)).clip(0.01)
        strength = ratio[core].mean(axis=0)
        best = strength[motif.channels].max()
        channels = np.flatnonzero(strength >= min(max(2 * _CHANCE, best / 4), best))
        ratio = ratio[:, channels].mean(axis=1)
        totals = np.append(0, np.cumsum(ratio - _CHANCE - _FAINT * ratio[core].mean()))
        stop = int((totals - np.minimum.accumulate(totals)).argmax())
        first = int(totals[: stop + 1].argmin())
        if stop - first > motif.cycle:
            first = int((totals[motif.cycle :] - totals[: -motif.cycle]).argmax())
            stop = first + motif.cycle
        if stop - first < _LENGTHS[0] // 2:
            first, stop = length, 2 * length
        kept = inside[:, first] & inside[:, stop - 1]
        return starts[kept] - length + first, stop - first, channels


def _recurring(x: torch.Tensor, taps: int) -> Iterator[tuple[float, int]]:
    """Cut prototypes from `x` (1, time, 1), the livelier windows more often, and match them."""
    scale = ShortPrototypes(taps, 1, count=1, standardise=False)
    points, observed = (part[0, 0] for part in scale.windows(x))
    points = points * (observed[:, None] > _OBSERVED)
    chances = points.square().mean(dim=1).numpy().astype(float)
    if not (count := min(_CANDIDATES, int(np.count_nonzero(chances)) // 4)):
        return
    chances = chances.clip(max=np.quantile(chances[chances > 0], 0.999))
    centres = np.random.default_rng(0).choice(len(chances), count, False, chances / chances.sum())
    points = standardised(points, floor=1e-4) / taps**0.5
    blocks = points[: len(points) // taps * taps].unflatten(0, (-1, taps))
    prototypes = points[centres].T
    chance = (prototypes * (points.T @ points @ prototypes)).sum(dim=0).numpy() / len(points)
    peaks = torch.cat([(part @ prototypes).amax(dim=1) for part in blocks.split(64)])
    best = np.sort(peaks.numpy().T)[:, -2 : -_EXAMPLES - 2 : -1]  # the very best is its own window
    gains = _net(_gains(best, taps, chance[:, None]), len(points)).max(
        axis=1, initial=0
    ) * _breadth(prototypes.numpy())
    yield from zip(gains[gains > 0], centres[gains > 0], strict=True)


def _breadth(prototypes: Array) -> Array:
    """The share of its points over which a unit prototype's energy is spread: low for a spike."""
    return np.asarray(1 / (len(prototypes) * (prototypes**4).sum(axis=0) + 1e-9))


def _spacing(length: int) -> int:
    """The power of two by which a window is averaged down to `TAPS` points or fewer."""
    return 1 << ((length - 1) // TAPS).bit_length()


def _middle(values: Array) -> Array:
    """Each channel's median in a sample of the steps, or 0 if it has no value."""
    sample = torch.from_numpy(values[:: 1 + len(values) // _SEARCHED_STEPS])
    return sample.nanmedian(dim=0).values.nan_to_num().numpy()


def _steps(starts: Array, length: int) -> Array:
    return np.add.outer(starts, np.arange(length))


def _sums(values: Array, length: int) -> Array:
    """The sum of each window along the first axis."""
    totals = np.cumsum(np.insert(values, 0, 0, axis=0), axis=0)
    return np.asarray(totals[length:] - totals[:-length])


def _unit(windows: Array) -> Array:
    """Windows (..., steps, channels) without their levels, and of norm 1."""
    centred = windows - windows.mean(axis=-2, keepdims=True)
    return np.asarray(centred / (np.linalg.norm(centred, axis=(-2, -1), keepdims=True) + 1e-9))


def _gains(correlations: Array, points: float, chance: Array | float) -> Array:
    """Where the squared correlation by `chance` is high, the points are not all independent."""
    free = np.clip(1 / (chance + 1e-9), _FEWEST_POINTS * points, points)
    return np.asarray(-(free - 2) / 2 * np.log1p(-(correlations.clip(0, _MOST_CORRELATION) ** 2)))


def _net(gains: Array, places: float) -> Array:
    """What the first 1, 2, ... of falling `gains` are worth, among so many `places`."""
    counts = np.arange(1, gains.shape[-1] + 1)
    return np.asarray(gains.cumsum(axis=-1) - counts * np.log(np.e * places / counts) - _MOTIF_COST)
