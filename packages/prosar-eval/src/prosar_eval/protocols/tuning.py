"""The settings that a sweep tries, and those that tuning draws from the paper's Table 6."""

import math
from collections.abc import Mapping, Sequence
from itertools import product

MAX_POINTS = 10_000  # more is surely a mistake in --grid
_WEIGHTS = tuple(tenths / 10 for tenths in range(1, 11))
RANGES: dict[str, tuple[float, ...]] = {
    "train.learning_rate": (5e-4, 1e-4, 5e-5, 1e-5),
    "train.epochs": (50, 100, 150, 200),
    "train.batch_size": (32, 64, 128, 256),
    "encoder.dropout": (0.1, 0.2, 0.3, 0.5),
    "loss.intra": _WEIGHTS,
    "loss.inter": _WEIGHTS,
    # The table gives 32 for both and leaves them to validation, without a range.
    "prototypes.latent": (128, 64, 32, 16),
    "prototypes.time": (16, 32, 64),
}
# The Kronecker sequence advances in each range by the fractional part of the square root of one
# of these. The learning rate, the batch size and the number of latent prototypes advance slowly
# from their first values, which validation usually favours.
_SQUARES = (5, 2, 17, 11, 7, 3, 10, 13)


def sweep_points(varied: Mapping[str, Sequence[str]], *, grid: bool) -> list[dict[str, str]]:
    """Each value of each setting alone or, with `grid`, every combination."""
    sizes = [len(values) for values in varied.values()]
    if (size := math.prod(sizes) if grid else sum(sizes)) > MAX_POINTS:
        raise ValueError(f"the sweep has {size:,} points and the limit is {MAX_POINTS:,}")
    if grid:
        return [dict(zip(varied, values, strict=True)) for values in product(*varied.values())]
    return [{key: value} for key, values in varied.items() for value in values]


def candidates(count: int, held: Sequence[str] = ()) -> list[dict[str, str]]:
    """No change, and then points spread evenly over the ranges of the settings that are not `held`.

    They are a Kronecker sequence, so every machine draws the same and a larger count adds to them.
    """
    points: list[dict[str, str]] = [{}]
    for number in range(1, count):
        point = {}
        for (key, values), square in zip(RANGES.items(), _SQUARES, strict=True):
            position = number * math.sqrt(square) % 1
            if key not in held:
                point[key] = str(values[int(position * len(values))])
        points.append(point)
    return points
