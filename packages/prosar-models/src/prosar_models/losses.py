"""The losses. Three are the paper's (appendix A.2); the others are additions."""

import torch
from torch import Tensor
from torch.nn import functional as F


def _cosines(a: Tensor, b: Tensor, temperature: float) -> Tensor:
    return (F.normalize(a, dim=-1) / temperature) @ F.normalize(b, dim=-1).mT


def intra_loss(anchors: Tensor, neighbours: Tensor, far: Tensor, temperature: float) -> Tensor:
    """A.2.1: a step of a view is like its neighbour, and unlike distant steps of the same view.

    Parameters
    ----------
    anchors, neighbours : (series, n, features)
    far : bool (series, n, n)
        Whether neighbour j lies outside anchor i's neighbourhood, and so is a negative.
    """
    own = torch.eye(far.shape[1], dtype=torch.bool, device=far.device)
    logits = _cosines(anchors, neighbours, temperature).masked_fill(~(far | own), -torch.inf)
    return -logits.log_softmax(dim=2).diagonal(dim1=1, dim2=2).mean()


def instance_loss(z: Tensor, cluster: Tensor, temperature: float) -> Tensor:
    """A.2.2: an embedding is like its other view and those that share its prototype.

    Parameters
    ----------
    z : (2 * series, features)
        The series, then their views in the same order.
    cluster : int (2 * series,)
    """
    own = torch.eye(len(z), dtype=torch.bool, device=z.device)
    positive = (cluster[:, None] == cluster) | own.roll(len(z) // 2, dims=1)
    logits = _cosines(z, z, temperature).masked_fill(own, -torch.inf)
    positives = logits.masked_fill(~positive, -torch.inf)
    return (logits.logsumexp(dim=1) - positives.logsumexp(dim=1)).mean()


def prototype_loss(z: Tensor, prototypes: Tensor, cluster: Tensor, temperature: float) -> Tensor:
    """A.2.2: an embedding of `z` (series, features) is nearer its prototype than the others."""
    return F.cross_entropy(_cosines(z, prototypes, temperature), cluster)


def step_loss(original: Tensor, view: Tensor, temperature: float) -> Tensor:
    """A step is like the same step of the view, and unlike all others. Both (steps, features)."""
    own = torch.arange(len(view), device=view.device)
    return F.cross_entropy(_cosines(original, view, temperature), own)


def value_loss(estimate: Tensor, values: Tensor) -> Tensor:
    """The Huber error over the `values` that are not missing."""
    known = ~values.isnan()
    error = F.smooth_l1_loss(estimate * known, values.nan_to_num(), reduction="sum")
    return error / known.sum().clamp(min=1)


def effective_rank(z: Tensor) -> float:
    """Count the directions that `z` (series, features) uses. A collapse gives 1."""
    values = torch.linalg.svdvals((z - z.mean(dim=0)).cpu())
    return float(torch.special.entr(values / values.sum().clamp(min=1e-30)).sum().exp())
