"""From what users pass to a checked (series, time, channels) array."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from prosar_dtw import as_batch

Array = NDArray[Any]
MAX_CHANNELS = 20_000
_ROLE = re.compile(r"(.*_)?id|time(stamp)?|label|class|is_anomaly", re.IGNORECASE)
_COUNTER = re.compile(r"rec(ord)?|row|index|n|no|counter|seq(uence)?|unnamed: 0", re.IGNORECASE)
_VALUES_AT_ONCE = 1 << 22


def column_names(x: Any) -> tuple[str, ...] | None:
    """Return the channel names that a DataFrame or a dataset carries."""
    columns = getattr(_numeric_table(x), "columns", None)
    return None if columns is None else tuple(map(str, columns))


def as_array(x: Any, names: Sequence[str] | None = None) -> Array:
    """Return `x` as (series, time, channels), without copying an array or a memory map.

    If both `x` and the model have channel `names`, channels are put in the model's order.
    """
    if names is not None and not set(names).isdisjoint(getattr(x, "spare", ())):
        x = x.select(names)  # the reader set aside a column that the model was trained with
    table = _numeric_table(x)
    if isinstance(x, Tensor):
        array = x.detach().to("cpu", torch.promote_types(x.dtype, torch.float32)).numpy()
    elif hasattr(x, "select_dtypes"):
        array = table.to_numpy(dtype=float, na_value=np.nan)[None]
    elif isinstance(x, list | tuple):
        array = (
            as_batch([_frame_as_steps(item, names or column_names(x[0])) for item in x])
            .cpu()
            .numpy()
        )
    elif isinstance(x, np.ma.MaskedArray):
        array = np.where(x.mask, np.nan, x)
    else:
        array = np.asarray(x)
    if array.ndim != 3 or not array.size:
        raise ValueError(
            f"expected (series, time, channels) with some of each, got shape {array.shape}: "
            "for one series pass x[None], for series of one channel x[..., None]"
        )
    if array.dtype.kind not in "fiub":
        raise ValueError(f"expected real numbers, got values of type {array.dtype}")
    if array.shape[2] > MAX_CHANNELS:
        raise ValueError(
            f"shape {array.shape} has more than {MAX_CHANNELS:,} channels: "
            "the axes must be (series, time, channels)"
        )
    given = column_names(table)
    if names is None or given is None or given == tuple(names):
        return array
    if missing := [name for name in names if name not in given]:
        raise ValueError(f"the model was trained with columns that the data lacks: {missing}")
    return array[..., [given.index(name) for name in names]]


def refuse_counters(x: Any) -> None:
    """Keep a DataFrame's row numbers from being trained on as a channel."""
    for name in x.columns if hasattr(x, "select_dtypes") else ():
        if _COUNTER.fullmatch(str(name)) and (np.diff(x[name].to_numpy()) == 1).all():
            raise ValueError(
                f"column {name!r} counts the rows: drop it, or pass prosar_eval.read(frame) instead"
            )


def _frame_as_steps(item: Any, names: Sequence[str] | None) -> Any:
    return as_array(item, names)[0] if hasattr(item, "select_dtypes") else item


def _numeric_table(x: Any) -> Any:
    """Accept a DataFrame that is plainly one series; anything more needs a reader."""
    if not hasattr(x, "select_dtypes"):
        return x
    dates = x.select_dtypes(["datetime", "datetimetz"])
    numbers = x.select_dtypes(["number", "bool"])
    if other := [name for name in x.columns if name not in dates and name not in numbers]:
        raise ValueError(f"columns {other} are not numbers: pass prosar_eval.read(frame) instead")
    if roles := [name for name in numbers if _ROLE.fullmatch(str(name))]:
        raise ValueError(
            f"columns {roles} look like ids, times or labels, not channels: "
            "pass prosar_eval.read(frame) instead"
        )
    clocks = [dates[name] for name in dates] + ([x.index] if x.index.dtype.kind == "M" else [])
    if x.index.nlevels > 1 or not all(c.is_monotonic_increasing and c.is_unique for c in clocks):
        raise ValueError(
            "the rows are not one series in order of time: pass prosar_eval.read(frame) instead"
        )
    return numbers


def blocks(array: Array) -> Iterator[tuple[slice, int, Array]]:
    """Yield (series, first step, values) in pieces, so that a memory map is never read whole."""
    _, time, channels = array.shape
    steps = max(1, _VALUES_AT_ONCE // channels)
    rows = max(1, steps // time)
    for row in range(0, len(array), rows):
        for start in range(0, time, steps):
            yield slice(row, row + rows), start, array[row : row + rows, start : start + steps]


def check_channels(array: Array, channels: int, covariates: int) -> None:
    """Refuse data that a model of so many channels and covariates cannot take."""
    if array.shape[2] != channels + covariates:
        extra = f" and {covariates} covariates" if covariates else ""
        raise ValueError(
            f"the model takes {channels} channels{extra}, but the data has shape {array.shape}, "
            "read as (series, time, channels)"
        )


def checked_lengths(array: Array) -> NDArray[np.int64]:
    """Count each series' steps up to its last value, refusing an infinite one."""
    lengths = np.zeros(len(array), dtype=np.int64)
    for rows, start, block in blocks(array):
        if np.isinf(block).any():
            series, step, channel = np.argwhere(np.isinf(block))[0] + (rows.start, start, 0)
            raise ValueError(
                f"series {series} is infinite at step {step} of channel {channel}: "
                "mark missing values with NaN"
            )
        steps = np.arange(start + 1, start + block.shape[1] + 1)
        last = (steps * ~np.isnan(block).all(axis=2)).max(axis=1)
        lengths[rows] = np.maximum(lengths[rows], last)
    return lengths
