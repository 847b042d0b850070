"""FINCH (Sarfraz et al., 2019): clustering by first neighbours, with no parameter."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

_ROWS_AT_ONCE = 2048


def first_neighbour_roots(z: Tensor) -> Tensor:
    """Link each row of `z` (points, features) to its nearest by cosine, and name the components.

    Returns the index (points,) of one member that stands for each point's cluster. Shapes are
    fixed, so nothing waits for the device.
    """
    unit = F.normalize(z, dim=1)
    own = torch.arange(len(z), device=z.device)
    nearest = []
    with torch.autocast(z.device.type, enabled=False):  # rounding would change the neighbours
        for rows in own.split(_ROWS_AT_ONCE):
            similarity = (unit[rows] @ unit.T).scatter_(1, rows[:, None], -torch.inf)
            nearest.append(similarity.argmax(dim=1))
    neighbour = torch.cat(nearest)
    # Every chain of neighbours ends in a cycle. Doubling the stride reaches it, and the smallest
    # index seen on the way round names it.
    smallest = own
    for _ in range(len(z).bit_length()):
        smallest = smallest.minimum(smallest[neighbour])
        neighbour = neighbour[neighbour]
    return smallest[neighbour]


def finch(z: Any) -> Any:
    """Cluster `z` (points, features) by cosine similarity, at every level of FINCH's hierarchy.

    Returns
    -------
    int (points, levels)
        Labels from the finest partition to the coarsest: an array, or a tensor for a tensor.
        The level at which all is one cluster is left out, unless it is the first.
    """
    points = z.detach() if isinstance(z, Tensor) else torch.tensor(np.ascontiguousarray(z))
    if points.ndim != 2 or not points.numel():
        raise ValueError(f"expected (points, features), got shape {tuple(points.shape)}")
    if not points.isfinite().all():
        raise ValueError("FINCH needs finite values, but z holds NaN or infinity")
    sums = points.to(torch.promote_types(points.dtype, torch.float32))
    labels = torch.arange(len(points), device=points.device)
    levels: list[Tensor] = []
    while True:
        roots, merged = first_neighbour_roots(sums).unique(return_inverse=True)
        labels = merged[labels]
        if len(roots) > 1 or not levels:
            levels.append(labels)
        if len(roots) == 1:
            break
        # A cluster's sum points the same way as its mean.
        sums = sums.new_zeros(len(roots), sums.shape[1]).index_add_(0, merged, sums)
    result = torch.stack(levels, dim=1)
    return result if isinstance(z, Tensor) else result.numpy()
