"""The usual contrastive baseline, which needs no prototypes."""

import torch
from torch import Tensor
from torch.nn import functional as F

from prosar_models.losses.base import ContrastiveLoss
from prosar_models.losses.batch import Batch


class NTXentLoss(ContrastiveLoss):
    """SimCLR's loss (Chen et al., 2020): an embedding is like its other view, and no other."""

    name = "ntxent"

    def forward(self, batch: Batch) -> Tensor:
        z = batch.z
        rows = torch.arange(len(z), device=z.device)
        logits = self.logits(z, z).masked_fill(rows[:, None] == rows, -torch.inf)
        return F.cross_entropy(logits, rows.roll(len(z) // 2))
