"""Short prototypes: the shapes that each channel's windows take, at several lengths."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

ROUNDS = 3
TAPS = 32
FLOOR = 0.01
_WINDOWS_A_PROTOTYPE = 16  # sampled for k-means: enough for a mean
_FEWEST_WINDOWS = 4096  # so that a rare shape is among them
_CELLS_AT_ONCE = 1 << 19  # distances that stay in the processor's cache
_POINTS_AT_ONCE = 1 << 17  # likewise for windows, of which there are several copies
_TINY = 1e-12


class ShortPrototypes(nn.Module):
    """For each channel, `count` prototypes of its windows of `length` steps.

    Inputs are (series, time, channels), scaled to a spread near 1, with NaN where a value is
    missing. Window ``i`` starts at step ``i * stride - length // 2``, so it is centred on step
    ``i * stride``, and there are ``ceil(time / stride)`` of them.

    Parameters
    ----------
    taps : int
        A longer window is averaged down to this many points; `length` is rounded down to fit.
    standardise : bool
        Every window loses its level. With this it loses its spread too, and only shape counts.
    floor : float
        Added in quadrature to a window's spread, so that a flat one does not become noise.

    Attributes
    ----------
    prototypes : (channels, count, taps)
    """

    prototypes: Tensor

    def __init__(
        self,
        length: int,
        channels: int,
        *,
        count: int,
        taps: int = TAPS,
        standardise: bool = True,
        floor: float = FLOOR,
    ) -> None:
        super().__init__()
        if min(length, channels, count, taps) < 1:
            raise ValueError("the length, channels, count and taps must each be at least 1")
        self.taps = min(taps, length)
        self.spacing = length // self.taps
        self.length = self.taps * self.spacing
        self.standardise, self.floor = standardise, floor
        self.register_buffer("prototypes", torch.zeros(channels, count, self.taps))

    @torch.no_grad()
    def fit(self, x: Tensor, *, rounds: int = ROUNDS, rare: float = 0.0, seed: int = 0) -> Self:
        """Cut prototypes from random windows of `x`, then refine them by `rounds` of k-means.

        With ``rounds=0`` they stay as they were cut: the control. A channel uses only its most
        complete windows, and prototypes repeat if those are too few. The share `rare` of them
        is then cut from the windows that the rest serve worst, which k-means would average away.
        """
        count = self.prototypes.shape[1]
        seen = x.isfinite().any(dim=2)
        ends = functional.pad(seen, self._margins).unfold(1, self.length, 1)
        inside = ends[..., 0] & ends[..., -1]
        places = (inside if inside.any() else seen).nonzero()
        if not len(places):
            raise ValueError("prototypes need data, and every value is missing")
        order = torch.randperm(len(places), generator=torch.Generator().manual_seed(seed))
        series, step = places[
            order[: max(_FEWEST_WINDOWS, _WINDOWS_A_PROTOTYPE * count)].to(x.device)
        ].T
        points, observed = self._prepared(
            *(part.transpose(0, 1)[:, series, step] for part in self._unfolded(x, 1))
        )
        usable = observed >= observed.amax(dim=1, keepdim=True) - 1e-6
        spare = min(int(rare * count), points.shape[1])
        centres = refined_prototypes(points, count - spare, rounds=rounds, usable=usable)
        if spare:
            misfit = _least_squares(points, centres, 1)[:, 0].masked_fill(~usable, -1)
            worst = misfit.topk(spare, dim=1).indices
            found = points.take_along_dim(worst[..., None], dim=1)
            rest = torch.where(usable.gather(1, worst)[..., None], found, centres[:, :1])
            centres = torch.cat([centres, rest], dim=1)
        self.prototypes.copy_(centres)
        return self

    def windows(self, x: Tensor, *, stride: int = 1) -> tuple[Tensor, Tensor]:
        """Cut `x` into windows as the prototypes see them. Missing points take the window's mean.

        Returns
        -------
        points : (series, channels, windows, taps)
        observed : (series, channels, windows)
            The share of the window's steps that have a value; it falls to a half at the ends.
        """
        return self._prepared(*self._unfolded(x, stride))

    def correlations(self, x: Tensor, *, stride: int = 1) -> tuple[Tensor, Tensor]:
        """Correlate every window with its channel's prototypes; a flat window gives 0.

        Returns
        -------
        correlations : (series, channels, windows, count)
        observed : (series, channels, windows)
        """
        points, observed = self.windows(x, stride=stride)
        if not self.standardise:
            points = standardised(points, self.floor)
        shapes = standardised(self.prototypes, self.floor) / self.taps
        return points @ shapes.transpose(1, 2), observed

    @torch.no_grad()
    def nearest(self, x: Tensor, *, stride: int = 1, groups: int = 1) -> tuple[Tensor, Tensor]:
        """The root mean square distance from every window to its nearest prototype.

        The prototypes are taken as `groups` equal runs, each of which gives its own nearest.

        Returns
        -------
        distances : (series, channels, windows, groups)
        observed : (series, channels, windows)
        """
        sums, counts = self._unfolded(x, stride)
        distances = x.new_empty(groups, *sums.shape[:3])
        observed = x.new_empty(sums.shape[:3])
        for place in _pieces(sums.shape[:3], _POINTS_AT_ONCE // self.taps):
            # With windows along the fastest axis, every operation on their few taps is vectorised.
            points, observed[place] = self._prepared(
                *(part[place].mT.contiguous().mT for part in (sums, counts))
            )
            rows = points.permute(1, 3, 0, 2).flatten(2).mT
            squares = _least_squares(rows, self.prototypes[place[1]], groups) / self.taps
            distances[:, *place] = (
                squares.sqrt().unflatten(2, (len(points), -1)).permute(1, 2, 0, 3)
            )
        return distances.movedim(0, -1), observed

    @property
    def _margins(self) -> tuple[int, int]:
        return self.length // 2, (self.length - 1) // 2

    def _unfolded(self, x: Tensor, stride: int) -> tuple[Tensor, Tensor]:
        """Each point's sum and count, as views: (series, channels, windows, taps)."""
        lines = x.transpose(1, 2)
        step = math.gcd(stride, self.spacing)
        apart = self.spacing // step

        def unfolded(values: Tensor) -> Tensor:
            padded = functional.pad(values, self._margins)
            means = (
                functional.avg_pool1d(padded, self.spacing, step) if self.spacing > 1 else padded
            )
            return means.unfold(2, (self.taps - 1) * apart + 1, stride // step)[..., ::apart]

        if _known_to_hold(lines.sum().isfinite()):  # then one line's counts serve for all
            sums = unfolded(lines)
            return sums, unfolded(torch.ones_like(lines[:1, :1])).expand_as(sums)
        known = lines.isfinite()
        return unfolded(torch.where(known, lines, 0.0)), unfolded(known.to(x.dtype))

    def _prepared(self, sums: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
        points, observed = sums, counts.mean(dim=-1, keepdim=True)
        if not _known_to_hold((observed >= 1).all()):
            level = sums.mean(dim=-1, keepdim=True) / observed.clamp(min=_TINY)
            points = torch.where(counts > 0, sums / counts.clamp(min=_TINY), level)
        points = standardised(points, self.floor) if self.standardise else _centred(points)
        return points, observed[..., 0]


class ShortBank(nn.ModuleList):
    """`ShortPrototypes` at each of `lengths`, which share the other arguments."""

    def __init__(
        self, lengths: Iterable[int], channels: int, *, count: int, taps: int = TAPS
    ) -> None:
        super().__init__(
            ShortPrototypes(length, channels, count=count, taps=taps) for length in lengths
        )

    def __iter__(self) -> Iterator[ShortPrototypes]:
        return (scale for scale in super().__iter__() if isinstance(scale, ShortPrototypes))

    def fit(self, x: Tensor, *, rounds: int = ROUNDS, seed: int = 0) -> Self:
        """Fit every length to `x` (series, time, channels); see `ShortPrototypes.fit`."""
        for offset, scale in enumerate(self):
            scale.fit(x, rounds=rounds, seed=seed + offset)
        return self


def _known_to_hold(condition: Tensor) -> bool:
    """False where `condition` cannot be read for free: on a GPU, or while a graph is traced."""
    return condition.is_cpu and not torch.compiler.is_compiling() and bool(condition)


def doubling_lengths(shortest: int, longest: int) -> list[int]:
    """`shortest`, twice that, and so on up to `longest`; never none."""
    return [shortest << power for power in range(max(1, (longest // shortest).bit_length()))]


@torch.no_grad()
def refined_prototypes(
    points: Tensor, count: int, *, rounds: int = ROUNDS, usable: Tensor | None = None
) -> Tensor:
    """K-means on each group of `points` (groups, windows, taps): (groups, count, taps).

    It starts from the first `count` windows that are `usable` (groups, windows), so give them in
    a random order. They repeat if there are too few.
    """
    if usable is None:
        usable = torch.ones_like(points[..., 0], dtype=torch.bool)
    turn = torch.arange(count, device=points.device) % usable.sum(dim=1, keepdim=True)
    seeds = (~usable).byte().argsort(dim=1, stable=True).gather(1, turn)
    centres = points.take_along_dim(seeds[..., None], dim=1)
    weights = usable[..., None].to(points.dtype)
    owner = torch.empty_like(weights, dtype=torch.long)
    rows = functional.pad(points, (0, 1), value=1.0)
    for _ in range(rounds):
        columns = _weights(centres).mT
        for place in _pieces(points.shape[:2], _CELLS_AT_ONCE // count):
            gaps = rows[place] @ columns[place[0]]
            # On a CPU, NumPy finds the place of a minimum ten times as fast as torch.
            best = torch.from_numpy(gaps.numpy().argmin(2)) if gaps.is_cpu else gaps.argmin(dim=2)
            owner[place] = best[..., None]
        sizes = torch.zeros_like(centres[..., :1]).scatter_add_(1, owner, weights)
        sums = torch.zeros_like(centres).scatter_add_(1, owner.expand_as(points), points * weights)
        centres = torch.where(sizes > 0, sums / sizes.clamp(min=1), centres)
    return centres


def standardised(points: Tensor, floor: float = FLOOR) -> Tensor:
    """Give the last axis mean 0 and mean square 1, or less if its spread nears `floor`."""
    centred = _centred(points)
    return centred * (centred.square().mean(dim=-1, keepdim=True) + floor**2 + _TINY).rsqrt()


def _centred(points: Tensor) -> Tensor:
    return points - points.mean(dim=-1, keepdim=True)


def _least_squares(points: Tensor, centres: Tensor, groups: int) -> Tensor:
    """The squared distance to the nearest centre of each group: (channels, groups, points)."""
    least = points.new_empty(len(points), groups, points.shape[1])
    columns, weights = functional.pad(points.mT, (0, 0, 0, 1), value=1.0), _weights(centres)
    for channels, rows in _pieces(points.shape[:2], _CELLS_AT_ONCE // centres.shape[1]):
        gaps = weights[channels] @ columns[channels, :, rows]
        least[channels, :, rows] = gaps.unflatten(1, (groups, -1)).amin(dim=2)
    return (least + points.square().sum(dim=2)[:, None]).clamp(min=0)


def _weights(centres: Tensor) -> Tensor:
    """Times a point with a 1 appended, these give its squared distances less its own square."""
    return torch.cat([-2 * centres, centres.square().sum(dim=2, keepdim=True)], dim=2)


def _pieces(shape: Sequence[int], cells: int) -> Iterator[tuple[slice, ...]]:
    """Blocks of about so many `cells` that cover `shape`, as long as can be in its last axes."""
    cuts = []
    for size in reversed(shape):
        step = max(1, cells)
        cuts.append([slice(start, start + step) for start in range(0, size, step)])
        cells //= max(1, size)
    return itertools.product(*reversed(cuts))
