"""A detector of format 1 as one of format 2.

Format 1 holds no normal rows, so nothing can be fitted again. Units, prototypes, the weekly profile
and the channels' covariance carry over as they are, and so do the ranges of the shape, level and
joint measures. It has none for the outlier and quiet measures, which therefore stay silent.
"""

from typing import Any

import numpy as np

from prosar_eval.tasks.anomalies.baseline import DRIFTING_GAIN
from prosar_eval.tasks.anomalies.calibration import floored
from prosar_eval.tasks.anomalies.threshold import FALSE_ALARMS, ScoreTail
from prosar_eval.tasks.archive import decode_tree
from prosar_eval.tasks.arrays import Array

# The stored threshold is in other units. These give one a little above what fits get at 1%.
_SQUARED_THRESHOLD = 0.8
_SQUARED_THRESHOLD_A_CHANNEL = 0.25


def from_format_1(
    header: dict[str, Any], stored: dict[str, Array]
) -> tuple[dict[str, Any], dict[str, Array]]:
    """The header and the arrays of format 2."""
    old = decode_tree(header["detector"], stored)
    units, evidence, joint = old["units"], old["evidence"], old["evidence"]["joint"]
    scales, rows = evidence["scales"], evidence["rows"]
    channels, (first, last) = units["centre"].shape[1], old["period"]

    centre, wander = scales["level"], scales["level wander"]
    drifts = wander > 0
    slope = evidence["autoregression"]["drift"] * drifts
    tracker = [centre, slope, DRIFTING_GAIN * drifts, wander, wander]

    tail = ScoreTail(old["tail"]["levels"], old["tail"]["excess"], old["tail"]["rows"])
    threshold = np.sqrt(_SQUARED_THRESHOLD + _SQUARED_THRESHOLD_A_CHANNEL * channels)
    factor = threshold / tail.threshold(FALSE_ALARMS)

    arrays = {
        "ids": units["ids"],
        "series": np.array(len(units["centre"])),
        "rows": rows,
        "clock": np.array([[(first + last) / 2, (last - first) / max(rows - 1, 1)]]),
        "units": np.array([units["centre"], units["spread"]]),
        "seen keys": old["seen"]["keys"],
        "seen folds": old["seen"]["folds"],
        "seen origin": np.zeros(channels),
        "profile": evidence["profile"]["levels"],
        "tracker": np.array(tracker)[:, None],
        "joint mean": joint["mean"] - centre[: joint["mean"].shape[1]],
        "joint precision": joint["precision"],
        "joint spread": joint["spread"],
        "usual gap": np.zeros((1, channels)),
        "tail levels": tail.levels * factor,
        "tail excess": tail.excess * factor,
        "tail rows": tail.rows,
    }
    arrays |= {f"prototypes/{name}": bank for name, bank in evidence["prototypes"].items()}
    for name, scale in scales.items():
        kind, *numbers = name.split()
        if kind in ("shape", "level", "joint") and numbers and numbers[0].isdigit():
            # Format 1 averaged joint residuals before taking their size, so width 1 must serve.
            usual = scales["joint 1"] if kind == "joint" else scale
            arrays[f"ranges/{name}"] = floored(usual[:2, None])
    arrays = {f"reference 0/{key}": array for key, array in arrays.items()}
    if "witness" in stored:
        arrays["witness"] = stored["witness"]
    return header | {"frequency": None, "references": 1, "recent": []}, arrays
