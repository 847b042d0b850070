"""A fitted forecaster as one NumPy archive that holds no code."""

import json
from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from prosar_eval.files import atomic
from prosar_eval.tasks.arrays import Array

FORMAT = 1


def save(path: Path, state: dict[str, Any]) -> None:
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

    header = json.dumps({"forecaster": FORMAT, "state": encode(state)})
    with atomic(path) as draft, draft.open("wb") as stream:
        np.savez(stream, header=np.frombuffer(header.encode(), dtype=np.uint8), **arrays)


def load(path: Path, classes: Iterable[type]) -> dict[str, Any]:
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

    try:
        with path.open("rb") as stream, np.load(stream, allow_pickle=False) as file:
            header = json.loads(file["header"].tobytes())
            if (version := header["forecaster"]) == FORMAT:
                return dict(decode(header["state"], dict(file)))
    except (ValueError, KeyError, TypeError, AttributeError, EOFError, BadZipFile) as error:
        raise ValueError(f"{path} is damaged or is not a forecaster: fit it again") from error
    raise ValueError(f"{path} has forecaster format {version}: upgrade prosar-eval to read it")
