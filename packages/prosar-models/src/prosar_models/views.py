"""The views that the method trains on."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from prosar_augment import Stages, ViewConfig, make_view, unguided
from prosar_dtw import Segmentation

ViewFunction = Callable[..., Tensor]


class SemanticView(nn.Module):
    """The prototype-guided view (section 3.2.1b), or the ablation of it that `config` names."""

    def __init__(self, config: ViewConfig | None = None) -> None:
        super().__init__()
        self.config = config or ViewConfig()

    def forward(
        self, x: Tensor, prototypes: Tensor, segments: Segmentation, generator: torch.Generator
    ) -> Stages:
        return make_view(x, prototypes, segments, self.config, generator=generator)


class _PlainView(nn.Module):
    """A function that knows nothing of prototypes or of missing values, which it sees as 0."""

    def __init__(self, function: ViewFunction) -> None:
        super().__init__()
        self.function = function

    def forward(
        self, x: Tensor, prototypes: Tensor, segments: Segmentation, generator: torch.Generator
    ) -> Stages:
        view = self.function(x.nan_to_num(), generator=generator)
        if not isinstance(view, Tensor) or view.shape != x.shape:
            raise ValueError(
                f"the view must return a tensor of its input's shape, {tuple(x.shape)}, "
                f"got {getattr(view, 'shape', type(view).__name__)}"
            )
        return unguided(x, view.to(x.dtype).where(~x.isnan(), x), prototypes, segments)


def as_view(view: nn.Module | ViewFunction) -> nn.Module:
    """Return `view` as a module that takes the prototypes and the segments too."""
    return view if isinstance(view, SemanticView) else _PlainView(view)
