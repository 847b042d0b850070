"""Random convolution features: how often short shapes occur, at every scale of time."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from prosar_dtw import series_lengths, take_steps

_TAPS = 9  # as in MiniRocket
_MAX_MIXED_CHANNELS = 9  # likewise
_MOST_POSITIONS = 512  # a proportion is known to about 2% from that many
_POSITIONS_PER_TAP = 4  # a smoothed series changes little between closer ones
_LEVELS = 4  # thresholds that share one filter's responses
_LEVEL_SAMPLE = 1024  # responses sorted for their quantiles
# The narrowest and the widest ramp, in units of the responses' spread.
_RAMP_WIDTHS = (0.02, 0.4)
_WHITENING_FLOOR = 0.01  # so no shape is amplified over ten times more than another
_FINE = 256  # places within a slot; whole numbers fall alike on every device
_GOLDEN = (math.sqrt(5) - 1) / 2


def reading_positions(time: int) -> tuple[int, ...]:
    """Count the places where each scale is read. The coarsest filters about span a series."""
    scales = 1 + max(0, int(math.log2((time - 1) / (_TAPS - 1)) + 0.25))
    spacings = (max(1, 2**scale // _POSITIONS_PER_TAP) for scale in range(scales))
    return tuple(min(_MOST_POSITIONS, math.ceil(time / spacing)) for spacing in spacings)


class RandomConvolutions(nn.Module):
    """Random filters that sum to zero, and the share of the time that each exceeds four levels.

    The idea is MiniRocket's (Dempster et al., 2021). Here a scale smooths the series before it
    spreads the taps, so noise does not alias, and each level is a ramp of its own width.
    """

    filters: Tensor
    levels: Tensor
    widths: Tensor

    def __init__(self, features: int, channels: int, positions: tuple[int, ...]) -> None:
        super().__init__()
        self.positions, self.channels = positions, channels
        scales = len(self.positions)
        count = max(1, features // (scales * _LEVELS))
        self.features = scales * _LEVELS * count

        filters = torch.randn(scales, count, _TAPS, channels)
        mixed = (min(channels, _MAX_MIXED_CHANNELS) + 1) ** torch.rand(scales, count, 1, 1)
        used = torch.rand(scales, count, 1, channels).argsort(dim=3) < mixed.long()
        self.register_buffer("filters", (filters - filters.mean(dim=2, keepdim=True)) * used)
        # Until `place_levels`, these are quantiles, and widths in units of the responses' spread.
        shape, (sharp, soft) = (scales, _LEVELS, count), _RAMP_WIDTHS
        quantiles = (torch.arange(_LEVELS)[:, None] + torch.rand(shape)) / _LEVELS
        self.register_buffer("levels", quantiles)
        self.register_buffer("widths", sharp * (soft / sharp) ** torch.rand(shape))

    @torch.no_grad()
    def whiten(self, batches: Sequence[Tensor]) -> None:
        """Make the filters respond as much to the rare shapes of some series as to common ones.

        Smooth series vary mostly in slope, so all random filters would otherwise measure that.
        """
        products = torch.zeros(len(self.positions), _TAPS, _TAPS, dtype=torch.float64)
        for x in batches:
            for scale, patches in enumerate(self._patches(x)):
                shapes = (patches - patches.mean(dim=2, keepdim=True)).movedim(2, 0).flatten(1)
                products[scale] += (shapes @ shapes.T).cpu()
        energy, axes = torch.linalg.eigh(products)
        gain = (energy / (energy[:, -1:] + 1e-30) + _WHITENING_FLOOR).rsqrt()
        whitening = (axes * gain[:, None] @ axes.mT).to(self.filters)
        self.filters.copy_(whitening[:, None] @ self.filters)

    @torch.no_grad()
    def place_levels(self, batches: Sequence[Tensor]) -> None:
        """Move the levels to quantiles of the responses to some series. Call it once."""
        found = [[r.flatten(0, 1) for r in self._responses(x)] for x in batches]
        for scale, parts in enumerate(zip(*found, strict=True)):
            every = torch.cat(parts)
            ordered = every[:: len(every) // _LEVEL_SAMPLE | 1].T.contiguous().sort().values.T
            ranks = (self.levels[scale] * (len(ordered) - 1)).round().long()
            self.levels[scale] = ordered.gather(0, ranks)
            self.widths[scale] = self.widths[scale] * ordered.std(dim=0, correction=0) + 1e-3

    def forward(self, x: Tensor) -> Tensor:
        """Map (series, time, inputs) to (series, features), each from -1 to 1."""
        return torch.cat(
            [
                (responses.clamp(level - width, level + width).mean(dim=1) - level) / width
                for responses, levels, widths in zip(
                    self._responses(x), self.levels, self.widths, strict=True
                )
                for level, width in zip(levels, widths, strict=True)
            ],
            dim=1,
        )

    def _responses(self, x: Tensor) -> Iterator[Tensor]:
        """Yield (series, positions, filters) for each scale, from the finest."""
        for patches, filters in zip(self._patches(x), self.filters, strict=True):
            yield patches.flatten(2) @ filters.flatten(1).T

    def _patches(self, x: Tensor) -> Iterator[Tensor]:
        """Yield (series, positions, taps, channels) for each scale."""
        lengths = series_lengths(x)[:, None]
        margin = (_TAPS + 1) * 2 ** len(self.positions) // 4
        smooth = F.pad(x[..., : self.channels].nan_to_num(), (0, 0, margin, margin))
        taps = torch.arange(_TAPS, device=x.device) - _TAPS // 2
        for scale, count in enumerate(self.positions):
            half = 2**scale // 2
            if half:
                smooth = (smooth[:, :-half] + smooth[:, half:]) / 2
            # A golden-ratio sequence jitters the grid, which could otherwise alias a period.
            slot = torch.arange(count, device=x.device)
            fine = _FINE * slot + (_FINE * ((slot * _GOLDEN) % 1)).long()
            centres = fine * lengths // (_FINE * count)
            steps = centres[..., None] + taps * 2**scale + margin - half
            yield take_steps(smooth, steps.flatten(1)).unflatten(1, (count, -1))
