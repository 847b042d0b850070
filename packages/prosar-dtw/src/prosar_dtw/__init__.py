"""Batched dynamic time warping, prototype matching and semantic segments."""

from prosar_dtw.api import Match, alignment_path, match, pairwise_distance
from prosar_dtw.autocast import without_autocast
from prosar_dtw.inputs import as_batch, like
from prosar_dtw.segments import Segmentation, SegmentRule, segment
from prosar_dtw.steps import resample, series_lengths, take_steps

__version__ = "0.3.0"

__all__ = [
    "Match",
    "SegmentRule",
    "Segmentation",
    "alignment_path",
    "as_batch",
    "like",
    "match",
    "pairwise_distance",
    "resample",
    "segment",
    "series_lengths",
    "take_steps",
    "without_autocast",
]
