"""Arrays, tensors, lists, `.npy` and `.npz`."""

import tempfile
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prosar_eval.data.blocks import Floats, blocks
from prosar_eval.data.coercion import as_numbers, check_layout, padded
from prosar_eval.data.dataset import Dataset, MissingColumnError
from prosar_eval.data.labels import canonical_labels, step_labels
from prosar_eval.data.limits import check_unpacked
from prosar_eval.data.messages import listed, option, quoted
from prosar_eval.data.options import NONE, ReadOptions
from prosar_eval.data.packed import UNPACKING_ERRORS
from prosar_eval.data.tables.spelling import ANOMALY_NAMES, LABEL_NAMES

_VALUE_KEYS = ("x", "values", "data", "series")


def read_array(source: Any, options: ReadOptions) -> Dataset:
    """An array or tensor of one to three axes, or a list of series of any lengths."""
    options.refuse_columns()
    if isinstance(source, list | tuple) and source and as_numbers(source[0]).ndim:
        return _unequal(source, options)
    array = _floats(source)
    if not 1 <= array.ndim <= 3:
        raise ValueError(
            f"expected (series, time, channels) or fewer axes, got shape {array.shape}"
        )
    if options.layout == "channels-first" and array.ndim > 1:
        values = array.reshape(-1, *array.shape[-2:]).transpose(0, 2, 1) if array.size else array
    elif array.ndim == 2:
        values = array[:, :, None] if options.layout == "series" else array[None]
    else:
        values = array[None, :, None] if array.ndim == 1 else array
    if not array.size:
        raise ValueError(f"the array is empty: shape {array.shape}")
    if not options.layout:
        check_layout(values)
    series, steps, channels = values.shape
    note = f"shape {array.shape} is read as {series} series, {steps} steps and {channels} channels"
    return Dataset(
        values, notes=(note + (f"; {option('layout')} changes that" if array.ndim > 1 else ""),)
    )


def read_npy(path: Path, options: ReadOptions) -> Dataset:
    try:
        array = np.lib.format.open_memmap(path, mode="r")  # type: ignore[no-untyped-call, unused-ignore]
    except (ValueError, EOFError) as error:
        raise _unreadable(".npy", error) from None
    return read_array(array, options)


def read_npz(path: Path, options: ReadOptions) -> Dataset:
    try:
        check_unpacked(path)
    except zipfile.BadZipFile as error:
        raise _unreadable(".npz", error) from None
    with np.load(path, allow_pickle=False) as arrays:
        keys: list[str] = arrays.files
        label = None if options.label == NONE else _key(keys, options.label, ("y", *LABEL_NAMES))
        others = [key for key in keys if key != label]
        name = _key(others, options.array, _VALUE_KEYS) or (others[0] if len(others) == 1 else None)
        if name is None:
            raise ValueError(f"choose the values among {listed(keys)} with {option('array')}")
        try:
            values, labels = arrays[name], None if label is None else arrays[label]
        except (ValueError, *UNPACKING_ERRORS) as error:
            raise _unreadable(".npz", error) from None
    if label and np.ndim(values) == 2 and not options.layout and label.lower() not in ANOMALY_NAMES:
        options = replace(options, layout="series")  # scikit-learn's X and y
    dataset = read_array(values, options)
    notes = [f"values from the array {quoted(name)}", *dataset.notes]
    if unused := [key for key in others if key != name]:
        notes.append(f"left out the arrays {listed(unused)}")
    if labels is not None:
        notes.append(f"labels from the array {quoted(label)}")
        dataset = _with_labels(dataset, np.asarray(labels))
    return replace(dataset, notes=tuple(notes))


def writable_floats(array: NDArray[Any]) -> Floats:
    """A float copy. That of a memory map is another, in a temporary file."""
    dtype = np.float32 if array.dtype.itemsize <= 2 or array.dtype == np.float32 else np.float64
    if not isinstance(array, np.memmap) or not array.size or not array.ndim:
        return array.astype(dtype)
    with tempfile.TemporaryFile() as file:
        # Written, not assigned through the map, so that a full disk is an ordinary error.
        for block in blocks(array):
            file.write(array[block].astype(dtype).tobytes())
        file.flush()
        return np.memmap(file, dtype=dtype, mode="r+", shape=array.shape)


def _floats(source: Any) -> Floats:
    array = as_numbers(source)
    return array if array.dtype in (np.float32, np.float64) else writable_floats(array)


def _unequal(items: Sequence[Any], options: ReadOptions) -> Dataset:
    arrays = [as_numbers(item) for item in items]
    arrays = [array.T if options.layout == "channels-first" else array for array in arrays]
    values = padded([array[:, None] if array.ndim == 1 else array for array in arrays])
    if not options.layout:
        check_layout(values)
    return Dataset(values, notes=(f"the list is read as {len(arrays)} series",))


def _key(keys: list[str], given: str | None, usual: Sequence[str]) -> str | None:
    if given is not None and given not in keys:
        raise MissingColumnError(f"no array {quoted(given)}; the file has {listed(keys)}", [given])
    return given or next((key for name in usual for key in keys if key.lower() == name), None)


def _with_labels(dataset: Dataset, labels: NDArray[Any]) -> Dataset:
    series, steps, _ = dataset.values.shape
    if labels.shape in ((series,), (series, 1)):
        return replace(dataset, labels=canonical_labels(labels.ravel()))
    if labels.shape == (series, steps) or (series == 1 and labels.shape == (steps,)):
        text = canonical_labels(labels.ravel()).reshape(series, steps)
        return replace(dataset, step_labels=step_labels(text))
    raise ValueError(
        f"labels of shape {labels.shape} fit neither {series} series nor their {steps} steps; "
        f"check {option('layout')} and {option('label')}"
    )


def _unreadable(suffix: str, error: Exception) -> ValueError:
    if "object" in str(error).lower():
        return ValueError(
            "it holds Python objects, which are never loaded; save NaN-padded numbers"
        )
    return ValueError(f"this is not a complete {suffix} file; save or copy it again")
