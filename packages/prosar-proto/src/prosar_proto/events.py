"""Short events at any position, found by their matches with short prototypes."""

from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from prosar_proto.short import ShortPrototypes, doubling_lengths, standardised

_PROTOTYPES, _TAPS = 8, 8
_SHORTEST, _LONGEST_SHARE = 8, 10
_CELLS = 150  # the resolution of a segment's ends, as parts of a series
_SMOOTHED_CELLS, _BRIDGED_CELLS = 1, 5
_USUAL_WINDOWS = 64  # enough for a median
_PEAK_SHARE = 0.3
_QUIET_SHARE = 1e-3
_SPARSE_OVERLAP, _MOST_OVERLAP, _POOR_FIT = 0.15, 0.3, 0.5


class EventFinder(nn.Module):
    """Marks where a series of about `time` steps matches short prototypes far above its usual.

    Each match is measured against the same prototype's median match in that series, so noise of
    any colour, drift and cycles all count as background.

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
        self.register_load_state_dict_post_hook(_read_verdict)  # type: ignore[no-untyped-call]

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
        _read_verdict(self)
        return self

    @torch.no_grad()
    def forward(self, x: Tensor) -> Tensor:
        """Map (series, time, channels), NaN where missing, to a bool mask (series, time)."""
        mask = _marked(self._evidence(x)).repeat_interleave(self.cell, dim=1)
        return mask[:, : x.shape[1]] & ~x.isnan().all(dim=2)

    def _evidence(self, x: Tensor) -> Tensor:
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


def _peak(evidence: Tensor) -> Tensor:
    return evidence.nan_to_num().amax(dim=1, keepdim=True)


def _marked(evidence: Tensor) -> Tensor:
    """Mark the cells well on the way from a series' median to its peak, bridging short dips."""
    usual, peak = evidence.nanmedian(dim=1, keepdim=True).values, _peak(evidence)
    above = evidence >= usual.lerp(peak, _PEAK_SHARE).maximum((usual * peak).sqrt())
    span = 2 * _BRIDGED_CELLS + 1
    widened = F.max_pool1d(F.pad(above.float(), (span - 1, span - 1)), span, 1)
    return F.max_pool1d(-widened, span, 1) < 0


def _read_verdict(finder: EventFinder, *_: Any) -> None:
    """Keep it as a plain bool, so that a training step need not wait for the device."""
    finder.applies = bool(finder.sparse)
