"""Predicting the steps that follow an instance."""

from torch import Tensor, nn

from prosar_models.encoders import CompactEncoder, Encoder
from prosar_models.losses.base import Loss, value_loss
from prosar_models.losses.batch import Batch


class PredictionLoss(Loss):
    """Predicts `horizon` steps: the change from later tokens, and the values from any memory."""

    name = "predict"

    def __init__(self, weight: float = 1.0, *, horizon: int) -> None:
        super().__init__(weight)
        self.lookahead = horizon

    def attach(self, encoder: Encoder, channels: int) -> None:
        if encoder.reach is None:
            raise ValueError("loss.predict needs a causal encoder, and this one sees the future")
        self.from_tokens = nn.Linear(encoder.features, self.lookahead * channels)
        if (memory := _memory(encoder)) is not None:
            self.from_memory = nn.Linear(len(memory), self.lookahead)

    def forward(self, batch: Batch) -> Tensor:
        stride, window, horizon = batch.encoder.stride, batch.x.shape[1], self.lookahead
        values = batch.values[:, : window + horizon]
        last = (window - 1) // stride
        # Earlier tokens have too little past, and two in a row have nearly the same future.
        chosen = slice(last - last // 4 * 2, last + 1, 2)
        ahead = values.unfold(1, 1 + horizon, stride)[:, chosen]
        change = (ahead[..., 1:] - ahead[..., :1]).flatten(2)
        loss = value_loss(self.from_tokens(batch.series_tokens[:, chosen]), change)
        if (memory := _memory(batch.encoder)) is None:
            return loss
        past, future = values.mT.split([window, horizon], dim=2)
        return loss + value_loss(self.from_memory(past.nan_to_num() @ memory.T), future)


def _memory(encoder: Encoder) -> Tensor | None:
    """Return the encoder's linear filters (filters, window), if it has any."""
    if isinstance(encoder, CompactEncoder) and encoder.memory is not None:
        return encoder.memory.weight[:, 0]
    return None
