"""How well the segments of `demo` find its planted motifs."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from prosar_cli.experiments.tables import spread
from prosar_cli.output.terminal import Table
from prosar_eval import make_demo
from prosar_models import ProSAR

Mask = NDArray[np.bool_]


def overlap_table(models: Sequence[ProSAR], split: str) -> Table:
    """Each model's segments against the true motifs, beside the same masks moved at random."""
    demo = make_demo()
    data, truth = (demo.test, demo.test_mask) if split == "test" else (demo.train, demo.train_mask)
    masks = [model.segment(data).mask for model in models]
    rng = np.random.default_rng(0)
    moved = [np.stack([np.roll(row, rng.integers(len(row))) for row in mask]) for mask in masks]
    rows = [
        ["segments", spread(_iou(mask, truth) for mask in masks)],
        ["random masks of the same size", spread(_iou(mask, truth) for mask in moved)],
    ]
    return Table("Overlap with the true motifs", ["mask", "IoU"], rows)


def _iou(mask: Mask, truth: Mask) -> float:
    return float(((mask & truth).sum(axis=1) / (mask | truth).sum(axis=1)).mean())
