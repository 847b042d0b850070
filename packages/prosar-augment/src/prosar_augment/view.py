"""The prototype-guided view, stage by stage."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from prosar_augment.config import ViewConfig
from prosar_augment.plain import Centred, blanked, cutout, jitter, normal, random_policy
from prosar_augment.spectral import resynthesise, smooth_curve, stft_layout
from prosar_dtw import Segmentation, without_autocast

_WARP_KNOTS = 5


@dataclass(frozen=True)
class Stages:
    """Every stage of a view: panels (a) to (g) of the paper's Figure 7.

    Attributes
    ----------
    original : (series, time, channels)
        (a) The input. Inside `mask` it is (c), outside (d).
    prototype : (series, length, channels)
        (b) The prototype that guided each series.
    mask : bool (series, time)
    semantic : (series, time, channels)
        (e) Re-timed, with amplitude noise; used inside `mask`.
    corrupted : (series, time, channels)
        (f) Noised and blanked; used outside `mask`.
    view : (series, time, channels)
        (g) The two, assembled.
    shift : (series, time)
        Step t of the view shows step t + shift of the input.
    """

    original: Any
    prototype: Any
    mask: Any
    semantic: Any
    corrupted: Any
    view: Any
    shift: Any


@without_autocast()
def make_view(
    x: Tensor,
    prototypes: Tensor,
    found: Segmentation,
    config: ViewConfig,
    *,
    generator: torch.Generator | None = None,
) -> Stages:
    """Keep the segments `found` in `x` (series, time, channels) and corrupt the rest.

    Implements section 3.2.1(b) in operations of fixed shape, none of which waits for the device.
    """
    if config.kind not in ("semantic", "global"):
        return unguided(x, _plain_view(x, config, generator), prototypes, found)

    series, time, channels = x.shape
    extent = found.extent[:, None]
    wander = smooth_curve(normal(x, series, _WARP_KNOTS, generator=generator), time)
    limit = config.max_shift * extent
    shift = found.shift.clamp(-limit, limit) + config.warp * extent * wander

    hop, frames = stft_layout(time)
    gain = 1 + config.amplitude_noise * normal(
        x, series, frames, channels, hop + 1, generator=generator
    )
    gain *= (config.gain * normal(x, series, 1, channels, 1, generator=generator)).exp()
    levels = prototypes.mean(dim=1).std(dim=0, correction=0)
    offset = config.offset * levels * normal(x, series, 1, channels, generator=generator)
    centred = Centred.of(x)
    base = centred.base + offset  # under both parts, or the view would jump at each edge
    semantic = resynthesise(centred.values, found.lengths, shift, gain) + base
    noised = centred.noised(config.strong_noise, generator)
    corrupted = blanked(noised, config.mask_ratio, generator) + base
    mask = found.mask if config.kind == "semantic" else torch.ones_like(found.mask)
    view = torch.where(mask[..., None], semantic, corrupted)
    prototype = prototypes.index_select(0, found.prototype)
    return Stages(x, prototype, mask, semantic, corrupted, view, shift * mask)


def unguided(x: Tensor, view: Tensor, prototypes: Tensor, found: Segmentation) -> Stages:
    """Describe a `view` of `x` that was made without regard to its segments."""
    prototype, nowhere = prototypes.index_select(0, found.prototype), torch.zeros_like(found.mask)
    return Stages(x, prototype, nowhere, x, view, view, torch.zeros_like(found.shift))


def _plain_view(x: Tensor, config: ViewConfig, generator: torch.Generator | None) -> Tensor:
    if config.kind == "jitter":
        return jitter(x, config.strong_noise, generator=generator)
    if config.kind == "cutout":
        return cutout(x, config.mask_ratio, generator=generator)
    return random_policy(x, config.strong_noise, config.mask_ratio, generator=generator)
