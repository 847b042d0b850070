"""Batched dynamic time warping, prototype matching and semantic segments."""

from prosar_dtw.api import Match, alignment_path, match, pairwise_distance
from prosar_dtw.inputs import as_batch, like

__version__ = "0.1.0"

__all__ = ["Match", "alignment_path", "as_batch", "like", "match", "pairwise_distance"]
