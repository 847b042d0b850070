"""What a loss is given: a batch, its views, and their embeddings."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor, nn

from prosar_models.encoders import Encoder

_NEIGHBOURHOODS = 20  # a token's neighbourhood reaches a twentieth of the series to either side


@dataclass(frozen=True, kw_only=True)
class Anchors:
    """The tokens at which losses between steps are read.

    Attributes
    ----------
    with_neighbours : int (series, 2 * n)
        Tokens spread over each view, and then one near each of them.
    origin : int (series, n)
        The token of the series that each anchor shows, as the view may be re-timed.
    partner : int (series, n)
        The token of `Batch.x` that shows the same: `origin`, unless that is a second view.
    far : bool (series, n, n)
        Whether neighbour j lies outside anchor i's neighbourhood.
    """

    with_neighbours: Tensor
    origin: Tensor
    partner: Tensor
    far: Tensor

    @classmethod
    def draw(
        cls,
        encoder: Encoder,
        lengths: Tensor,
        shift: Tensor,
        count: int,
        generator: torch.Generator,
    ) -> Self:
        """Spread `count` anchors over views whose step t shows step t + `shift` (series, time)."""
        tokens = encoder.token_counts(lengths)[:, None]
        series, time = shift.shape
        count = min(count, time)
        place, offset = torch.rand(2, series, count, generator=generator, device=shift.device)
        slots = torch.arange(count, device=shift.device)
        anchor = _clamped(((slots + place) * tokens / count).long(), tokens)

        radius = (tokens // _NEIGHBOURHOODS).clamp(min=1)
        offset = (offset * 2 * radius).long() - radius
        offset = offset + (offset >= 0)  # from -radius to radius, without 0
        fits = _clamped(anchor + offset, tokens) == anchor + offset
        neighbour = _clamped(torch.where(fits, anchor + offset, anchor - offset), tokens)
        origin = _clamped(_shifted(anchor, shift, encoder.stride), tokens)
        return cls(
            with_neighbours=torch.cat([anchor, neighbour], dim=1),
            origin=origin,
            partner=origin,
            far=(anchor[:, :, None] - neighbour[:, None]).abs() > radius[..., None],
        )

    def paired_with(self, shift: Tensor, encoder: Encoder, lengths: Tensor) -> Self:
        """Find the partners in a second view, whose step t shows step t + `shift`."""
        tokens = encoder.token_counts(lengths)[:, None]
        # Shifts change slowly, so undoing the one at the origin nearly inverts them.
        partner = _shifted(self.origin, -shift, encoder.stride)
        return replace(self, partner=_clamped(partner, tokens))


def _clamped(token: Tensor, counts: Tensor) -> Tensor:
    return token.clamp(min=0).minimum(counts - 1)


def _shifted(token: Tensor, shift: Tensor, stride: int) -> Tensor:
    """Move each token (series, n) by the `shift` (series, time) at its step."""
    steps = shift.gather(1, (token * stride).clamp(max=shift.shape[1] - 1))
    return token + (steps / stride).round().long()


@dataclass(frozen=True)
class Batch:
    """One training batch. Values are standardised, and NaN where missing.

    Attributes
    ----------
    values : (series, time + lookahead, channels)
        The series without covariates, followed by the steps that the losses asked to see.
    x, view : (series, time, channels + covariates)
        With two views, `x` is the second one, and stands for the series in all fields below.
    lengths : int (series,)
    mask : bool (series, time)
        The semantic segments that the view kept.
    tokens : (2 * series, tokens, features)
        The encoder's trunk over the series, and then over their views.
    series_tokens : (series, tokens, features)
        The first half of that, in float32.
    z : (2 * series, size)
        One embedding for each of those. Under torchrun it holds the series of every process.
    prototypes : (K, size)
        The latent prototypes.
    cluster : int (2 * series,)
        The prototype assigned to each of `z`.
    anchors : Anchors
    at_anchors : (series, 2 * n, features)
        The views' features at the anchors, and then at their neighbours.
    encoder, project_step : the encoder, and the map that steps are contrasted through
    """

    values: Tensor
    x: Tensor
    view: Tensor
    lengths: Tensor
    mask: Tensor
    tokens: Tensor
    series_tokens: Tensor
    z: Tensor
    prototypes: Tensor
    cluster: Tensor
    anchors: Anchors
    at_anchors: Tensor
    encoder: Encoder
    project_step: nn.Module

    @cached_property
    def steps(self) -> tuple[Tensor, ...]:
        """The projected anchors of the views and their neighbours, each (series, n, size)."""
        return tuple(self.project_step(self.at_anchors).chunk(2, dim=1))
