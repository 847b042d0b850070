"""Size limits, checked before the memory is asked for."""

import math
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from prosar_eval.data.blocks import Floats
from prosar_eval.data.messages import option

if TYPE_CHECKING:
    from prosar_eval.data.options import ReadOptions

MAX_VALUES = 1_000_000_000
MAX_TABLE_BYTES = 4 * 2**30
MAX_COLUMNS = 100_000
MAX_CHANNELS = 20_000
MAX_UNPACKED_BYTES = 16 * 2**30

USE_NPY = "save it as .npy, which is read through a memory map at any size"


def check_size(*shape: int) -> None:
    if math.prod(shape) > MAX_VALUES:
        size = " x ".join(f"{side:,}" for side in shape)
        raise ValueError(f"{size} values pass the limit of {MAX_VALUES:,} in memory; {USE_NPY}")


def check_unpacked(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise ValueError(f"it unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB; {USE_NPY}")


def check_width(columns: int, options: ReadOptions) -> None:
    """Refuse a table with more columns than any model takes channels, before looking at each."""
    if columns > MAX_CHANNELS + 10 and options.layout != "series" and not options.columns:
        raise ValueError(
            f"{columns:,} columns pass the limit of {MAX_CHANNELS:,} channels; choose some with "
            f"{option('columns')}, or if each row is a series set {option('layout', 'series')}"
        )


def all_missing(series: int, steps: int, channels: int) -> Floats:
    """A NaN array for a reader to fill."""
    check_size(series, steps, channels)
    return np.full((series, steps, channels), np.nan)
