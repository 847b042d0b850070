"""From what users pass to a checked (series, time, channels) array."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prosar_eval.data.blocks import observed_lengths
from prosar_eval.data.coercion import as_numbers, check_finite, check_layout, padded
from prosar_eval.data.limits import MAX_CHANNELS

Array = NDArray[Any]
_ROLE = re.compile(r"(.*_)?id|time(stamp)?|label|class|is_anomaly", re.IGNORECASE)
_COUNTER = re.compile(r"rec(ord)?|row|index|n|no|counter|seq(uence)?|unnamed: 0", re.IGNORECASE)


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
    array: Array
    if hasattr(x, "select_dtypes"):
        array = table.to_numpy(dtype=float, na_value=np.nan)[None]
    elif isinstance(x, list | tuple) and x:
        array = padded([_as_steps(item, names or column_names(x[0])) for item in x])
    else:
        array = as_numbers(x)
    if array.ndim != 3 or not array.size:
        raise ValueError(
            f"expected (series, time, channels) with some of each, got shape {array.shape}: "
            "for one series pass x[None], for series of one channel x[..., None]"
        )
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


def check_training_input(x: Any) -> None:
    """Refuse to train on an array in another library's layout, or on a DataFrame's row numbers."""
    if not hasattr(x, "columns"):  # a table or a dataset says what its channels are
        check_layout(as_array(x))
    for name in x.columns if hasattr(x, "select_dtypes") else ():
        if _COUNTER.fullmatch(str(name)) and (np.diff(x[name].to_numpy()) == 1).all():
            raise ValueError(
                f"column {name!r} counts the rows: drop it, or pass prosar_eval.read(frame) instead"
            )


def _as_steps(item: Any, names: Sequence[str] | None) -> Array:
    return as_array(item, names)[0] if hasattr(item, "select_dtypes") else as_numbers(item)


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
    check_finite(array)
    return np.asarray(observed_lengths(array))
