"""A fitted task as one NumPy archive that holds no code."""

import io
import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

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


def packed(tree: Any, arrays: dict[str, Array]) -> Any:
    """Turn a tree of dataclasses, dicts, tuples and plain values into JSON; fill `arrays`."""
    if isinstance(tree, np.ndarray):
        arrays[name := str(len(arrays))] = tree
        return {"array": name}
    if is_dataclass(tree):
        parts = {field.name: getattr(tree, field.name) for field in fields(tree)}
        return {"class": type(tree).__name__} | packed(parts, arrays)
    if isinstance(tree, dict):
        return {"fields": {key: packed(part, arrays) for key, part in tree.items()}}
    if isinstance(tree, tuple | list):
        return [packed(part, arrays) for part in tree]
    return tree.item() if isinstance(tree, np.generic) else tree


def unpacked(node: Any, arrays: dict[str, Array], classes: Collection[type]) -> Any:
    """The tree that `packed` was given. Only the dataclasses in `classes` are built."""
    if isinstance(node, list):
        return tuple(unpacked(part, arrays, classes) for part in node)
    if not isinstance(node, dict):
        return node
    if "array" in node:
        return arrays[node["array"]]
    parts = {key: unpacked(part, arrays, classes) for key, part in node["fields"].items()}
    known = {kind.__name__: kind for kind in classes}
    return known[node["class"]](**parts) if "class" in node else parts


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
