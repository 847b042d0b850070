"""The paper's three losses (appendix A.2)."""

import torch
from torch import Tensor
from torch.nn import functional as F

from prosar_models.losses.base import ContrastiveLoss
from prosar_models.losses.batch import Batch


class IntraLoss(ContrastiveLoss):
    """A.2.1: a step of a view is like its neighbour, and unlike distant steps of the same view."""

    name = "intra"

    def forward(self, batch: Batch) -> Tensor:
        far = batch.anchors.far
        own = torch.eye(far.shape[1], dtype=torch.bool, device=far.device)
        logits = self.logits(*batch.steps).masked_fill(~(far | own), -torch.inf)
        return -logits.log_softmax(dim=2).diagonal(dim1=1, dim2=2).mean()


class InstanceLoss(ContrastiveLoss):
    """A.2.2: an embedding is like its other view and those that share its prototype."""

    name = "instance"

    def forward(self, batch: Batch) -> Tensor:
        z, cluster = batch.z, batch.cluster
        own = torch.eye(len(z), dtype=torch.bool, device=z.device)
        positive = (cluster[:, None] == cluster) | own.roll(len(z) // 2, dims=1)
        logits = self.logits(z, z).masked_fill(own, -torch.inf)
        positives = logits.masked_fill(~positive, -torch.inf)
        return (logits.logsumexp(dim=1) - positives.logsumexp(dim=1)).mean()


class PrototypeLoss(ContrastiveLoss):
    """A.2.2: an embedding is nearer its latent prototype than the others."""

    name = "prototype"

    def forward(self, batch: Batch) -> Tensor:
        return F.cross_entropy(self.logits(batch.z, batch.prototypes), batch.cluster)
