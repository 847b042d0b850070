"""What identifies a piece of work: the data, and how to pretrain on it."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from prosar_cli import MEMBERS
from prosar_cli.output.terminal import download_progress, note
from prosar_eval import BENCHMARKS, Dataset, Source, load, locate
from prosar_eval.protocols.identity import digest, fingerprint


@dataclass(frozen=True)
class DataSpec:
    """Where data is and how to read it. `source` is a registered name or an absolute path."""

    source: str
    read_options: dict[str, Any] = field(default_factory=dict)
    univariate: bool = False
    target: str | None = None
    known: list[str] = field(default_factory=list)

    @classmethod
    def parse(cls, text: str, read_options: dict[str, Any], **changes: Any) -> Self:
        source = registered_name(text)
        if source is None:  # what does not exist is left as typed, for `load` to refuse
            path = Path(text).expanduser()
            source = _absolute(path) if text and path.exists() else text
        data = cls(source, read_options, **changes)
        return replace(data, univariate=data.univariate or data.target is not None)

    @property
    def is_published(self) -> bool:
        """Whether this is a benchmark as the paper used it, so that its figures compare."""
        return self.source in BENCHMARKS and not self.read_options and self.target is None

    @property
    def files(self) -> list[Path]:
        path = locate(self.source) if self.source in BENCHMARKS else Path(self.source)
        if path is None:
            return []
        if not path.is_dir():
            return [path]
        return [file for file in path.iterdir() if file.stem.upper().endswith(("_TRAIN", "_TEST"))]

    def inheriting(self, earlier: DataSpec) -> Self:
        """The same data, with the options that were left out taken from an earlier command."""
        return replace(
            self,
            read_options={**earlier.read_options, **self.read_options},
            univariate=self.univariate or earlier.univariate,
            target=self.target or earlier.target,
            known=self.known or earlier.known,
        )

    def load(self) -> Source:
        progress = download_progress()
        return load(self.source, univariate=self.univariate, progress=progress, **self.read_options)

    def tell(self, dataset: Dataset) -> None:
        """Print each decision made in reading, under the file's name."""
        note(f"{Path(self.source).name}: {line}" for line in dataset.notes)


@dataclass(frozen=True)
class TrainingConfig:
    """The arguments of `ProSAR` that decide its weights, and the run that they `start` from."""

    preset: str = "default"
    settings: dict[str, Any] = field(default_factory=dict)
    steps: int | None = None
    seed: int = 0
    start: str | None = None

    def checked(self) -> Self:
        """Refuse bad settings, and spell the rest one way, so that equal ones compare equal."""
        config = replace(self, steps=None).config()
        return replace(self, settings={key: config[key] for key in sorted(self.settings)})

    def config(self) -> dict[str, Any]:
        """Every setting, the preset's too: runs match by these, whatever options gave them."""
        from prosar_models import check_settings

        steps = {} if self.steps is None else {"train.steps": self.steps}
        return check_settings(self.preset, {**self.settings, **steps}).flat()

    def varied(self, settings: dict[str, Any] | None = None, **changes: Any) -> Self:
        """With these settings laid over its own, and these `changes` in place of its own."""
        return replace(self, settings=self.settings | (settings or {}), **changes).checked()

    def describe(self) -> str:
        """Everything but the seed, such as "paper preset, 50 steps, loss.intra=0.5"."""
        steps = [] if self.steps is None else [f"{self.steps} steps"]
        settings = [f"{key}={value}" for key, value in self.settings.items()]
        start = [f"from {Path(self.start).name}"] if self.start else []
        return ", ".join([f"{self.preset} preset", *steps, *settings, *start])


def _absolute(path: Path) -> str:
    """One spelling for each path. Links are followed only where ".." makes that necessary."""
    return str(path.resolve() if ".." in path.parts else path.absolute())


def content_key(dataset: Dataset) -> str:
    """A hash of all that was read: beside the values, every id, time and column of text."""
    names = [part.name for part in fields(dataset) if part.name not in ("values", "notes")]
    return _hash((fingerprint(dataset), *(getattr(dataset, name) for name in names))).hex()


def _hash(value: object) -> bytes:
    match value:
        case pd.DatetimeIndex():
            return _hash((str(value.tz), value.to_numpy(f"datetime64[{value.unit}]")))
        case Mapping():
            return _hash(tuple(value.items()))
        case pd.Index() | pd.Series() | np.ndarray():
            array = np.asarray(value)
            cells = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
            content = f"{array.dtype.str}{array.shape}".encode() + cells
        case tuple():
            distinct = {id(item): item for item in value}  # series often share their times
            hashes = {key: _hash(item) for key, item in distinct.items()}
            content = b"".join(hashes[id(item)] for item in value)
        case pd.DataFrame():
            return _hash(dict(value.items()))
        case _:
            content = repr(value).encode()
    return hashlib.sha256(content).digest()


def registered_name(text: str) -> str | None:
    return next((name for name in BENCHMARKS if name.lower() == text.lower()), None)


@cache
def code_hash() -> str:
    """A hash of the packages' source, by which whatever is stored for reuse is keyed."""
    specs = [find_spec(f"prosar_{member}") for member in MEMBERS]
    folders = [Path(spec.origin).parent for spec in specs if spec and spec.origin]
    files = [file for folder in folders for file in sorted(folder.rglob("*.py"), key=Path.as_posix)]
    return digest([file.read_text(encoding="utf-8") for file in files])
