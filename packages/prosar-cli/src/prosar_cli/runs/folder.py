"""Run folders: the record of a file, what tasks found in it, and any model pretrained on it."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import TypeAdapter

from prosar_cli.options import Holdout
from prosar_cli.output.files import (
    CLASSIFIER,
    LATEST,
    MODEL,
    RECORD,
    RESULTS,
    RUNS,
    TASKS,
    check_format,
    read_json,
    write_json,
)
from prosar_cli.runs.configuration import DataSpec, TrainingConfig
from prosar_eval import BENCHMARKS, Result, Source
from prosar_eval.protocols.identity import fingerprint

if TYPE_CHECKING:
    from prosar_models import ProSAR

FORMAT = 3
NEXT = ".next"  # the folder inside a run in which its replacement is trained


@dataclass(frozen=True, kw_only=True)
class Run:
    """A folder with `run.json` and, once training has saved anything, `model.safetensors`.

    Attributes
    ----------
    name : the dataset's name.
    data, training : the run's file, and how it was or would be pretrained on.
    config : every setting that `training` stood for; empty until pretraining starts.
    fingerprint : a hash of the training split as it was read.
    holdout : what pretraining did not see: the "test" data of `eval`, the last rows, on which
        `forecast` runs its "backtest", or "none".
    columns : the run's channels, or None if the data names none.
    notes : every decision made in reading, and any caveat about the data.
    code, weights : hashes of the source that trained it and, once finished, of its model's file.
        Format 1 has neither.
    """

    folder: Path
    name: str
    data: DataSpec
    training: TrainingConfig
    config: dict[str, Any]
    fingerprint: str
    holdout: Holdout
    columns: list[str] | None
    frequency: str | None
    notes: list[str]
    finished: bool = False
    code: str = ""
    weights: str = ""

    @classmethod
    def open(cls, folder: Path | str | None = None) -> Self:
        """Open a run; by default the one that a command last made or matched in this directory."""
        folder = _latest() if folder is None else in_any_case(Path(folder))
        if not is_run(folder):
            raise FileNotFoundError(
                f"{folder} is not a run folder (no {RECORD}); make one with `prosar pretrain`"
            )
        path, following = folder / RECORD, folder / NEXT
        # A replacement's weights are moved here before its record, and a kill may come between.
        if is_run(following) and not (following / MODEL).exists() and cls.open(following).finished:
            path = following / RECORD
        with read_json(path) as record:
            version = record.pop("format")
            check_format(path, version, FORMAT)
            record["training"] = record.pop("recipe")
            run = TypeAdapter(cls).validate_python(record | {"folder": folder})
        if version < 3:  # its paths are absolute
            return run
        data = replace(run.data, source=run.absolute(run.data.source))
        start = run.training.start and run.absolute(run.training.start)
        return replace(run, data=data, training=replace(run.training, start=start))

    @classmethod
    def without_model(cls, data: DataSpec, source: Source, training: TrainingConfig) -> Self:
        """The record of a file as it was just read. It has no folder yet."""
        dataset = source.train
        return cls(
            folder=Path(),
            name=source.name,
            data=data,
            training=training,
            config={},
            fingerprint=fingerprint(dataset),
            holdout="none",
            columns=None if dataset.columns is None else list(dataset.columns),
            frequency=dataset.frequency,
            notes=list(dataset.notes),
        )

    def write(self) -> None:
        data, training = self.data, self.training
        record = {
            "format": FORMAT,
            "name": self.name,
            "data": {
                "source": self.relative(data.source),
                "read_options": data.read_options,
                "univariate": data.univariate,
                "target": data.target,
                "known": data.known,
            },
            "recipe": {
                "preset": training.preset,
                "settings": training.settings,
                "steps": training.steps,
                "seed": training.seed,
                "start": training.start and self.relative(training.start),
            },
            "config": self.config,
            "fingerprint": self.fingerprint,
            "holdout": self.holdout,
            "columns": self.columns,
            "frequency": self.frequency,
            "notes": self.notes,
            "finished": self.finished,
            "code": self.code,
            "weights": self.weights,
        }
        write_json(self.folder / RECORD, record)

    def relative(self, source: str) -> str:
        """A path as the run stores it, so that a project can move. A dataset's name stays."""
        if source in BENCHMARKS:
            return source
        if Path(source).absolute().anchor != self._base.anchor:  # another drive on Windows
            return source
        path = Path(os.path.relpath(source, self._base)).as_posix()
        return f"./{path}" if path in BENCHMARKS else path

    def absolute(self, stored: str) -> str:
        """The path or name that `relative` was given."""
        return stored if stored in BENCHMARKS else os.path.normpath(self._base / stored)

    @property
    def _base(self) -> Path:
        folder = self.folder.resolve()
        return folder.parent if folder.name == NEXT else folder

    @property
    def is_pretrained(self) -> bool:
        """Whether pretraining has started. Until a command needs weights, a run has none."""
        return bool(self.config)

    @property
    def model_path(self) -> Path:
        return self.folder / MODEL

    @property
    def classifier_path(self) -> Path:
        return self.folder / CLASSIFIER

    @property
    def tasks_folder(self) -> Path:
        """What tasks fitted and found; see `runs.tasks`."""
        return self.folder / TASKS

    @property
    def evaluation_path(self) -> Path:
        """The command that gave `results`, and what must be said beside them."""
        return self.tasks_folder / "eval.json"

    @property
    def results_path(self) -> Path:
        return self.folder / RESULTS

    @property
    def files(self) -> list[Path]:
        """The files of the run's data, which no output may replace."""
        return self.data.files

    def model(self, device: str = "auto") -> ProSAR:
        if not self.model_path.exists():
            raise FileNotFoundError(
                f"{self.folder} has no model yet; continue with `prosar pretrain DATA --resume`"
            )
        from prosar_models import ProSAR

        model = ProSAR.load(self.model_path, device=device)
        if not self._is_own(model):
            raise ValueError(
                f"{self.model_path} is not this run's own; restore it or pretrain again"
            )
        return model

    def _is_own(self, model: ProSAR) -> bool:
        if self.weights:
            return weights_hash(self.model_path) == self.weights
        # An unfinished run, or one of format 1, has no hash of its weights.
        names = list(getattr(model, "feature_names_in_", ())) or None
        made = model.random_state, model.preset, model.steps, names
        return made == (self.training.seed, self.training.preset, self.training.steps, self.columns)

    def data_as_read(self, load: Callable[[DataSpec], Source] = DataSpec.load) -> DataSpec:
        """`data`, with any options that today's reader needs to read it as an earlier one did."""
        if self.columns:
            columns = {"columns": ",".join(self.columns)}
            for pinned in ({}, columns, columns | {"time_format": "number"}):
                data = replace(self.data, read_options=self.data.read_options | pinned)
                with suppress(OSError, ValueError):
                    if fingerprint(load(data).train) == self.fingerprint:
                        return data
        return self.data

    def source(self, load: Callable[[DataSpec], Source] = DataSpec.load) -> Source:
        """Read the run's data again, whole. It must be what the run's model was trained on."""
        try:
            source = load(self.data)
            if not self.is_pretrained or fingerprint(source.train) == self.fingerprint:
                return source
            if (data := self.data_as_read(load)) != self.data:
                return load(data)
        except (OSError, ValueError) as error:
            raise OSError(
                f"{self.folder} was made from {self.data.source}, which can no longer be read "
                f"({error}); put it back or pretrain again"
            ) from error
        raise ValueError(
            f"{self.data.source} has changed since {self.folder} was trained on it; "
            "restore it or pretrain again"
        )

    def results(self) -> list[Result]:
        """The test results that `prosar eval` left, with the controls; empty before it has run."""
        if not self.results_path.exists():
            return []
        with read_json(self.results_path) as rows:
            return [Result(**row) for row in rows]

    def keep_results(self, results: list[Result], **evaluation: object) -> None:
        methods = {result.method for result in results}
        kept = [result for result in self.results() if result.method not in methods]
        write_json(self.results_path, [asdict(result) for result in kept + results])
        write_json(self.evaluation_path, evaluation)

    def make_latest(self) -> None:
        with suppress(OSError):  # the working directory may be read-only, with the run elsewhere
            inside = self.folder.resolve().is_relative_to(Path.cwd())
            folder = self.folder.resolve().relative_to(Path.cwd()) if inside else self.folder
            write_json(LATEST, str(folder))


def weights_hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def is_run(folder: Path) -> bool:
    return (folder / RECORD).is_file()


def in_any_case(folder: Path) -> Path:
    """Dataset names take any letter case, so the folders named after them do too."""
    if folder.exists() or folder.parent.name != RUNS.name or not folder.parent.is_dir():
        return folder
    twins = (path for path in folder.parent.iterdir() if path.name.lower() == folder.name.lower())
    return next(twins, folder)


def known_runs() -> list[Run]:
    """The readable runs under `runs/`, and the latest wherever it is."""
    runs = []
    for folder in _known_folders():
        with suppress(OSError, ValueError):  # a damaged run only matters to who asks for it
            runs.append(Run.open(folder))
    return runs


def _known_folders() -> list[Path]:
    """Newest first."""
    records = sorted(RUNS.glob(f"*/{RECORD}"), key=lambda path: -path.stat().st_mtime)
    folders = [record.parent for record in records]
    with suppress(OSError, ValueError), read_json(LATEST) as latest:
        folders.insert(0, Path(latest))
    return [folder for folder in dict.fromkeys(folders) if is_run(folder)]


def _latest() -> Path:
    if not (folders := _known_folders()):
        raise FileNotFoundError(
            f"there is no run in {RUNS.absolute()}; name one, or make one with `prosar pretrain`"
        )
    return folders[0]
