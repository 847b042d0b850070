"""What two batches must satisfy to have a DTW distance, on any back end."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

MAX_STEPS = 1 << 22  # the kernels hold diagonals' numbers in float32, exact to four times this
_INTEGERS = (int, np.integer)


def radius(band: int | None) -> int:
    """The band as the kernels take it: one that is wider than any series stands for none."""
    if band is None:
        return MAX_STEPS
    if not isinstance(band, _INTEGERS) or type(band) is bool or band < 0:
        raise ValueError(f"band must be None or a whole number of steps, 0 or more; got {band!r}")
    return int(band) if band < MAX_STEPS else MAX_STEPS


def check_shapes(x: Sequence[int], y: Sequence[int], y_name: str) -> None:
    if x[2] != y[2]:
        raise ValueError(
            f"x has shape {tuple(x)} and {y_name} has shape {tuple(y)}; "
            "both must be (series, time, channels) with the same channels"
        )
    if x[1] > MAX_STEPS or y[1] > MAX_STEPS:
        raise ValueError(
            f"a series of {max(x[1], y[1]):,} steps is past the limit of {MAX_STEPS:,}; "
            "downsample it or cut it into windows"
        )


def check_finite(x: Tensor, name: str) -> None:
    infinite = x.isinf().flatten(1).any(dim=1)
    if infinite.any():
        raise ValueError(
            f"series {int(infinite.nonzero()[0])} of {name} holds an infinite value; "
            "replace it with NaN to mark it as missing"
        )


def _observed_channels(x: Tensor, name: str) -> Tensor:
    check_finite(x, name)
    observed = ~x.isnan().all(dim=1)
    empty = ~observed.any(dim=1)
    if empty.any():
        raise ValueError(
            f"series {int(empty.nonzero()[0])} of {name} is all NaN, so it has no distance; "
            "remove it"
        )
    return observed.float()


def check_values(x: Tensor, y: Tensor, y_name: str, *, paired: bool) -> None:
    """Refuse what would give a meaningless distance, for all pairs or, if `paired`, row by row."""
    in_x, in_y = _observed_channels(x, "x"), _observed_channels(y, y_name)
    shared = (in_x * in_y).sum(dim=1) if paired else in_x @ in_y.T
    if not shared.all():
        pair = (shared == 0).nonzero()[0].tolist()
        raise ValueError(
            f"series {pair[0]} of x and series {pair[-1]} of {y_name} have no observed channel "
            "in common, so they have no distance; remove one or fill in a channel"
        )
