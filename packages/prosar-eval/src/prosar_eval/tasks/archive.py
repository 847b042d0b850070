"""A fitted task as one NumPy archive that holds no code."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from prosar_eval.data.files import atomic
from prosar_eval.tasks.arrays import Array
from prosar_eval.tasks.encoders import Encoder, embed_series

# A task stores this many series with their vectors, by which its encoder is recognised.
WITNESSES = 4
_TOLERANCE = 0.02  # Wide enough for another device or bfloat16, far below another model's change.


def write_archive(path: str | PathLike[str], header: dict[str, Any], **arrays: Any) -> None:
    """Write the file whole or not at all. `header` is JSON, and holds the `format`."""
    text = json.dumps(header)
    with atomic(path) as draft, draft.open("wb") as file:
        np.savez(file, header=text, **arrays)


@contextmanager
def read_archive(
    path: str | PathLike[str], task: str, newest: int
) -> Iterator[tuple[dict[str, Any], dict[str, Array]]]:
    """Give the header and the arrays. What the block finds missing in them counts as damage."""
    damaged = ValueError(f"{path} is damaged or is not a {task}: fit it again")
    content = io.BytesIO(Path(path).read_bytes())
    try:
        with np.load(content, allow_pickle=False) as file:
            header, arrays = json.loads(str(file["header"])), dict(file)
        version = header["format"]
    except Exception as error:  # zipfile, its decompressors and NumPy each have their own errors
        raise damaged from error
    if version not in range(1, newest + 1):
        raise ValueError(f"{path} has {task} format {version}: upgrade prosar-eval to read it")
    try:
        yield header, arrays
    except (ValueError, LookupError, TypeError) as error:
        raise damaged from error


def encode_tree(node: Any, arrays: dict[str, Array]) -> Any:
    """Turn a tree of dicts, sequences and plain values into JSON; arrays and tables go aside."""
    if isinstance(node, pd.DataFrame):
        arrays[name := str(len(arrays))] = np.frombuffer(node.to_parquet(index=True), np.uint8)
        return {"parquet": name}
    if isinstance(node, np.ndarray):
        arrays[name := str(len(arrays))] = node
        return {"array": name}
    if isinstance(node, dict):
        return {"fields": {key: encode_tree(part, arrays) for key, part in node.items()}}
    if isinstance(node, tuple | list):
        return [encode_tree(part, arrays) for part in node]
    return node.item() if isinstance(node, np.generic) else node


def decode_tree(node: Any, arrays: dict[str, Array]) -> Any:
    """The tree that `encode_tree` was given, with tuples for its sequences."""
    if isinstance(node, list):
        return tuple(decode_tree(part, arrays) for part in node)
    if not isinstance(node, dict):
        return node
    if "parquet" in node:
        return pd.read_parquet(io.BytesIO(arrays[node["parquet"]].tobytes()))
    if "array" in node:
        return arrays[node["array"]]
    return {key: decode_tree(part, arrays) for key, part in node["fields"].items()}


def check_encoder(
    path: str | PathLike[str], encoder: Encoder, series: Array, vectors: Array, *, fits: bool = True
) -> None:
    """Refuse an encoder that does not turn the stored `series` into the stored `vectors`."""
    try:
        change = embed_series(encoder, series[:WITNESSES]) - vectors[:WITNESSES]
        fits &= bool(np.linalg.norm(change) <= _TOLERANCE * np.linalg.norm(vectors[:WITNESSES]))
    except ValueError:
        fits = False
    if not fits:
        raise ValueError(f"{path} was fitted with another model: use that one, or fit it again")
