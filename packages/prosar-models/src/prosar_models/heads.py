"""Linear heads that rebuild values from embeddings. Only training uses them."""

import torch
from torch import Tensor, nn

from prosar_dtw import take_steps
from prosar_models.losses import value_loss
from prosar_models.plan import Plan

_RESTORED_TOKENS = 16
_RESTORED_VALUES = 1024


class Restorer(nn.Module):
    """Rebuilds the clean series around a token of its view.

    Contrast alone gives every direction the same weight and drops what the views disturb. This
    keeps the directions in which the data varies most.
    """

    def __init__(self, features: int, plan: Plan) -> None:
        super().__init__()
        self.stride = plan.stride
        self.span = max(1, min(_RESTORED_TOKENS, _RESTORED_VALUES // plan.channels))
        self.linear = nn.Linear(features, self.span * plan.channels)

    def forward(self, embeddings: Tensor, tokens: Tensor, values: Tensor) -> Tensor:
        """Score `embeddings` (series, n, features) on `values` around `tokens` (series, n)."""
        around = torch.arange(self.span, device=tokens.device) - 2 * self.span // 3
        steps = (tokens[..., None] + around).flatten(1) * self.stride
        inside = steps.clamp(0, values.shape[1] - 1)
        target = take_steps(values, inside).masked_fill((steps != inside)[..., None], torch.nan)
        return value_loss(self.linear(embeddings).view_as(target), target)


class Predictor(nn.Module):
    """Predicts what follows: the change from each token, and the values from the memory."""

    def __init__(self, features: int, filters: int, plan: Plan) -> None:
        super().__init__()
        self.plan = plan
        self.from_tokens = nn.Linear(features, plan.horizon * plan.channels)
        self.from_memory = nn.Linear(filters, plan.horizon)

    def forward(self, trunk: Tensor, memory: Tensor, values: Tensor) -> Tensor:
        """Score both predictions.

        Parameters
        ----------
        trunk : (series, tokens, features)
        memory : (filters, window)
        values : (series, window + horizon, channels)
        """
        stride, window, horizon = self.plan.stride, self.plan.window, self.plan.horizon
        last = (window - 1) // stride
        first = last // 2  # earlier tokens have too little past
        ahead = values[:, first * stride : last * stride + 1 + horizon].unfold(
            1, 1 + horizon, stride
        )
        change = (ahead[..., 1:] - ahead[..., :1]).flatten(2)
        past, future = values.mT.split([window, horizon], dim=2)
        of_tokens = value_loss(self.from_tokens(trunk[:, first : last + 1]), change)
        return of_tokens + value_loss(self.from_memory(past.nan_to_num() @ memory.T), future)
