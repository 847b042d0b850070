"""A fitted forecaster's tree of dataclasses, as the header and arrays of an archive."""

from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from os import PathLike
from typing import Any

import numpy as np

from prosar_eval.tasks.archive import read_archive, write_archive
from prosar_eval.tasks.arrays import Array

FORMAT = 1


def save(path: str | PathLike[str], state: dict[str, Any]) -> None:
    """Write `state`, a tree of dataclasses, dicts, tuples, arrays and plain values."""
    arrays: dict[str, Any] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays[name := str(len(arrays))] = value
            return {"array": name}
        if is_dataclass(value):
            parts = {field.name: getattr(value, field.name) for field in fields(value)}
            return {"class": type(value).__name__} | encode(parts)
        if isinstance(value, dict):
            return {"fields": {key: encode(part) for key, part in value.items()}}
        if isinstance(value, tuple | list):
            return [encode(part) for part in value]
        return value.item() if isinstance(value, np.generic) else value

    header = {"format": FORMAT, "forecaster": encode(state)}
    write_archive(path, header, **arrays)


def load(path: str | PathLike[str], classes: Iterable[type]) -> dict[str, Any]:
    """What `save` was given. Only the dataclasses in `classes` are built."""
    known = {kind.__name__: kind for kind in classes}

    def decode(node: Any, arrays: dict[str, Array]) -> Any:
        if isinstance(node, list):
            return tuple(decode(part, arrays) for part in node)
        if not isinstance(node, dict):
            return node
        if "array" in node:
            return arrays[node["array"]]
        parts = {key: decode(part, arrays) for key, part in node["fields"].items()}
        return known[node["class"]](**parts) if "class" in node else parts

    with read_archive(path, "forecaster", FORMAT) as (header, arrays):
        return dict(decode(header["forecaster"], arrays))
