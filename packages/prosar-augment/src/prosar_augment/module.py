"""The augmentation as a module for anyone's training loop."""

from dataclasses import fields, replace
from typing import Any, Self

import torch
from torch import Tensor, nn

from prosar_augment.config import ViewConfig
from prosar_augment.kmeans import SAMPLE_SIZE, find_prototypes, prototype_shape
from prosar_augment.plain import uniform
from prosar_augment.view import Stages, make_view
from prosar_dtw import SegmentRule, as_batch, like, segment


class SemanticAugment(nn.Module):
    """Keep the parts of a series that match a prototype, and corrupt the rest.

    It augments in both training and evaluation mode. Without a generator it draws from torch's
    global stream, which a `DataLoader` seeds separately in each worker.

    Parameters
    ----------
    prototypes : (prototypes, length, channels), optional
        In the data's units. Without them, call `fit` or `load_state_dict` first.
    p : float
        The probability that a series is augmented; the others pass unchanged. A half suits
        supervised training, which must also see clean series. Use 1 for contrastive views.
    config : ViewConfig, optional
    rule : SegmentRule, optional
    """

    prototypes: Tensor
    level: Tensor
    spread: Tensor
    whole_series: Tensor

    def __init__(
        self,
        prototypes: Any = None,
        *,
        p: float = 0.5,
        config: ViewConfig | None = None,
        rule: SegmentRule | None = None,
    ) -> None:
        super().__init__()
        if not 0 <= p <= 1:
            raise ValueError(f"p must be a probability from 0 to 1, got {p!r}")
        self.p = p
        self.config = config or ViewConfig()
        self.rule = rule
        given = (
            torch.empty(0, 0, 0) if prototypes is None else as_batch(prototypes).detach().clone()
        )
        if given.isnan().any():
            raise ValueError("prototypes must be of one length and have no missing values")
        self.register_buffer("prototypes", given)
        self.register_buffer("level", given.new_zeros(given.shape[2]))
        self.register_buffer("spread", given.new_ones(given.shape[2]))
        # Fitted prototypes describe whole series; given ones may be motifs, matched as they are.
        self.register_buffer("whole_series", torch.tensor(False))
        self.register_load_state_dict_pre_hook(_take_stored_shapes)  # type: ignore[no-untyped-call]

    @torch.no_grad()
    def fit(
        self,
        x: Any,
        *,
        count: int | None = None,
        length: int | None = None,
        random_state: int = 0,
    ) -> Self:
        """Find `count` prototypes of `length` steps in `x` (series, time, channels).

        Both follow from the data's shape by default. Channels are standardised for matching.
        """
        batch = _at_least_float32(as_batch(x))
        default_count, default_length = prototype_shape(*batch.shape)
        count = default_count if count is None else count
        length = default_length if length is None else length
        if min(count, length) < 1:
            raise ValueError(f"count and length must be at least 1, got {count} and {length}")
        order = torch.randperm(len(batch), generator=torch.Generator().manual_seed(random_state))
        sample = batch[order[: max(SAMPLE_SIZE, 4 * count)]]
        self.level = sample.nanmean(dim=(0, 1)).nan_to_num()
        spread = (sample - self.level).square().nanmean(dim=(0, 1)).sqrt()
        self.spread = torch.where(spread > 0, spread, 1)
        found = find_prototypes(((sample - self.level) / self.spread).float(), count, length)
        self.prototypes = found * self.spread + self.level
        self.whole_series = torch.tensor(True)
        return self

    def forward(self, x: Any, *, generator: torch.Generator | None = None) -> Any:
        """Augment a batch (series, time, channels), or one series (time, channels)."""
        return self._stages(x, self.p, generator).view

    def explain(self, x: Any, *, generator: torch.Generator | None = None) -> Stages:
        """Return every stage of the view that `forward` makes, for all series whatever `p` is."""
        return self._stages(x, 1, generator)

    @torch.no_grad()
    def _stages(self, x: Any, p: float, generator: torch.Generator | None) -> Stages:
        if not len(self.prototypes):
            raise ValueError("SemanticAugment has no prototypes yet: call fit(x), or pass them")
        single = getattr(x, "ndim", None) == 2
        given = as_batch(x[None] if single else x)
        if given.shape[2] != self.prototypes.shape[2]:
            raise ValueError(
                f"the prototypes have {self.prototypes.shape[2]} channels, but the input has "
                f"shape {tuple(given.shape[single:])}, read as (..., time, channels)"
            )
        batch = _at_least_float32(given)
        prototypes, level, spread = (
            b.to(batch) for b in (self.prototypes, self.level, self.spread)
        )
        found = segment(
            ((batch - level) / spread).float(),
            ((prototypes - level) / spread).float(),
            steps=prototypes.shape[1] if self.whole_series else None,
            rule=self.rule,
            check=False,
        )
        found = replace(found, shift=found.shift.to(batch))
        stages = make_view(batch, prototypes, found, self.config, generator=generator)
        if p < 1:
            augmented = uniform(batch, len(batch), 1, 1, generator=generator) < p
            stages = replace(stages, view=stages.view.where(augmented, batch))
        dtype = x.dtype if isinstance(x, Tensor) and x.is_floating_point() else given.dtype

        def as_given(stage: Tensor) -> Any:
            stage = stage.to(dtype) if stage.is_floating_point() else stage
            return like(stage[0] if single else stage, x)

        return Stages(*(as_given(getattr(stages, field.name)) for field in fields(stages)))


def _at_least_float32(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _take_stored_shapes(module: nn.Module, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Let an unfitted module load a fitted one's state."""
    for name, buffer in list(module.named_buffers()):
        if prefix + name in state:
            setattr(module, name, torch.empty_like(state[prefix + name], device=buffer.device))
