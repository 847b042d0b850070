"""The search for one motif: from a window to its matches, and from those to a better window."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import scipy
import torch

from prosar_models.io.inputs import Array
from prosar_models.motifs import cycles
from prosar_models.motifs.matching import (
    EXAMPLES,
    breadth,
    correlations,
    match_gains,
    net_gains,
    recurring,
    sampled_median,
    spacing_of,
    unit_windows,
    usual_gap,
    window_steps,
)

SHORTEST = 6
LONGEST = 1024
_LENGTHS = (12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, LONGEST)
_SEARCHED_VALUES = 200_000  # beyond this, candidates are cut from evenly spaced stretches
_SEARCHED_STEPS = 4000  # but from this many steps, however many channels there are
_STRETCHES = 16
_ROUNDS = 3  # of averaging the matches and matching again
_SCALES = tuple(1.1**power for power in range(-4, 5))  # by which an occurrence may be stretched
_STRETCH_COST = 10.0  # nats for each unit of the scale's logarithm
_WEAKEST = 0.5  # the share of a good occurrence's gain that another must have
_GOOD = 0.95  # the correlation that counts as good, however exact the best are
_CHANCE = 2.0  # the signal-to-noise ratio that a step of a motif's mean must exceed
_FAINT = 0.008  # and the share of the motif's strongest steps
_FIRST_MATCHES = 8  # averaged where no match stands out yet
_SELF_MATCH = 0.6  # nats a point that a mean gains from the windows that shaped it
_TAKEN_WEIGHT = 10  # or a long window around an earlier motif would recur too
_CYCLE_SPACING = 4  # steps averaged before prewhitening, in the search for a period
_TAIL = 0.005  # the share of values clipped at each end there, as spikes would hide it
_CYCLE_LEFT = 0.7  # subtracting a cycle must leave less than this share of the variance


class Motif(NamedTuple):
    gain: float
    channels: Array
    period: int  # 0 unless it repeats without a break
    starts: Array
    stops: Array
    correlations: Array


class Search:
    """All series end to end, `x` (steps, channels), and what motifs have taken of them.

    Attributes
    ----------
    series, step : (steps,), where each step came from
    taken : bool (steps, channels)
    longest_in : (channels,), the longest candidate that could be more than a part of a cycle
    """

    def __init__(self, x: Array, *, refine: bool) -> None:
        inside = np.maximum.accumulate(np.isfinite(x[:, ::-1]).any(axis=2), axis=1)[:, ::-1]
        self.series, self.step = np.nonzero(inside)
        means = np.nansum(x, axis=1) / np.isfinite(x).sum(axis=1).clip(1)
        self.x = (x[inside] - means[self.series]).astype(np.float32)
        self.taken = np.zeros(self.x.shape, dtype=bool)
        self.longest_in = np.full(self.x.shape[1], np.inf)
        self._refine, self.whitened = refine, cache(self._whitened)
        self.limit_lengths(SHORTEST, LONGEST)

    def limit_lengths(self, shortest: int, longest: int) -> None:
        self.shortest = shortest
        self.longest = min(longest, len(self.x) // 2, int(self.step.max(initial=0)) + 1)

    def subtract_cycles(self, longest: int) -> list[Motif]:
        """Find each channel's cycle, of up to `longest` steps, and take it out of `x`."""
        self.limit_lengths(SHORTEST, longest)
        if self.longest < _LENGTHS[0]:
            return []
        found: list[Motif] = []
        each = [(channel, self._cycle(channel)) for channel in range(self.x.shape[1])]
        for channel, (cycle, period) in ((channel, pair) for channel, pair in each if pair):
            found.append(cycle)
            line = self.x[:, channel]
            left = line - cycles.seasonal_median(line, self.series, period)
            smaller = np.nansum(left**2) < _CYCLE_LEFT * np.nansum(line**2)
            throughout = len(cycle.starts) * period > len(line) / 2
            # Turns of uneven length leave a periodic remainder, which would pass for motifs.
            even = cycles.period(left, self.series, 2 * cycle.period) is None
            if smaller and throughout and even:
                self.x[:, channel] = left
            else:
                self.set_aside(cycle)
        self.whitened.cache_clear()
        return found

    def set_aside(self, motif: Motif) -> None:
        """A cycle leaves its steps free, for the shorter shapes that ride on it."""
        if motif.period:
            self.longest_in[motif.channels] = motif.period / 2
        else:
            for start, stop in zip(motif.starts, motif.stops, strict=True):
                self.taken[start:stop, motif.channels] = True

    def _cycle(self, channel: int) -> tuple[Motif, float] | None:
        """A channel's cycle and its exact period. Prewhitening shows one that levels would hide."""
        for line in (self.x[:, channel], self.whitened(_CYCLE_SPACING)[:, channel]):
            line = line.clip(*np.nanquantile(np.append(line, 0), [_TAIL, 1 - _TAIL]))
            period = cycles.period(line, self.series, self.longest)
            if period is None or (length := round(period)) < SHORTEST:
                continue
            if turns := cycles.turns(line, self.series, length):
                starts, matches = turns
                gain = match_gains(matches, length / spacing_of(length), 0).sum()
                gain *= spacing_of(length) ** 0.5
                channels = np.array([channel])
                return Motif(gain, channels, length, starts, starts + length, matches), period
        return None

    def _whitened(self, spacing: int) -> Array:
        """Moving means, prewhitened by an AR(1) filter so that slow drift matches as no motif."""
        known = np.isfinite(self.x)
        sums, counts = (
            scipy.ndimage.uniform_filter1d(part, spacing, axis=0)
            for part in (np.nan_to_num(self.x), known.astype(np.float32))
        )
        means = sums / np.where(known, counts, np.nan)
        before = np.where(self.step[:, None] < spacing, np.nan, np.roll(means, spacing, axis=0))
        # Medians give the background's autocorrelation, whatever the size of a few events.
        apart, along = (
            sampled_median((v - sampled_median(v)) ** 2) for v in (means - before, means + before)
        )
        left = means - before * ((along - apart) / np.fmax(along + apart, 1e-12)).clip(0, 1)
        return np.asarray(left - sampled_median(left), dtype=np.float32)

    def candidates(self) -> Iterator[tuple[float, int, int, int]]:
        """The (gain, channel, start, length) of prototypes that are cut at random."""
        steps, channels = self.x.shape
        searched = np.arange(steps)
        if steps > (most := max(_SEARCHED_STEPS, _SEARCHED_VALUES // channels)):
            starts = np.linspace(0, steps - most // _STRETCHES, _STRETCHES).astype(int)
            searched = window_steps(starts, most // _STRETCHES).ravel()
        lengths = [length for length in _LENGTHS if self.shortest <= length <= self.longest]
        for length in lengths or [self.longest] * (self.shortest <= self.longest):
            spacing = spacing_of(length)
            points = torch.from_numpy(self.whitened(spacing)[searched[::spacing]])
            starts = searched[::spacing] - length // 2
            inside = self.step.take(starts + length - 1, mode="clip") >= length - 1
            inside &= (starts >= 0) & (starts <= steps - length)
            for channel in range(channels):
                x = points[None, :, channel, None]
                for gain, centre in recurring(x, inside, length // spacing):
                    yield gain * spacing**0.5, channel, starts[centre], length

    def grown(self, channel: int, start: int, length: int) -> Motif | None:
        """From one window to a motif: find its likes, fit their span and channels, and again."""
        motif = self.located(start + np.arange(length)[None], np.array([channel]), (1.0,))
        for _ in range(_ROUNDS):
            if motif:
                examples, channels = self.spanned(motif)
                scales = (1.0,) if motif.period else _SCALES
                motif = self.located(examples if self._refine else examples[:1], channels, scales)
        return motif if motif and motif.gain > 0 else None

    def located(self, examples: Array, channels: Array, scales: Sequence[float]) -> Motif | None:
        """Where the mean of the `examples` (windows, steps) recurs, at any of these time scales."""
        if not examples.size:
            return None
        length = examples.shape[1]
        spacing = spacing_of(length)
        values, hop = self.whitened(spacing)[:, channels], max(1, spacing // 2)
        prototype = unit_windows(unit_windows(np.nan_to_num(values[examples])).mean(axis=0))
        lost = (np.isnan(values[::hop]) + _TAKEN_WEIGHT * self.taken[::hop, channels]).mean(axis=1)
        lines, series = np.nan_to_num(values[::hop]).astype(np.float64), self.series[::hop]
        stretched = np.clip(np.multiply(scales, length), self.shortest, self.longest)
        widths = np.unique(np.rint(stretched / hop).astype(int)).clip(2, len(lines))
        each = np.array([correlations(lines, lost, series, prototype, width) for width in widths])
        chance = np.square(each).sum() / max(1, np.count_nonzero(each))
        points, places = len(channels) * length / spacing, len(values) / spacing
        stretches = np.abs(np.log(widths * hop / length))[:, None]
        fits = match_gains(each, points, chance) - _STRETCH_COST * stretches
        fit = fits.max(axis=0)
        centres = scipy.signal.find_peaks(fit, 1, distance=max(1, 0.9 * length / hop))[0]
        if len(centres) < 2:
            return None
        centres = centres[np.argsort(-fit[centres], kind="stable")]
        gains = fit[centres]
        # A window matches itself, and several match the mean that they have shaped.
        alone = len(examples) == 1
        net = (
            net_gains(gains[1:], places)
            if alone
            else net_gains(gains, places)[1:] - _SELF_MATCH * points
        )
        if net.max() <= 0 and len(scales) > 1:
            return None
        # A faint shape may show only once its first matches are averaged.
        count = 2 + net.argmax() if net.max() > 0 else min(_FIRST_MATCHES, len(centres))
        good = min(gains[max(1, count // 8)], match_gains(np.array(_GOOD), points, chance))
        centres = centres[:count][gains[:count] >= _WEAKEST * good]
        best = fits[:, centres].argmax(axis=0)
        matches, starts = each[best, centres], (centres - widths[best] // 2) * hop
        dense = len(centres) * length > len(values) / 2
        gap = usual_gap(each[len(each) // 2], series, matches, length) if dense else 0
        period = round(hop * gap)
        # Averaging hides some of a long motif's evidence, and noise with heavy tails makes spikes.
        worth = net.max() * spacing**0.5 * float(breadth(prototype.ravel()))
        lengths = np.where(np.abs(widths[best] * hop - length) < hop, length, widths[best] * hop)
        lengths = lengths.clip(self.shortest, self.longest)
        ends = np.searchsorted(self.series, self.series[starts], "right")
        return Motif(worth, channels, period, starts, np.minimum(starts + lengths, ends), matches)

    def spanned(self, motif: Motif) -> tuple[Array, Array]:
        """The steps (occurrences, length) and channels over which a motif's occurrences agree."""
        starts, lengths = motif.starts[:EXAMPLES, None], (motif.stops - motif.starts)[:EXAMPLES]
        length = int(np.median(lengths))
        steps = starts + np.outer(lengths, np.arange(-length, 2 * length)) // length
        clipped = steps.clip(0, len(self.x) - 1)
        inside = (steps == clipped) & (self.series[clipped] == self.series[starts])
        windows = np.nan_to_num(self.whitened(spacing_of(length))[clipped]) * inside[..., None]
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
        most = min(motif.period or self.longest, self.longest)
        if not self.shortest <= stop - first <= most:
            span = min(max(stop - first, self.shortest), most)
            first = int((totals[span:] - totals[:-span]).argmax())
            stop = first + span
        return steps[inside[:, first] & inside[:, stop - 1], first:stop], channels
