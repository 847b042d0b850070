"""A user's own model, `--model FILE.py:FUNCTION`, held as source so that any worker can make it."""

import ast
import random
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from importlib.abc import SourceLoader
from importlib.machinery import ModuleSpec
from importlib.util import decode_source, resolve_name, spec_from_loader
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator

from prosar_cli.runs.configuration import TrainingConfig
from prosar_cli.runs.prepared import Prepared
from prosar_cli.runs.training import fit_model
from prosar_eval.protocols.identity import digest
from prosar_models import ProSAR

_MAIN = "_own_model"  # the file is imported under this name, as its own may be taken or invalid


@dataclass(frozen=True)
class SourceFile:
    path: str
    content: bytes


@dataclass(frozen=True)
class OwnModel:
    """A function from the number of input channels to an unfitted encoder.

    Attributes
    ----------
    modules : the function's file, and those that it imports from its folder, by module name.
        They are read once, so an edit during a long command does not reach its later jobs.
    preset : the one given on the command line, if any.
    """

    function: str
    modules: Mapping[str, SourceFile]
    preset: str | None

    @classmethod
    def read(cls, text: str, preset: str | None) -> Self:
        file, _, function = text.rpartition(":")
        if not file.endswith(".py") or not function.isidentifier():
            raise ValueError(f"--model takes FILE.py:FUNCTION, such as mine.py:gru; got {text!r}")
        return cls(function, _read_modules(Path(file).expanduser().absolute()), preset)

    @property
    def key(self) -> str:
        """A hash of the source, which stays the same when its folder moves."""
        texts = {name: decode_source(file.content) for name, file in self.modules.items()}
        return digest(self.function, texts)

    def name(self, training: TrainingConfig) -> str:
        """Such as "mine:gru", or with training options "mine:gru (50 steps)"."""
        name = f"{Path(self.modules[_MAIN].path).stem}:{self.function}"
        options = training.describe()
        if self.preset is None:
            options = options.partition(", ")[2]
        return f"{name} ({options})" if options else name

    def has_control(self, prepared: Prepared, training: TrainingConfig) -> bool:
        """Whether the encoder can give its untrained copy. A fault in making it is raised here."""
        with _importable(self.modules):
            return hasattr(self._make(prepared, training, "cpu"), "untrained")

    @contextmanager
    def fitted(self, prepared: Prepared, training: TrainingConfig, device: str) -> Iterator[Any]:
        """Give the pretrained encoder to a block, during which its modules can be imported."""
        with _importable(self.modules):
            encoder = self._make(prepared, training, device)
            if isinstance(encoder, ProSAR):
                fit_model(encoder, prepared)
            elif hasattr(encoder, "fit"):
                encoder.fit(prepared.pretraining.train)
            yield encoder

    def _make(self, prepared: Prepared, training: TrainingConfig, device: str) -> Any:
        inputs = prepared.pretraining
        encoder = self._call(inputs.train.shape[2], training.seed)
        needed = "transform" if prepared.classifies else "encode"
        if not hasattr(encoder, needed):
            raise ValueError(
                f"{self.function} returned a {type(encoder).__name__}, which has no `{needed}`; "
                "return an encoder, such as ProSAR(encoder=module)"
            )
        parameters: dict[str, Any] = {"random_state": training.seed, "device": device}
        if isinstance(encoder, ProSAR):
            own_settings = encoder.settings or {}
            parameters |= {
                "preset": self.preset or encoder.preset,
                "steps": training.steps or encoder.steps,
                "settings": {"data.kind": prepared.kind, **own_settings, **training.settings},
            }
        elif self.preset or training.steps or training.settings:
            raise ValueError(
                f"{self.function} returned no ProSAR, so --preset, --steps and settings cannot "
                "reach it; leave them out"
            )
        if isinstance(encoder, BaseEstimator):
            known = encoder.get_params(deep=False)
            encoder.set_params(**{key: parameters[key] for key in parameters if key in known})
        encoder.covariates = inputs.covariates
        return encoder

    def _call(self, channels: int, seed: int) -> Any:
        """Run the user's code, whose first weights must follow the seed."""
        path = self.modules[_MAIN].path
        try:
            function = getattr(import_module(_MAIN), self.function, None)
            if callable(function):
                random.seed(seed)
                np.random.seed(seed)  # noqa: NPY002
                torch.manual_seed(seed)
                return function(channels)
        except Exception as error:
            paths = {file.path for file in self.modules.values()}
            frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in paths]
            where = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else path
            raise ValueError(f"{where}: {type(error).__name__}: {error}") from error
        raise ValueError(f"{path} has no function named {self.function}")


def _read_modules(main: Path) -> dict[str, SourceFile]:
    """`main`, and all that it imports from its folder, directly or not."""
    modules: dict[str, SourceFile] = {}

    def add(name: str, path: Path) -> None:
        # A folder without __init__.py is a package with no code.
        modules[name] = file = SourceFile(str(path), path.read_bytes() if path.exists() else b"")
        package = name if path.name == "__init__.py" else name.rpartition(".")[0]
        for imported in _imports(file, package):
            parts = imported.split(".")
            base = main.parent.joinpath(*parts)
            found = [p for p in (base / "__init__.py", base.with_suffix(".py")) if p.is_file()]
            if found and imported not in modules:
                add(imported, found[0])
                for depth in range(1, len(parts)):
                    if (parent := ".".join(parts[:depth])) not in modules:
                        add(parent, main.parent.joinpath(*parts[:depth], "__init__.py"))

    if not main.is_file():
        raise FileNotFoundError(f"--model names {main}, and there is no such file")
    add(_MAIN, main)
    return modules


def _imports(file: SourceFile, package: str) -> Iterator[str]:
    """Every dotted name in the file's import statements that may be a module."""
    try:
        tree = ast.parse(file.content)
    except SyntaxError as error:
        raise ValueError(f"{file.path}, line {error.lineno}: {error.msg}") from error
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package and package.split(".")):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (module, *(f"{module}.{alias.name}" for alias in node.names))


class _Importer(SourceLoader):
    """Imports modules from memory, under the paths that they were read from."""

    def __init__(self, modules: Mapping[str, SourceFile]) -> None:
        self.modules = modules

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return spec_from_loader(fullname, self) if fullname in self.modules else None

    def get_filename(self, fullname: str) -> str:
        return self.modules[fullname].path

    def get_data(self, path: str) -> bytes:
        return next(file.content for file in self.modules.values() if file.path == path)


@contextmanager
def _importable(modules: Mapping[str, SourceFile]) -> Iterator[None]:
    """The modules are forgotten afterwards, since a worker's next job may bring newer ones."""
    importer = _Importer(modules)
    sys.meta_path.insert(0, importer)
    try:
        yield
    finally:
        sys.meta_path.remove(importer)
        for name in modules:
            if getattr(sys.modules.get(name), "__loader__", None) is importer:
                del sys.modules[name]
