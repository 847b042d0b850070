"""Short events at any position, found by their matches with short prototypes."""

from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from prosar_proto.short import ShortPrototypes, doubling_lengths, standardised

_PROTOTYPES = 8  # at each length; they need only cover the coarse shapes of eight points
_TAPS = 8
_SHORTEST = 8
_LONGEST_SHARE = 10  # a longer prototype would blur the ends of an event
_CELLS = 150  # the resolution of a segment's ends, as parts of a series
_SMOOTHED_CELLS = 1  # to either side
_BRIDGED_CELLS = 5  # an oscillation's zero crossings must not split its event
_USUAL_WINDOWS = 64  # enough for a median
_PEAK_SHARE = 0.3  # of the way from the median to the peak; an event's weaker ends stay in
_QUIET_SHARE = 1e-3  # of the mean power; the median is 0 on a noiseless background
# Events that overlap between series are at fixed places, where whole-series prototypes find them.
_SPARSE_OVERLAP = 0.15
_MOST_OVERLAP = 0.3
_POOR_FIT = 0.5  # the explained variance below which the larger overlap is allowed


class EventFinder(nn.Module):
    """Marks where a series of about `time` steps matches short prototypes unusually strongly.

    The prototypes act as matched filters. Each one's output power is divided by its median in that
    series, so noise of any colour, drift and cycles all count as background.

    Attributes
    ----------
    applies : bool
        Whether `fit` found that events serve the data better than prototypes of whole series.
    """

    sparse: Tensor

    def __init__(self, time: int, channels: int) -> None:
        super().__init__()
        lengths = doubling_lengths(_SHORTEST, time // _LONGEST_SHARE)
        self.scales = [
            ShortPrototypes(length, channels, count=_PROTOTYPES, taps=_TAPS, standardise=False)
            for length in lengths
        ]
        self.bank = nn.ModuleList(self.scales)
        self.cell, self.applies = max(1, time // _CELLS), False
        self.register_buffer("sparse", torch.tensor(False))
        self.register_load_state_dict_post_hook(_cache_applies)  # type: ignore[no-untyped-call]

    @torch.no_grad()
    def fit(self, x: Tensor, *, explained: float = 0.0) -> Self:
        """Learn the prototypes from standardised series `x`, and decide whether it `applies`.

        It does if the events of two series seldom overlap. They may overlap more if prototypes of
        whole series have `explained` little of the variance.
        """
        for scale in self.scales:
            scale.fit(x)
        marked = self(x).float()
        series = marked.sum(dim=0)
        overlap = (series * (series - 1)).sum() / (marked.sum() * (len(x) - 1))
        self.sparse.copy_(overlap < (_MOST_OVERLAP if explained < _POOR_FIT else _SPARSE_OVERLAP))
        _cache_applies(self)
        return self

    @torch.no_grad()
    def forward(self, x: Tensor) -> Tensor:
        """Map (series, time, channels), NaN where missing, to a bool mask (series, time)."""
        mask = _marked(self._excess_power(x)).repeat_interleave(self.cell, dim=1)
        return mask[:, : x.shape[1]] & ~x.isnan().all(dim=2)

    def _excess_power(self, x: Tensor) -> Tensor:
        """How far the best match exceeds its usual size, over lengths: (series, cells)."""
        centred = (x - x.nanmedian(dim=1, keepdim=True).values).nan_to_num().mT
        total = torch.where(x.isnan().all(dim=2), torch.nan, 0.0)
        steps = torch.arange(x.shape[1], device=x.device)
        for scale in self.scales:
            stride = scale.length // 4
            points, observed = scale.windows(x, stride=stride)
            # Windows have lost their level, which is matched apart: drift would drown every shape.
            quarters = (
                F.pad(centred, (2 * stride, 3 * stride)).unfold(2, stride, stride).mean(dim=3)
            )
            level = F.avg_pool1d(quarters, 4, 1)
            matches = standardised(scale.prototypes, 0) @ points.mT
            power = torch.cat([matches, level[:, :, None, : points.shape[2]]], dim=2).square()
            power = power.masked_fill_(observed[:, :, None] == 0, torch.nan)
            sample = power[..., :: max(1, power.shape[3] // _USUAL_WINDOWS)]
            usual = sample.nanmedian(dim=3, keepdim=True).values
            usual = usual + _QUIET_SHARE * sample.nanmean(dim=3, keepdim=True) + 1e-6
            best = power.div_(usual).nan_to_num_().amax(dim=(1, 2))
            total += best[:, ((steps + stride // 2) // stride).clamp(max=best.shape[1] - 1)]
        cells = F.pad(total, (0, -len(steps) % self.cell), value=torch.nan)
        cells = cells.unflatten(1, (-1, self.cell)).nanmean(dim=2)
        near = F.pad(cells, (_SMOOTHED_CELLS,) * 2, value=torch.nan)
        smooth: Tensor = near.unfold(1, 2 * _SMOOTHED_CELLS + 1, 1).nanmean(dim=2)
        return smooth.where(~cells.isnan(), cells)


def _peak(power_ratio: Tensor) -> Tensor:
    return power_ratio.nan_to_num().amax(dim=1, keepdim=True)


def _marked(power_ratio: Tensor) -> Tensor:
    """Mark the cells well on the way from a series' median to its peak, bridging short dips."""
    usual, peak = power_ratio.nanmedian(dim=1, keepdim=True).values, _peak(power_ratio)
    above = power_ratio >= usual.lerp(peak, _PEAK_SHARE).maximum((usual * peak).sqrt())
    span = 2 * _BRIDGED_CELLS + 1
    widened = F.max_pool1d(F.pad(above.float(), (span - 1, span - 1)), span, 1)
    return F.max_pool1d(-widened, span, 1) < 0


def _cache_applies(finder: EventFinder, *_: Any) -> None:
    """Keep it as a plain bool, so that a training step need not wait for the device."""
    finder.applies = bool(finder.sparse)
