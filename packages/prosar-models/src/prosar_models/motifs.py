"""Motifs: short prototypes that recur more often, and more exactly, than they would by chance.

Evidence is counted in nats: a match gains its log-likelihood ratio against noise, and pays for
its position, as the motif pays for its shape.
"""

from collections.abc import Iterator, Sequence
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
_ROUNDS, _TRIES = 3, 30
_SCALES, _STRETCH_COST = tuple(1.1**power for power in range(-4, 5)), 10.0
_OBSERVED, _MOST_CORRELATION = 0.8, 0.995
_MOTIF_COST = 10.0
_WEAKEST, _GOOD = 0.5, 0.95  # the share of a good occurrence's gain, and its correlation at most
_CHANCE, _FAINT = 2.0, 0.008
_FIRST_MATCHES = 8
_FLATTERY = 0.6  # nats a point
_FEWEST_POINTS = 0.6


class _Motif(NamedTuple):
    gain: float
    channels: Array
    cycle: int  # its period, if it repeats without a break
    starts: Array
    stops: Array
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
    for gain, channel, start, length in sorted(line.candidates(), reverse=True):
        place = np.s_[start : start + length, channel]
        cycles = [motif for motif in found if motif.cycle and channel in motif.channels]
        if line.taken[place].any() or failed[place][length // 2] == length:
            continue
        if any(length > cycle.cycle / 2 for cycle in cycles):
            continue
        motif = line.grown(channel, start, length, refine=refine)
        if motif is None or any(_in_step(motif, cycle) for cycle in cycles):
            failed[place], tries = length, tries + (1 if gain > 0 else 3)
        else:
            found.append(motif)
            # A cycle leaves its steps free, for the rarer shapes that ride on it.
            for first, stop in () if motif.cycle else zip(motif.starts, motif.stops, strict=True):
                line.taken[first:stop, motif.channels] = True
        if len(found) > top + 1 or tries >= _TRIES:
            break
    rows = [
        (rank, line.series[start], line.step[start], line.step[stop - 1], (2 - 2 * match) ** 0.5)
        for rank, motif in enumerate(sorted(found, key=lambda motif: -motif.gain)[:top])
        for start, stop, match in zip(motif.starts, motif.stops, motif.correlations, strict=True)
    ]
    kinds = {"motif": int, "series": int, "start": int, "end": int, "distance": float}
    return pd.DataFrame(sorted(rows), columns=list(kinds)).astype(kinds)


def _in_step(motif: _Motif, cycle: _Motif) -> bool:
    """Whether `motif` is only a part of `cycle`: as common, or always at the same phase."""
    turns = np.sort(cycle.starts)
    since = motif.starts - turns[(np.searchsorted(turns, motif.starts) - 1).clip(0)]
    phases = np.exp(2j * np.pi * since / cycle.cycle)
    return len(phases) > len(turns) / 2 or abs(phases.mean()) > 0.8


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
        """The (gain, channel, start, length) of prototypes that are cut at random."""
        steps, channels = self.x.shape
        searched = np.arange(steps)
        if steps > (most := max(_SEARCHED_STEPS, _SEARCHED_VALUES // channels)):
            starts = np.linspace(0, steps - most // _STRETCHES, _STRETCHES).astype(int)
            searched = _steps(starts, most // _STRETCHES).ravel()
        for length in (length for length in _LENGTHS if length <= self.longest):
            spacing = _spacing(length)
            points = torch.from_numpy(self.whitened(spacing)[searched[::spacing]])
            starts = searched[::spacing] - length // 2
            inside = self.step.take(starts + length - 1, mode="clip") >= length - 1
            inside &= (starts >= 0) & (starts <= steps - length)
            for channel in range(channels):
                x = points[None, :, channel, None]
                for gain, centre in _recurring(x, inside, length // spacing):
                    yield gain * spacing**0.5, channel, starts[centre], length

    def grown(self, channel: int, start: int, length: int, *, refine: bool) -> _Motif | None:
        """From one window to a motif: find its likes, fit their span and channels, and again."""
        motif = self.located(start + np.arange(length)[None], np.array([channel]), (1.0,))
        for _ in range(_ROUNDS):
            if motif:
                examples, channels = self.spanned(motif)
                scales = (1.0,) if motif.cycle else _SCALES
                motif = self.located(examples if refine else examples[:1], channels, scales)
        return motif if motif and motif.gain > 0 else None

    def located(self, examples: Array, channels: Array, scales: Sequence[float]) -> _Motif | None:
        """Where the mean of the `examples` (windows, steps) recurs, at any of these time scales."""
        if not examples.size:
            return None
        length = examples.shape[1]
        spacing = _spacing(length)
        values, hop = self.whitened(spacing)[:, channels], max(1, spacing // 2)
        prototype = _unit(_unit(np.nan_to_num(values[examples])).mean(axis=0))
        # Steps of earlier motifs weigh heavily, or a long window around one would recur too.
        lost = (np.isnan(values[::hop]) + 10 * self.taken[::hop, channels]).mean(axis=1)
        lines, series = np.nan_to_num(values[::hop]).astype(np.float64), self.series[::hop]
        widths = np.unique([round(length * scale / hop) for scale in scales]).clip(2, len(lines))
        each = np.array([_matches(lines, lost, series, prototype, width) for width in widths])
        chance = np.square(each).sum() / max(1, np.count_nonzero(each))
        points, places = len(channels) * length / spacing, len(values) / spacing
        stretches = np.abs(np.log(widths * hop / length))[:, None]
        fits = _gains(each, points, chance) - _STRETCH_COST * stretches
        fit = fits.max(axis=0)
        centres = scipy.signal.find_peaks(fit, 1, distance=max(1, 0.9 * length / hop))[0]
        if len(centres) < 2:
            return None
        centres = centres[np.argsort(-fit[centres], kind="stable")]
        gains = fit[centres]
        # A window matches itself, and several flatter the mean that they have shaped.
        alone = len(examples) == 1
        net = _net(gains[1:], places) if alone else _net(gains, places)[1:] - _FLATTERY * points
        if net.max() <= 0 and len(scales) > 1:
            return None
        # A faint shape may show only once its first matches are averaged.
        count = 2 + net.argmax() if net.max() > 0 else min(_FIRST_MATCHES, len(centres))
        good = min(gains[max(1, count // 8)], _gains(np.array(_GOOD), points, chance))
        centres = centres[:count][gains[:count] >= _WEAKEST * good]
        best = fits[:, centres].argmax(axis=0)
        matches, starts = each[best, centres], (centres - widths[best] // 2) * hop
        dense = len(centres) * length > len(values) / 2
        cycle = round(hop * _period(each[len(each) // 2], series, matches, length)) if dense else 0
        # Averaging hides some of a long motif's evidence, and noise with heavy tails makes spikes.
        worth = net.max() * spacing**0.5 * float(_breadth(prototype.ravel()))
        lengths = np.where(np.abs(widths[best] * hop - length) < hop, length, widths[best] * hop)
        ends = np.searchsorted(self.series, self.series[starts], "right")
        return _Motif(worth, channels, cycle, starts, np.minimum(starts + lengths, ends), matches)

    def spanned(self, motif: _Motif) -> tuple[Array, Array]:
        """The steps (occurrences, length) and channels over which a motif's occurrences agree."""
        starts, lengths = motif.starts[:_EXAMPLES, None], (motif.stops - motif.starts)[:_EXAMPLES]
        length = int(np.median(lengths))
        steps = starts + np.outer(lengths, np.arange(-length, 2 * length)) // length
        clipped = steps.clip(0, len(self.x) - 1)
        inside = (steps == clipped) & (self.series[clipped] == self.series[starts])
        windows = np.nan_to_num(self.whitened(_spacing(length))[clipped]) * inside[..., None]
        core = np.s_[length : 2 * length]
        windows /= np.sqrt(np.square(windows[:, core]).mean(axis=1, keepdims=True)) + 1e-6
        signal = windows.mean(axis=0) ** 2
        ratio = signal * (len(starts) - 1) / (1 - signal[core].mean(axis=0)).clip(0.01)
        strength = ratio[core].mean(axis=0)
        best = strength[motif.channels].max()
        channels = np.flatnonzero(strength >= min(max(2 * _CHANCE, best / 4), best))
        ratio = ratio[:, channels].mean(axis=1)
        totals = np.append(0, np.cumsum(ratio - _CHANCE - _FAINT * np.quantile(ratio[core], 0.9)))
        stop = int((totals - np.minimum.accumulate(totals)).argmax())
        first = int(totals[: stop + 1].argmin())
        if stop - first > (most := motif.cycle or self.longest):
            first = int((totals[most:] - totals[:-most]).argmax())
            stop = first + most
        if stop - first < _LENGTHS[0] // 2:
            first, stop = length, 2 * length
        return steps[inside[:, first] & inside[:, stop - 1], first:stop], channels


def _matches(lines: Array, lost: Array, series: Array, prototype: Array, width: int) -> Array:
    """Correlate `prototype`, stretched to `width`, with the window centred on each step."""
    shape = _unit(prototype[((np.arange(width) + 0.5) * len(prototype) / width).astype(int)])
    products = scipy.signal.oaconvolve(lines, shape[::-1], "valid", axes=0).sum(axis=1)
    energy = (_sums(lines**2, width) - _sums(lines, width) ** 2 / width).sum(axis=1)
    usable = series[: len(energy)] == series[width - 1 :]
    usable &= _sums(lost, width) < (1 - _OBSERVED) * width
    matches = (usable * products / np.sqrt(energy.clip(0) + 1e-8 * width)).clip(max=1)
    return np.pad(matches.astype(np.float32), (width // 2, (width - 1) // 2))


def _period(line: Array, series: Array, matches: Array, length: int) -> float:
    """The usual gap between peaks of `line` that are nearly as high as `matches`, or 0."""
    height = np.median(matches)
    turns, _ = scipy.signal.find_peaks(line, 0.8 * height, prominence=height / 2, wlen=2 * length)
    gaps = np.sort(np.diff(turns)[np.diff(series[turns]) == 0])
    if len(gaps) <= len(matches) / 2:
        return 0
    return float(gaps[np.abs(np.log(gaps / gaps[len(gaps) // 2])) < 0.3].mean())


def _recurring(x: torch.Tensor, inside: Array, taps: int) -> Iterator[tuple[float, int]]:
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
    best = np.sort(peaks.numpy().T)[:, -2 : -_EXAMPLES - 2 : -1]  # the very best is its own window
    net = _net(_gains(best, taps, chance[:, None]), len(points)).max(axis=1, initial=-_MOTIF_COST)
    gains = np.where(net > 0, net * _breadth(prototypes.numpy()), net)
    yield from zip(gains, centres, strict=True)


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
