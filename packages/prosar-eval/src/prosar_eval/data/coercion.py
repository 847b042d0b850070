"""From arrays, tensors and lists to checked numbers, for `read` and for models alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prosar_eval.data.blocks import Floats, blocks
from prosar_eval.data.limits import check_size
from prosar_eval.data.messages import option

# Few series have fewer steps than this, while most have fewer channels.
_FEW = 16
# Neighbours in time differ far less than neighbouring channels do. Noise alone gives a ratio of 1.
_SMOOTHER = 0.5
# With more steps than channels, only a long last axis is suspect, and it must be smoother still.
_LONG_AXIS, _FAR_SMOOTHER = 24, 0.25
_SAMPLED_SERIES, _SAMPLED_SIDE = 16, 256


def as_numbers(source: Any) -> NDArray[Any]:
    """Real numbers of any shape, with NaN where masked. An array or memory map is not copied."""
    if hasattr(source, "detach"):  # a tensor, whose library need not be imported
        tensor = source.detach().cpu()
        source = (tensor.float() if "bfloat16" in str(tensor.dtype) else tensor).numpy()
    array = np.asanyarray(source)
    if array.dtype.kind not in "biufO":
        raise ValueError(f"expected real numbers, got an array of {array.dtype}")
    try:
        if isinstance(array, np.ma.MaskedArray):
            return np.ma.filled(array.astype(float), np.nan)
        if isinstance(array, np.memmap):
            return array
        return np.asarray(array, dtype=float if array.dtype == object else None)
    except TypeError, ValueError:
        raise ValueError(
            f"cannot read a {type(source).__name__} as numbers; give a path, a DataFrame, an "
            "array, or a list of (time, channels) arrays"
        ) from None


def padded(arrays: Sequence[NDArray[Any]]) -> Floats:
    """Series of shape (time, channels), NaN-padded to one length."""
    for number, array in enumerate(arrays):
        if array.ndim != 2 or not array.size or array.shape[1:] != arrays[0].shape[1:]:
            raise ValueError(
                f"series {number} has shape {array.shape}; each must be (time, channels), "
                f"not empty, and with as many channels as the first; for (channels, time) set "
                + option("layout", "channels-first")
            )
    shape = len(arrays), max(map(len, arrays)), arrays[0].shape[1]
    check_size(*shape)
    values = np.full(shape, np.nan, np.result_type(np.float32, *{array.dtype for array in arrays}))
    for row, array in zip(values, arrays, strict=True):
        row[: len(array)] = array
    return values


def check_finite(values: NDArray[Any]) -> None:
    """Refuse (series, time, channels) that holds an infinite value."""
    for block in blocks(values):
        if np.isinf(values[block]).any():
            place = np.argwhere(np.isinf(values[block]))[0]
            place[: len(block)] += [side.start for side in block]
            series, step, channel = place
            raise ValueError(
                f"series {series} is infinite at step {step} of channel {channel}; correct it, "
                f"write NaN, or list inf in {option('missing')} to read it as no value"
            )


def check_layout(values: NDArray[Any]) -> None:
    """Refuse an array, taken as (series, time, channels), whose last axis looks like time.

    That is aeon's and sktime's (cases, channels, time), or scikit-learn's (cases, time).
    """
    series, steps, channels = values.shape
    sample = np.array(values[:_SAMPLED_SERIES, :_SAMPLED_SIDE, :_SAMPLED_SIDE], dtype=float)
    sample[np.isinf(sample)] = np.nan
    if steps >= _FEW:  # aligned cases resemble each other, until their common shape is taken off
        sample -= np.nansum(sample, axis=(0, 1)) / (~np.isnan(sample)).sum(axis=(0, 1)).clip(min=1)
    along_time, across_channels = (_typical_change(sample, axis) for axis in (1, 2))
    if channels > max(steps, _FEW // 4):
        # A few new rows of a wide stream are no collection of very short series.
        short = series > 1 and steps < min(_FEW, channels / 2)
        suspect = short or (channels >= _FEW and across_channels < _SMOOTHER * along_time)
    else:
        suspect = channels >= _LONG_AXIS and across_channels < _FAR_SMOOTHER * along_time
    if suspect:
        rows = ', or layout="series" if each row is a series' * (series == 1)
        raise ValueError(
            f"as (series, time, channels) this array has {steps:,} steps of {channels:,} channels, "
            "but its last axis looks like time. Say which with --layout, or read(x, layout=...): "
            f'"channels-first" if time is last, as in aeon and sktime{rows}; else "steps"'
        )


def _typical_change(sample: Floats, axis: int) -> float:
    """The mean of the root of the change between neighbours, squared, which no outlier rules."""
    changes = np.abs(np.diff(sample, axis=axis))
    changes = changes[np.isfinite(changes)]
    return float(np.sqrt(changes).mean() ** 2) if len(changes) else np.nan
