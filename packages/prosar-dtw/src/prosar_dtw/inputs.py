"""Turn what users pass into NaN-padded batches, and results back into what they passed."""

from collections.abc import Sequence
from functools import reduce
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from prosar_dtw.checks import check_finite

Series = ArrayLike | Tensor | Sequence[ArrayLike] | Sequence[Tensor]

_EXPECTED = "(series, time, channels), or a list of (time, channels) arrays"
_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))
_DTYPE = attrgetter("dtype")
_SHAPE = attrgetter("shape")


def device_of(x: object) -> torch.device | None:
    """The device of a tensor or a list of tensors, and None for anything else."""
    if type(x) is np.ndarray:
        return None
    if isinstance(x, list | tuple) and x:
        x = x[0]
    return x.device if isinstance(x, Tensor) else None


def is_one_series(x: Any) -> bool:
    """Whether `x` is (time, channels), as an array or as nested lists."""
    if isinstance(x, list | tuple):
        return bool(x) and isinstance(x[0], list | tuple) and all(map(np.isscalar, x[0]))
    return getattr(x, "ndim", None) == 2


def _numbers(x: Any, name: str) -> NDArray[Any]:
    """A float32 or float64 array, of any shape."""
    if type(x) is np.ndarray and x.dtype in _FLOATS:
        return x
    if isinstance(x, Tensor):
        x = (x.float() if x.dtype == torch.bfloat16 else x).numpy(force=True)
    try:
        array = np.asarray(x)
    except ValueError:
        raise ValueError(f"{name} has rows of different sizes; expected {_EXPECTED}") from None
    if array.dtype not in _FLOATS:
        if array.dtype.kind not in "fiub":
            raise ValueError(f"{name} must hold real numbers, got dtype {array.dtype}")
        small = array.dtype.kind == "f" and array.itemsize <= 4
        array = array.astype(np.float32 if small else np.float64)
    return np.where(x.mask, np.nan, array) if isinstance(x, np.ma.MaskedArray) else array


def _shape_error(shape: Sequence[int], name: str) -> ValueError:
    problem = "is empty, with" if 0 in shape else "has"
    return ValueError(f"{name} {problem} shape {tuple(shape)}; expected {_EXPECTED}")


def _check_members(shapes: Sequence[tuple[int, ...]], name: str) -> None:
    for shape in dict.fromkeys(shapes):
        if len(shape) != 2 or 0 in shape:
            raise ValueError(
                f"{name}[{shapes.index(shape)}] has shape {shape}; "
                "each series in a list must be a non-empty (time, channels) array"
            )
        if shape[1] != shapes[0][1]:
            raise ValueError(
                f"{name}[{shapes.index(shape)}] has {shape[1]} channels and {name}[0] has "
                f"{shapes[0][1]}; all series must have the same channels"
            )


def _pad(series: Sequence[Any], name: str) -> NDArray[Any]:
    """For many short series this costs more than their DTW, so no Python runs for each one."""
    dtypes = set(map(_DTYPE, series)) if set(map(type, series)) == {np.ndarray} else set()
    if len(dtypes) != 1 or not dtypes <= set(_FLOATS):
        numbers = [_numbers(member, name) for member in series]
        dtype = np.result_type(*set(map(_DTYPE, numbers)))
        series = [member.astype(dtype, copy=False) for member in numbers]
    shapes = list(map(_SHAPE, series))
    _check_members(shapes, name)
    distinct = set(shapes)
    longest, channels = max(distinct)
    missing = np.full((longest, channels), np.nan, series[0].dtype)
    padding = {shape: missing[shape[0] :].data for shape in distinct}

    # Joining the raw bytes of each series and its padding is the fastest way to copy them once.
    pieces: list[Any] = [None] * (2 * len(series))
    pieces[::2], pieces[1::2] = series, map(padding.get, shapes)
    try:
        joined = bytearray().join(pieces)
    except TypeError:  # a series is not contiguous
        joined = bytearray().join(map(np.ascontiguousarray, pieces))
    return np.frombuffer(joined, missing.dtype).reshape(len(series), longest, channels)


def to_array(x: Any, name: str) -> NDArray[Any]:
    """A C-contiguous float32 or float64 batch, which may share memory with `x`."""
    if type(x) is not np.ndarray or x.dtype not in _FLOATS:
        x = _pad(x, name) if isinstance(x, list | tuple) and x else _numbers(x, name)
    if x.ndim != 3 or not x.size:
        raise _shape_error(x.shape, name)
    # Read-only arrays would make torch warn, and numba compile every kernel again.
    array: NDArray[Any] = x if x.flags.carray else x.copy()
    return array


def _floats(x: Tensor, name: str) -> Tensor:
    if x.is_complex():
        raise ValueError(f"{name} must hold real numbers, got dtype {x.dtype}")
    return x if x.is_floating_point() else x.to(torch.float32 if x.is_mps else torch.float64)


def to_tensor(x: Any, name: str) -> Tensor:
    """A floating-point batch on the device of `x`, which may share memory with it."""
    device = device_of(x)
    if device is None:
        return torch.from_numpy(to_array(x, name))
    if isinstance(x, Tensor):
        if x.ndim != 3 or not x.numel():
            raise _shape_error(x.shape, name)
        return _floats(x, name)
    members = [_floats(torch.as_tensor(member, device=device), name) for member in x]
    _check_members([tuple(member.shape) for member in members], name)
    dtype = reduce(torch.promote_types, {member.dtype for member in members})
    return pad_sequence([m.to(dtype) for m in members], batch_first=True, padding_value=torch.nan)


def as_batch(x: Series) -> Tensor:
    """Bring any accepted input into one tensor.

    Parameters
    ----------
    x : array or tensor (series, time, channels), or list of (time, channels)

    Returns
    -------
    Tensor (series, time, channels)
        Padded at the end with NaN, on the device of `x`. Integers become float64; a
        floating-point tensor keeps its type. It may share memory with `x`, so do not write to it.

    Raises
    ------
    ValueError
        If `x` has another shape, is empty, or holds anything but finite numbers and NaN.
    """
    batch = to_tensor(x, "x")
    check_finite(batch, "x")
    return batch


def on_device(result: Tensor, device: torch.device) -> Tensor:
    """Move `result`, as float32 if it is float64 and the device, like MPS, has no such type."""
    narrow = device.type == "mps" and result.dtype == torch.float64
    return (result.float() if narrow else result).to(device)


def like(result: Tensor, original: object) -> Any:
    """Return `result` on the device of `original` if that has one, and else as NumPy."""
    device = device_of(original)
    return result.numpy(force=True) if device is None else on_device(result, device)
