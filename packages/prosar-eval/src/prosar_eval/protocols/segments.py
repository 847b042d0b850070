"""How well an encoder's segments find known motifs."""

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]


def segment_overlap(mask: Mask, truth: Mask, *, random_state: int = 0) -> tuple[float, float]:
    """The mean IoU of two masks (series, time), and that of `mask` moved at random in time."""
    rng = np.random.default_rng(random_state)
    moved = np.stack([np.roll(row, rng.integers(len(row))) for row in mask])
    return _mean_iou(mask, truth), _mean_iou(moved, truth)


def _mean_iou(mask: Mask, truth: Mask) -> float:
    return float(np.mean((mask & truth).sum(axis=1) / (mask | truth).sum(axis=1)))
