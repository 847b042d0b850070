"""Run folders: a model, the record of what made it, and what was computed from it."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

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
from prosar_eval import Result, Source
from prosar_eval.data.packed import PACKED
from prosar_eval.protocols.identity import fingerprint

if TYPE_CHECKING:
    from prosar_models import ProSAR

FORMAT = 2
NEXT = ".next"  # the folder inside a run in which its replacement is trained
_NOT_RUNS = ("results", "sweeps")


@dataclass(frozen=True)
class Run:
    """A folder with `run.json` and, once training has saved anything, `model.safetensors`.

    Attributes
    ----------
    name : the dataset's name.
    data, training : what was trained on, and how.
    config : every setting that `training` stood for.
    fingerprint : a hash of the training split as it was read.
    holdout : what pretraining did not see: the "test" data of `eval`, the last rows, on which
        `forecast` runs its "backtest", or "none".
    columns : the model's channels, or None if the data names none.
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
        """Open a run; by default the one last pretrained or evaluated from this directory."""
        folder = _latest() if folder is None else _any_case(Path(folder))
        if not is_run(folder):
            raise FileNotFoundError(
                f"{folder} is not a run folder (no {RECORD}); make one with `prosar pretrain`"
            )
        path = folder / RECORD
        if is_run(folder / NEXT) and not (folder / NEXT / MODEL).exists():
            path = folder / NEXT / RECORD if cls.open(folder / NEXT).finished else path
        with read_json(path) as record:
            check_format(path, record.pop("format"), FORMAT)
            data, training = DataSpec(**record.pop("data")), TrainingConfig(**record.pop("recipe"))
            return cls(folder, data=data, training=training, **record)

    @property
    def model_path(self) -> Path:
        return self.folder / MODEL

    @property
    def classifier_path(self) -> Path:
        return self.folder / CLASSIFIER

    @property
    def tasks_folder(self) -> Path:
        """What tasks fitted and found. It is emptied when the weights change."""
        return self.folder / TASKS

    @property
    def evaluation_path(self) -> Path:
        """The command that gave `results`, and what must be said beside them."""
        return self.tasks_folder / "eval.json"

    def kept(self, name: str) -> Path | None:
        """The file of the task last fitted by `Workspace.fitted` under this name, if any."""
        return next(self.tasks_folder.glob(f"{name}-*.npz"), None)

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
        names = list(getattr(model, "feature_names_in_", ())) or None
        made = model.random_state, model.preset, model.steps, names
        asked = self.training.seed, self.training.preset, self.training.steps, self.columns
        if weights_hash(self.model_path) != self.weights if self.weights else made != asked:
            raise ValueError(
                f"{self.model_path} is not this run's own; restore it or pretrain again"
            )
        return model

    def data_as_read(self, load: Callable[[DataSpec], Source] = DataSpec.load) -> DataSpec:
        """`data`, with the options that make today's reader choose as that of format 1 did."""
        if not self.code and self.columns:
            columns = {"columns": ",".join(self.columns)}
            for pinned in ({}, columns, columns | {"time_format": "number"}):
                data = replace(self.data, read_options=self.data.read_options | pinned)
                with suppress(OSError, ValueError):
                    if fingerprint(load(data).train) == self.fingerprint:
                        return data
        return self.data

    def source(self, load: Callable[[DataSpec], Source] = DataSpec.load) -> Source:
        """Read the run's data again, whole, and make sure that it is what was trained on."""
        try:
            source = load(self.data_as_read(load))
        except (OSError, ValueError) as error:
            raise OSError(
                f"{self.folder} was trained on {self.data.source}, which can no longer be read "
                f"({error}); put it back or pretrain again"
            ) from error
        if fingerprint(source.train) != self.fingerprint:
            raise ValueError(
                f"{self.data.source} has changed since {self.folder} was trained on it; "
                "restore it or pretrain again"
            )
        return source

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

    def write(self) -> None:
        record = {key: value for key, value in asdict(self).items() if key != "folder"}
        write_json(
            self.folder / RECORD, {"format": FORMAT, "recipe": record.pop("training"), **record}
        )


def weights_hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def is_run(folder: Path) -> bool:
    return (folder / RECORD).is_file()


def _any_case(folder: Path) -> Path:
    """Dataset names take any letter case, so the folders named after them do too."""
    if folder.exists() or folder.parent.name != RUNS.name or not folder.parent.is_dir():
        return folder
    twins = (path for path in folder.parent.iterdir() if path.name.lower() == folder.name.lower())
    return next(twins, folder)


def default_folder(data: str) -> Path:
    """`runs/<name>`, for a dataset's name, a file or a folder."""
    path = Path(data).expanduser().absolute()
    name = path.resolve().name if path.is_dir() else path.stem
    name = Path(name).stem if path.suffix.lower() in PACKED else name
    return _any_case(RUNS / (f"{name}-run" if name.lower() in _NOT_RUNS else name))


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
