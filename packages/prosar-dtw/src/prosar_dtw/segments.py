"""Semantic segments: the stretches of a series that its best prototype explains."""

from dataclasses import dataclass, fields
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from prosar_dtw.api import match
from prosar_dtw.autocast import without_autocast
from prosar_dtw.inputs import as_batch, like
from prosar_dtw.steps import lengths_of, observed_steps, resample, take_steps

_MAX_STEPS_PER_PROTOTYPE_STEP = 4
_MAX_RUN = 3
_WINDOWS_PER_SERIES = 12
_QUIET_SHARE = 0.02
_TINY = 1e-30


@dataclass(frozen=True)
class Segmentation:
    """How each series aligns with its best prototype. Arrays or tensors, as the input was.

    Attributes
    ----------
    mask : bool (series, time)
        The steps inside a semantic segment.
    lengths : int (series,)
        The steps of each series, without its padding.
    prototype : int (series,)
        The index of the best prototype.
    distance : (series,)
        The DTW distance between `reduced` and that prototype.
    shift : (series, time)
        By how many steps the series lags the prototype at each step.
    reduced : (series, steps, channels)
        The series at the resolution at which it was matched.
    path : int (series, steps + length - 1, 2)
        Pairs of (step of `reduced`, step of the prototype), padded with -1.
    warped : (series, length, channels)
        The series on the prototype's time axis; NaN where it has no value.
    warped_mask : (series, length)
        The share of each step of `warped` that comes from a segment.
    extent : int (series,)
        The steps that set the scale of re-timing: the series', or those of a short event in it.
    """

    mask: Any
    lengths: Any
    prototype: Any
    distance: Any
    shift: Any
    reduced: Any
    path: Any
    warped: Any
    warped_mask: Any
    extent: Any


@dataclass(frozen=True)
class SegmentRule:
    """Which aligned steps count as semantic.

    Attributes
    ----------
    threshold : float
        The largest share of a stretch's variance that the prototype may leave unexplained.
    min_share : float
        The share of each series that is kept however poor the match: its best part.
    mutual_information : bool
        Also cut stretches that share little information with the prototype (section 3.2.1a).
    band : int or None
        Sakoe-Chiba radius, in matched steps.
    """

    threshold: float = 0.3
    min_share: float = 0.25
    mutual_information: bool = False
    band: int | None = None

    def __post_init__(self) -> None:
        if not (0 <= self.threshold <= 100 and 0 <= self.min_share <= 1 and (self.band or 0) >= 0):
            raise ValueError(
                "threshold must be from 0 to 100, min_share from 0 to 1, band 0 or more"
            )


@without_autocast()
def segment(
    x: Any,
    prototypes: Any,
    *,
    steps: int | None = None,
    rule: SegmentRule | None = None,
    check: bool = True,
) -> Segmentation:
    """Find each series' best prototype and the segments that match it (sections 3.2.1a, D.3).

    A step is semantic when the path runs near the diagonal there and the prototype explains
    most of the series' variance around it, which does not depend on the data's scale.

    Parameters
    ----------
    x : (series, time, channels)
    prototypes : (prototypes, length, channels), with no missing values
    steps : int, optional
        Match every series at this resolution. By default long series are averaged down to four
        times the prototypes' length, which keeps the cost linear in their own.
    rule : SegmentRule, optional
    check : bool
        False trusts that the inputs are float32 tensors and never waits for the device.
    """
    series, bank = (as_batch(x), as_batch(prototypes)) if check else (x, prototypes)
    if check:
        bank = bank.to(series)
        if bank.isnan().any():
            raise ValueError("prototypes must be of one length and have no missing values")
        if steps is not None and steps < 1:
            raise ValueError(f"steps must be at least 1, got {steps}")
    rule = rule or SegmentRule()
    time, length = series.shape[1], bank.shape[1]
    steps = steps or min(time, _MAX_STEPS_PER_PROTOTYPE_STEP * length)
    observed = observed_steps(series)
    lengths = lengths_of(observed)
    reduced = resample(series, steps, lengths)
    best = match(reduced, bank, band=rule.band, check=check)

    # Padding (-1) goes to an extra slot, which is dropped.
    own, other = best.path[..., 0] % (steps + 1), best.path[..., 1] % (length + 1)
    position, own_run = _mean_by_step(other.to(series.dtype)[..., None], own, steps)
    position = position[..., 0].nan_to_num()  # a series with no values has no path
    nearest = position.round().long()
    guide = take_steps(bank.index_select(0, best.prototype), nearest)
    other_run = torch.zeros_like(own_run[:, :1]).repeat(1, length + 1, 1)
    other_run.scatter_add_(
        1, other[..., None], torch.ones_like(other, dtype=series.dtype)[..., None]
    )
    stalled = (take_steps(other_run, nearest) > _MAX_RUN * max(1, steps / length)) | (
        own_run > _MAX_RUN * max(1, length / steps)
    )
    kept = _semantic_steps(reduced, guide, stalled[..., 0], rule)
    along_path = take_steps(torch.cat([reduced, kept[..., None]], dim=2), own.clamp(max=steps - 1))
    warped, _ = _mean_by_step(along_path, other, length)

    time_index = torch.arange(time, device=series.device)
    step_of = (((time_index + 1) * steps - 1) // lengths[:, None]).clamp(max=steps - 1)
    diagonal = torch.linspace(0, length - 1, steps, device=series.device, dtype=series.dtype)
    lag = (diagonal - position) * (lengths[:, None] / length)
    result = Segmentation(
        mask=kept.gather(1, step_of) & observed,
        lengths=lengths,
        prototype=best.prototype,
        distance=best.distance,
        shift=lag.gather(1, step_of),
        reduced=reduced,
        path=best.path,
        warped=warped[..., :-1],
        warped_mask=warped[..., -1].nan_to_num(),
        extent=lengths,
    )
    return Segmentation(*(like(getattr(result, field.name), x) for field in fields(result)))


def _mean_by_step(values: Tensor, step: Tensor, steps: int) -> tuple[Tensor, Tensor]:
    """Average `values` (series, path, channels) over the path's cells at each step; count them."""
    stacked = torch.cat([values.nan_to_num(), (~values.isnan()).to(values.dtype)], dim=2)
    sums = stacked.new_zeros(len(values), steps + 1, stacked.shape[2])
    sums.scatter_add_(1, step[..., None].expand_as(stacked), stacked)
    total, count = sums[:, :steps].chunk(2, dim=2)
    return total / count, count


def _semantic_steps(x: Tensor, guide: Tensor, stalled: Tensor, rule: SegmentRule) -> Tensor:
    """Mark the steps (series, steps) of `x` that the aligned prototype `guide` explains."""
    steps = x.shape[1]
    reach = steps // (2 * _WINDOWS_PER_SERIES)
    window = 2 * reach + 1
    centred = x - x.nanmedian(dim=1, keepdim=True).values  # the background's level
    errors = torch.stack([x - guide, centred], dim=1).square().nansum(dim=3)
    cost, energy = F.avg_pool1d(errors, window, 1, reach).unbind(dim=1)
    cost = cost + _QUIET_SHARE * energy.mean(dim=1, keepdim=True)  # a match of nothing is no match
    unexplained = cost / (cost + energy + _TINY)  # cost / energy, squashed into [0, 1]
    score = unexplained + stalled * 0.1
    if rule.mutual_information:
        score = score + (_gaussian_information(x, guide, max(reach, 2)) < 0.5)
    # A running maximum, then minimum, removes every segment shorter than the window.
    score = -F.max_pool1d(-F.max_pool1d(score, window, 1, reach), window, 1, reach)
    floor = score.kthvalue(max(1, round(rule.min_share * steps)), dim=1, keepdim=True).values
    return score <= floor.clamp(min=rule.threshold / (1 + rule.threshold))


def _gaussian_information(x: Tensor, guide: Tensor, reach: int) -> Tensor:
    """Estimate the local mutual information in nats, (series, steps), from the correlation."""

    def local_mean(values: Tensor) -> Tensor:
        return F.avg_pool1d(values, 2 * reach + 1, 1, reach, count_include_pad=False)

    a, b = (v - local_mean(v) for v in (x.where(~x.isnan(), guide).mT, guide.mT))
    ab, aa, bb = local_mean(torch.stack([a * b, a * a, b * b], dim=1).sum(dim=2)).unbind(dim=1)
    return -0.5 * torch.log1p(-(ab * ab / (aa * bb + _TINY)).clamp(max=0.999))
