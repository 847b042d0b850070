"""Augmentations that need no prototypes: the parts of the view, and its ablations."""

import torch
from torch import Tensor

_SUB_SEGMENTS = 16


def normal(like: Tensor, *shape: int, generator: torch.Generator | None) -> Tensor:
    """Draw standard normal noise of the type and on the device of `like`."""
    device = like.device if generator is None else generator.device
    return torch.randn(shape, generator=generator, device=device, dtype=like.dtype).to(like.device)


def uniform(like: Tensor, *shape: int, generator: torch.Generator | None) -> Tensor:
    """Draw from (0, 1), of the type and on the device of `like`."""
    return torch.special.ndtr(normal(like, *shape, generator=generator))  # type: ignore[no-any-return]


def jitter(x: Tensor, strength: float, *, generator: torch.Generator | None = None) -> Tensor:
    """Add noise of `strength` times each channel's spread to `x` (series, time, channels)."""
    spread = (x - x.nanmean(dim=1, keepdim=True)).square().nanmean(dim=1, keepdim=True).sqrt()
    return x.addcmul(normal(x, *x.shape, generator=generator), strength * spread)


def cutout(x: Tensor, ratio: float, *, generator: torch.Generator | None = None) -> Tensor:
    """Replace about `ratio` of each series, in sub-segments, with its channels' means."""
    series, time, _ = x.shape
    blanked = uniform(x, series, _SUB_SEGMENTS, generator=generator) < ratio
    part = torch.arange(time, device=x.device) * _SUB_SEGMENTS // time
    # Adding 0 * x keeps missing values missing.
    return torch.where(blanked[:, part, None], x.nanmean(dim=1, keepdim=True) + 0 * x, x)


def random_policy(
    x: Tensor, strength: float, ratio: float, *, generator: torch.Generator | None = None
) -> Tensor:
    """Give each series one of jitter, cutout and scaling, drawn at random."""
    series, _, channels = x.shape
    choice = uniform(x, series, 1, 1, generator=generator)
    level = x.nanmean(dim=1, keepdim=True)
    gain = (strength * normal(x, series, 1, channels, generator=generator)).exp()
    view = torch.where(
        choice < 1 / 3, jitter(x, strength, generator=generator), (x - level) * gain + level
    )
    return torch.where(choice > 2 / 3, cutout(x, ratio, generator=generator), view)
