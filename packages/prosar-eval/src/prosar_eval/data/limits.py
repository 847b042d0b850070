"""Size limits, checked before the memory is asked for."""

import math

import numpy as np

from prosar_eval.data.dataset import Floats

MAX_VALUES = 1_000_000_000
MAX_TABLE_BYTES = 4 * 2**30
MAX_COLUMNS = 100_000
MAX_UNPACKED_BYTES = 16 * 2**30

USE_NPY = "save it as .npy, which is read through a memory map at any size"


def check_size(*shape: int) -> None:
    if math.prod(shape) > MAX_VALUES:
        size = " x ".join(f"{side:,}" for side in shape)
        raise ValueError(f"{size} values pass the limit of {MAX_VALUES:,} in memory; {USE_NPY}")


def all_missing(series: int, steps: int, channels: int) -> Floats:
    """A NaN array for a reader to fill."""
    check_size(series, steps, channels)
    return np.full((series, steps, channels), np.nan)
