"""The settings that a sweep tries."""

import math
from collections.abc import Mapping, Sequence
from itertools import product

MAX_POINTS = 10_000


def sweep_points(varied: Mapping[str, Sequence[str]], *, grid: bool) -> list[dict[str, str]]:
    """Each value of each setting alone or, with `grid`, every combination."""
    sizes = [len(values) for values in varied.values()]
    if (size := math.prod(sizes) if grid else sum(sizes)) > MAX_POINTS:
        raise ValueError(f"the sweep has {size:,} points and the limit is {MAX_POINTS:,}")
    if grid:
        return [dict(zip(varied, values, strict=True)) for values in product(*varied.values())]
    return [{key: value} for key, values in varied.items() for value in values]
