"""Short keys for data and settings, the same on every machine, by which results are stored."""

import hashlib
import json

import numpy as np

from prosar_eval.data import Dataset

_HASH_BLOCK = 1 << 20  # values at a time
_KEY_LENGTH = 16  # hexadecimal digits: short enough for a file's name


def digest(*parts: object) -> str:
    """A key for values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:_KEY_LENGTH]


def fingerprint(dataset: Dataset) -> str:
    """A key for the data as it was read, so it survives moving and re-saving the file."""
    values = hashlib.sha256()
    blocks = np.nditer(
        dataset.values, ["external_loop", "buffered"], order="C", buffersize=_HASH_BLOCK
    )
    for block in blocks:  # in pieces, as a memory map may be larger than memory
        values.update(np.where(np.isnan(block), np.nan, block).data)  # NaN has many bit patterns
    labels = None if dataset.labels is None else dataset.labels.tolist()
    starts = [str(index[0]) for index in dataset.times or ()]
    shape = dataset.values.shape
    return digest(values.hexdigest(), shape, dataset.columns, labels, starts, dataset.frequency)
