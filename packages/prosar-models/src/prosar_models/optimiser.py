"""AdamW over named weights, through torch's functional interface.

The classes of `torch.optim` import torch's compiler, which takes longer than a small model trains.
"""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from prosar_models import distributed

_MOMENTS = ("exp_avg", "exp_avg_sq")


class AdamW:
    """Gives the updates of `torch.optim.AdamW(fused=True)`, with its default betas and epsilon.

    Parameters
    ----------
    weights : pairs of a name and a parameter
    state : the `state` of an earlier optimiser, to go on from
    synchronised : whether to average the gradients over torchrun's processes before each step

    Attributes
    ----------
    state : each weight's step count and moments, as "NAME:step", "NAME:exp_avg" and so on
    """

    def __init__(
        self,
        weights: Iterable[tuple[str, nn.Parameter]],
        *,
        learning_rate: float,
        weight_decay: float,
        state: Mapping[str, Tensor] | None = None,
        synchronised: bool = False,
    ) -> None:
        self.weights, self.synchronised = dict(weights), synchronised
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        self.state = {
            key: value.to(self.weights[key.rpartition(":")[0]].device, copy=True)
            for key, value in (state or {}).items()
        }

    def zero_grad(self) -> None:
        for weight in self.weights.values():
            weight.grad = None

    @torch.no_grad()
    def step(self) -> None:
        """Update the weights that have a gradient."""
        gradients = {name: w.grad for name, w in self.weights.items() if w.grad is not None}
        if self.synchronised:
            distributed.average([*gradients.values()])
        for name in gradients:
            if f"{name}:step" not in self.state:
                weight = self.weights[name]
                self.state[f"{name}:step"] = torch.zeros((), device=weight.device)
                self.state |= {f"{name}:{moment}": torch.zeros_like(weight) for moment in _MOMENTS}
        adamw(
            params=[self.weights[name] for name in gradients],
            grads=[*gradients.values()],
            exp_avgs=[self.state[f"{name}:exp_avg"] for name in gradients],
            exp_avg_sqs=[self.state[f"{name}:exp_avg_sq"] for name in gradients],
            max_exp_avg_sqs=[],
            state_steps=[self.state[f"{name}:step"] for name in gradients],
            lr=self.learning_rate,
            weight_decay=self.weight_decay,
            beta1=0.9,
            beta2=0.999,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
            fused=True,
        )
