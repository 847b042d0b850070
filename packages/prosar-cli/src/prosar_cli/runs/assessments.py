"""An `Assessment` as the frames of a task's result, so that a figure shows that very answer."""

import numpy as np
import pandas as pd

from prosar_eval import Assessment, Dataset


def to_frames(found: Assessment, dataset: Dataset) -> dict[str, pd.DataFrame]:
    """`found` is about `dataset` or, after an update, about the last rows of each of its series."""
    series, steps = np.nonzero(np.isfinite(found.scores))
    earlier = dataset.lengths - found.data.lengths
    parts = pd.DataFrame(found.contributions[series, steps]).rename(columns=str)
    places = {
        "series": series,
        "step": steps + earlier[series],
        "alarm": found.alarms[series, steps],
    }
    return {
        "steps": pd.DataFrame(places),
        "contributions": parts,
        "threshold": pd.DataFrame({"threshold": [found.threshold]}),
    }


def from_frames(frames: dict[str, pd.DataFrame], dataset: Dataset) -> Assessment:
    """Scores, alarms and contributions on the grid of `dataset`. Silences are not kept."""
    shape, steps = dataset.values.shape, frames["steps"]
    contributions, alarms = np.full(shape, np.nan, np.float32), np.zeros(shape[:2], bool)
    contributions[steps.series, steps.step] = frames["contributions"]
    alarms[steps.series, steps.step] = steps.alarm
    return Assessment(
        scores=contributions.sum(axis=2),
        alarms=alarms,
        contributions=contributions,
        threshold=frames["threshold"].threshold.item(),
        silent=np.zeros(shape, bool),
        data=dataset,
    )
