"""What a loss is given: a batch, its views, and their embeddings."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor, nn

from prosar_models.encoders import Encoder

_NEIGHBOURHOODS = 20


@dataclass(frozen=True)
class Anchors:
    """The tokens at which losses between steps are read.

    Attributes
    ----------
    with_neighbours : int (series, 2 * n)
        Tokens spread over each view, and then one near each of them.
    origin : int (series, n)
        The token of the series that each anchor shows, as the view may be re-timed.
    far : bool (series, n, n)
        Whether neighbour j lies outside anchor i's neighbourhood.
    """

    with_neighbours: Tensor
    origin: Tensor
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
        tokens, stride = encoder.token_counts(lengths)[:, None], encoder.stride
        series, time = shift.shape
        count = min(count, time)

        def inside(index: Tensor) -> Tensor:
            return index.clamp(min=0).minimum(tokens - 1)

        place, offset = torch.rand(2, series, count, generator=generator, device=shift.device)
        slots = torch.arange(count, device=shift.device)
        anchor = inside(((slots + place) * tokens / count).long())
        reach = (tokens // _NEIGHBOURHOODS).clamp(min=1)
        offset = (offset * 2 * reach).long() - reach
        offset = offset + (offset >= 0)
        fits = inside(anchor + offset) == anchor + offset
        neighbour = inside(torch.where(fits, anchor + offset, anchor - offset))
        moved = shift.gather(1, (anchor * stride).clamp(max=time - 1))
        return cls(
            torch.cat([anchor, neighbour], dim=1),
            inside(anchor + (moved / stride).round().long()),
            (anchor[:, :, None] - neighbour[:, None]).abs() > reach[..., None],
        )


@dataclass(frozen=True)
class Batch:
    """One training batch. Values are standardised, and NaN where missing.

    Attributes
    ----------
    values : (series, time + lookahead, channels)
        The series without covariates, followed by the steps that the losses asked to see.
    x, view : (series, time, channels + covariates)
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
