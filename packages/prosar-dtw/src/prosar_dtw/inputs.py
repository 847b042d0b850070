"""Turn what users pass into NaN-padded batches, and results back into what they passed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

Series = ArrayLike | Tensor | Sequence[ArrayLike] | Sequence[Tensor]

_EXPECTED = "(series, time, channels), or a list of (time, channels) arrays"
_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))


def device_of(x: object) -> torch.device | None:
    """The device of a tensor or a list of tensors, and None for anything else."""
    if isinstance(x, list | tuple) and x:
        x = x[0]
    return x.device if isinstance(x, Tensor) else None


def _numbers(x: Any, name: str) -> NDArray[Any]:
    """A float32 or float64 array, of any shape."""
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


def _check_shape(shape: Sequence[int], name: str) -> None:
    if len(shape) != 3:
        raise ValueError(f"{name} has shape {tuple(shape)}; expected {_EXPECTED}")
    if 0 in shape:
        raise ValueError(f"{name} is empty, with shape {tuple(shape)}; expected {_EXPECTED}")


def _check_members(members: Sequence[NDArray[Any]] | Sequence[Tensor], name: str) -> None:
    channels = members[0].shape[1:]
    for index, member in enumerate(members):
        shape = member.shape
        if len(shape) != 2 or 0 in shape:
            raise ValueError(
                f"{name}[{index}] has shape {tuple(shape)}; "
                "each series in a list must be a non-empty (time, channels) array"
            )
        if shape[1:] != channels:
            raise ValueError(
                f"{name}[{index}] has {shape[1]} channels and {name}[0] has {channels[0]}; "
                "all series must have the same channels"
            )


def _pad(series: Sequence[Any], name: str) -> NDArray[Any]:
    members = [_numbers(member, name) for member in series]
    _check_members(members, name)
    shape = (len(members), max(map(len, members)), members[0].shape[1])
    padded = np.full(shape, np.nan, np.result_type(*{member.dtype for member in members}))
    for row, member in zip(padded, members, strict=True):
        row[: len(member)] = member
    return padded


def to_array(x: Any, name: str) -> NDArray[Any]:
    """A C-contiguous float32 or float64 batch, which may share memory with `x`."""
    if type(x) is not np.ndarray or x.dtype not in _FLOATS:
        x = _pad(x, name) if isinstance(x, list | tuple) and x else _numbers(x, name)
    _check_shape(x.shape, name)
    # Read-only arrays would make torch warn, and numba compile every kernel again.
    array: NDArray[Any] = x if x.flags.carray else x.copy()
    return array


def to_tensor(x: Any, name: str) -> Tensor:
    """A floating-point batch on the device of `x`, which may share memory with it."""
    device = device_of(x)
    if device is None:
        return torch.from_numpy(to_array(x, name))
    if isinstance(x, Tensor):
        members = [x]
    else:
        members = [torch.as_tensor(member, device=device) for member in x]
        _check_members(members, name)
    dtype = max({member.dtype for member in members}, key=lambda d: (d.is_complex, d.itemsize))
    if dtype.is_complex:
        raise ValueError(f"{name} must hold real numbers, got dtype {dtype}")
    if not all(member.is_floating_point() for member in members):
        dtype = torch.float32 if device.type == "mps" else torch.float64
    members = [member.to(dtype) for member in members]
    if isinstance(x, Tensor):
        _check_shape(x.shape, name)
        return members[0]
    return torch.nn.utils.rnn.pad_sequence(members, batch_first=True, padding_value=torch.nan)


def refuse_infinite(infinite: NDArray[np.bool_], name: str) -> None:
    """Raise if any series is flagged in `infinite` (series,)."""
    if infinite.any():
        raise ValueError(
            f"series {infinite.argmax()} of {name} holds an infinite value; "
            "replace it with NaN to mark it as missing"
        )


def as_batch(x: Series) -> Tensor:
    """Bring any accepted input into one tensor.

    Parameters
    ----------
    x : array or tensor (series, time, channels), or list of (time, channels)

    Returns
    -------
    Tensor (series, time, channels)
        Padded at the end with NaN, on the device of `x`. Floats keep their type and integers
        become float64. It may share memory with `x`, so do not write to it.

    Raises
    ------
    ValueError
        If `x` has another shape, is empty, or holds anything but finite numbers and NaN.
    """
    batch = to_tensor(x, "x")
    refuse_infinite(batch.isinf().flatten(1).any(1).numpy(force=True), "x")
    return batch


def like(result: Tensor, original: object) -> Any:
    """Return `result` as it is if `original` was a tensor or a list of them, else as NumPy."""
    return result.numpy(force=True) if device_of(original) is None else result
