"""What all losses share, and their weighted sum."""

from collections.abc import Callable, Iterable
from typing import cast

from torch import Tensor, nn
from torch.nn import functional as F

from prosar_models.encoders import Encoder
from prosar_models.losses.batch import Batch

LossFunction = Callable[[Batch], Tensor]
_RESERVED = ("total", "decoder")


class Loss(nn.Module):
    """A weighted term of the training loss: `forward` maps a `Batch` to a scalar.

    `name` is its key in the training reports; by default the class's. `lookahead` is the number
    of steps after each instance that it needs to see in `Batch.values`.
    """

    name = ""
    lookahead = 0

    def __init__(self, weight: float = 1.0) -> None:
        super().__init__()
        self.weight = weight

    def attach(self, encoder: Encoder, channels: int) -> None:
        """Make any layers whose sizes follow from the encoder or the data. It is called once."""


class ContrastiveLoss(Loss):
    """A loss over cosines that are divided by a temperature."""

    def __init__(self, weight: float = 1.0, *, temperature: float = 0.1) -> None:
        super().__init__(weight)
        self.temperature = temperature

    def logits(self, a: Tensor, b: Tensor) -> Tensor:
        return (F.normalize(a, dim=-1) / self.temperature) @ F.normalize(b, dim=-1).mT


class _PlainLoss(Loss):
    def __init__(self, function: LossFunction) -> None:
        weight = getattr(function, "weight", None)  # a module's may be a layer's weights
        super().__init__(weight if isinstance(weight, int | float) else 1.0)
        self.function, self.name = function, name_of(function)

    def forward(self, batch: Batch) -> Tensor:
        return self.function(batch)


class Losses(nn.ModuleDict):
    """The weighted sum of losses, each under its name."""

    def __init__(self, losses: Iterable[LossFunction], encoder: Encoder, channels: int) -> None:
        super().__init__()
        self.lookahead = 0
        for given in losses:
            loss = given if isinstance(given, Loss) else _PlainLoss(given)
            loss.attach(encoder, channels)
            name = loss.name or name_of(loss)
            while name in self or name in _RESERVED or hasattr(self, name):
                name += "'"
            self[name] = loss
            self.lookahead = max(self.lookahead, loss.lookahead)

    def forward(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the sum and its unweighted terms."""
        total, terms = batch.z.new_zeros(()), {}
        for name, loss in self.items():
            term = terms[name] = loss(batch)
            if not isinstance(term, Tensor) or term.ndim:
                raise ValueError(f"the {name} loss must return a tensor with no axes")
            total = total + cast(Loss, loss).weight * term
        return total, terms


def name_of(part: object) -> str:
    """Return the name of a function, or of an object's class."""
    return getattr(part, "__name__", type(part).__name__)


def value_loss(estimate: Tensor, values: Tensor) -> Tensor:
    """The Huber error over the `values` that are not missing."""
    known = ~values.isnan()
    error = F.smooth_l1_loss(estimate * known, values.nan_to_num(), reduction="sum")
    return error / known.sum().clamp(min=1)
