"""The measures of how unusual a channel is at a step. Each is high where it is unusual."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from prosar_eval.tasks.anomalies.filters import moving_mean, moving_median, moving_min
from prosar_eval.tasks.anomalies.normal import FOLDS
from prosar_eval.tasks.arrays import Array

_MEDIAN_WIDTH = 121  # ignores events of up to an hour, in data by the minute
_LEVEL_WIDTHS = (1, 8, 32, 64)  # a wider mean shows a smaller shift
_JOINT_WIDTHS = (1, 32)  # other widths show nothing more
_OUTLIER_WIDTHS = (3, 15)  # a spike, and a burst
_OUTLIER_LOCAL = 0.6  # discounts what a long event nearby adds by moving the median
_QUIET_WIDTHS = (24, 128)  # the wider serves channels that often rest for a while
_LEAST_ROUGHNESS = 0.01  # in spreads: anything smoother counts as frozen
_QUIET_CEILING = 12.0  # a frozen sensor is a plain fault, and no greater one for having been noisy
_LOCAL_WIDTH = 64  # events further apart than this get separate alarms
_LIVE_WIDTH = 8  # windows up to this judge the newest rows alone, and so outlast an event
_PARTIAL_WEIGHT = 0.6  # the least of a few distances is higher than the least of many
_SHAPE_RIM = 1 / 8  # of a window, at each end; without it an event's first and last steps are lost


class Rows(NamedTuple):
    """Scaled values (series, time, channels) less their trend, and less their expected level."""

    detrended: Array
    residuals: Array
    folds: Array


class Measure(NamedTuple):
    """One measure at one window width, on every `stride`-th step.

    Attributes
    ----------
    values : (series, steps, channels), NaN where unknown
    local : likewise, the least among all the windows that hold a step. A neighbouring event
        raises only some of those. None for a window so wide that it may span two events.
    ceiling : the greatest excess that counts, in ranges
    """

    kind: str
    name: str
    width: int
    values: Array
    local: Array | None
    stride: int = 1
    ceiling: float = np.inf


def shape(banks: Iterable[tuple[int, int, Array]], folds: Array) -> Iterator[Measure]:
    """The distance to the nearest normal prototype, for each bank of a `Matcher`.

    A normal row is matched with the other folds' prototypes only. Each step takes the least
    distance among the windows that hold it inside their rims.
    """
    for bank, (width, stride, distances) in enumerate(banks, 1):
        own = folds[:, ::stride, None]
        nearest = np.full_like(distances[..., 0], np.inf)
        for fold in range(FOLDS):
            np.minimum(nearest, distances[..., fold], out=nearest, where=own != fold)
        windows = width // stride
        core, holding = windows - 2 * int(_SHAPE_RIM * windows), windows + 2 * (stride > 1)
        least = _least_if_known(nearest, core)
        # Next to a gap or an end, as on the newest rows, the windows that are there must serve.
        partial = _PARTIAL_WEIGHT * moving_min(nearest, holding)
        least = np.where(least > 0, least, partial)
        local = _least_if_known(nearest, holding) if width <= _LOCAL_WIDTH else None
        if local is not None and width <= _LIVE_WIDTH:
            local = np.fmax(local, partial)
        yield Measure("shape", f"shape {bank} {width}", width, least, local, stride)


def outlier(x: Array, normal_rows: int) -> Iterator[Measure]:
    """The mean distance from the moving median, as in a Hampel filter."""
    # Most of the normal rows must lie further than half a window from their ends.
    distance = np.abs(x - moving_median(x, min(_MEDIAN_WIDTH, normal_rows // 3 | 1)))
    for width in _OUTLIER_WIDTHS:
        size, local = _mean_sizes(distance, width)
        yield Measure("outlier", f"outlier {width}", width, size, _OUTLIER_LOCAL * local)


def quiet(x: Array) -> Iterator[Measure]:
    """The reciprocal of the roughness (mean second difference) of a step's smoothest window."""
    bends = np.full_like(x, np.nan)
    bends[:, 2:] = np.abs(x[:, 2:] - 2 * x[:, 1:-1] + x[:, :-2])
    for width in _QUIET_WIDTHS:
        roughness, share = moving_mean(bends, width)
        whole = share > 1 - 0.5 / width  # a part of a window may lack a cycle's one sharp turn
        quietest = 1 / (moving_min(np.where(whole, roughness, np.nan), width) + _LEAST_ROUGHNESS)
        local = quietest if width <= _LOCAL_WIDTH else None
        yield Measure("quiet", f"quiet {width}", width, quietest, local, ceiling=_QUIET_CEILING)


def level(residuals: Array) -> Iterator[Measure]:
    """The size of the mean deviation from the expected level."""
    for width in _LEVEL_WIDTHS:
        yield Measure("level", f"level {width}", width, *_mean_sizes(residuals, width))


def joint(residuals: Array) -> Iterator[Measure]:
    """The mean size of the deviations from what the other channels imply."""
    sizes = np.abs(residuals)
    for width in _JOINT_WIDTHS:
        yield Measure("joint", f"joint {width}", width, *_mean_sizes(sizes, width))


def _mean_sizes(values: Array, width: int) -> tuple[Array, Array]:
    """The size of the moving mean, and its local value.

    It is shrunk where steps are missing, so that its noise stays the same.
    """
    if width == 1:
        return (size := np.abs(values)), size
    mean, share = moving_mean(values, width)
    size = np.abs(mean) * np.sqrt(share.clip(0))
    return size, moving_min(size, width) if width <= _LIVE_WIDTH else _least_if_known(size, width)


def _least_if_known(values: Array, count: int) -> Array:
    """The least of the `count` windows around each step; 0 if one is missing, as it may be low."""
    return moving_min(np.fmax(values, 0), count, beyond=0)
