"""Our losses between a step of a view and the same step of its series."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from prosar_dtw import take_steps
from prosar_models.distributed import gather
from prosar_models.encoders import Encoder
from prosar_models.losses.base import ContrastiveLoss, Loss, value_loss
from prosar_models.losses.batch import Batch

_RESTORED_TOKENS = 16  # about the compact encoder's receptive field
_RESTORED_VALUES = 1024  # tokens times channels; it bounds the linear map


class StepLoss(ContrastiveLoss):
    """A step is like the same step of the view, and unlike all other steps of the batch."""

    name = "steps"

    def forward(self, batch: Batch) -> Tensor:
        originals = batch.encoder.read(batch.series_tokens, batch.anchors.partner)
        sides = batch.project_step(originals), batch.steps[0]
        logits = self.logits(*(gather(side.flatten(0, 1)) for side in sides))
        return F.cross_entropy(logits, torch.arange(len(logits), device=logits.device))


class RestorationLoss(Loss):
    """Rebuilds the clean series around each anchor of its view, by a linear map.

    Contrast alone gives every direction the same weight and drops what the views disturb. This
    keeps the directions in which the data varies most.
    """

    name = "restore"

    def attach(self, encoder: Encoder, channels: int) -> None:
        self.span = max(1, min(_RESTORED_TOKENS, _RESTORED_VALUES // channels))
        self.linear = nn.Linear(encoder.features, self.span * channels)

    def forward(self, batch: Batch) -> Tensor:
        origin, values = batch.anchors.origin, batch.values
        around = torch.arange(self.span, device=origin.device) - 2 * self.span // 3
        steps = (origin[..., None] + around).flatten(1) * batch.encoder.stride
        inside = steps.clamp(0, values.shape[1] - 1)
        target = take_steps(values, inside).masked_fill((steps != inside)[..., None], torch.nan)
        estimate = self.linear(batch.at_anchors[:, : origin.shape[1]])
        return value_loss(estimate.view_as(target), target)
