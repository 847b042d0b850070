"""Run folders: a model, the record of what made it, and what was computed from it."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from prosar_cli.commands.options import Holdout
from prosar_cli.output.files import check_format, read_json, write_json
from prosar_cli.runs.configuration import DataSpec, TrainingConfig, fingerprint
from prosar_eval import Result, Source

if TYPE_CHECKING:
    from prosar_models import ProSAR

FORMAT = 1
RUNS = Path("runs")
MODEL = "model.safetensors"
_LATEST = RUNS / "latest.json"
_RECORD = "run.json"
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

    @classmethod
    def open(cls, folder: Path | str | None = None) -> Self:
        """Open a run; by default the one last pretrained or evaluated from this directory."""
        folder = _latest() if folder is None else _any_case(Path(folder))
        if not is_run(folder):
            raise FileNotFoundError(
                f"{folder} is not a run folder (no {_RECORD}); make one with `prosar pretrain`"
            )
        with read_json(folder / _RECORD) as record:
            check_format(folder / _RECORD, record.pop("format"), FORMAT)
            data, training = DataSpec(**record.pop("data")), TrainingConfig(**record.pop("recipe"))
            return cls(folder, data=data, training=training, **record)

    @property
    def model_path(self) -> Path:
        return self.folder / MODEL

    @property
    def classifier_path(self) -> Path:
        return self.folder / "classifier.npz"

    @property
    def tasks_folder(self) -> Path:
        """What tasks fitted and found. It is emptied when the weights change."""
        return self.folder / "tasks"

    def kept(self, name: str) -> Path | None:
        """The file of the task last fitted by `Workspace.fitted` under this name, if any."""
        return next(self.tasks_folder.glob(f"{name}-*.npz"), None)

    @property
    def results_path(self) -> Path:
        return self.folder / "results.json"

    @property
    def files(self) -> list[Path]:
        """The run's own files and its data's, which no output may replace."""
        own = [self.folder / _RECORD, self.model_path, self.classifier_path, self.results_path]
        return own + self.data.files

    def model(self, device: str = "auto") -> "ProSAR":
        if not self.model_path.exists():
            raise FileNotFoundError(
                f"{self.folder} has no model yet; continue with `prosar pretrain DATA --resume`"
            )
        from prosar_models import ProSAR

        return ProSAR.load(self.model_path, device=device)

    def source(self, load: Callable[[DataSpec], Source] = DataSpec.load) -> Source:
        """Read the run's data again, whole, and make sure that it is what was trained on."""
        try:
            source = load(self.data)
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

    def keep_results(self, results: list[Result]) -> None:
        methods = {result.method for result in results}
        kept = [result for result in self.results() if result.method not in methods]
        write_json(self.results_path, [asdict(result) for result in kept + results])

    def start(self, *, resume: bool) -> None:
        """Record the run as unfinished, without anything that came from earlier weights."""
        # In this order, a kill at any point never leaves one run's weights under another's record.
        self.classifier_path.unlink(missing_ok=True)
        self.results_path.unlink(missing_ok=True)
        shutil.rmtree(self.tasks_folder, ignore_errors=True)
        if not resume:
            self.model_path.unlink(missing_ok=True)
        self._write()

    def finish(self) -> Self:
        run = replace(self, finished=True)
        run._write()
        return run

    def abandon(self) -> None:
        """Remove the traces of a run that failed before it saved any weights."""
        if not self.model_path.exists():
            with suppress(OSError):
                (self.folder / _RECORD).unlink()
                self.folder.rmdir()

    def make_latest(self) -> None:
        with suppress(OSError):  # the working directory may be read-only, with the run elsewhere
            inside = self.folder.resolve().is_relative_to(Path.cwd())
            folder = self.folder.resolve().relative_to(Path.cwd()) if inside else self.folder
            write_json(_LATEST, str(folder))

    def _write(self) -> None:
        record = {key: value for key, value in asdict(self).items() if key != "folder"}
        write_json(
            self.folder / _RECORD, {"format": FORMAT, "recipe": record.pop("training"), **record}
        )


def is_run(folder: Path) -> bool:
    return (folder / _RECORD).is_file()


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
    records = sorted(RUNS.glob(f"*/{_RECORD}"), key=lambda path: -path.stat().st_mtime)
    folders = [record.parent for record in records]
    with suppress(OSError, ValueError), read_json(_LATEST) as latest:
        folders.insert(0, Path(latest))
    return [folder for folder in dict.fromkeys(folders) if is_run(folder)]


def _latest() -> Path:
    if not (folders := _known_folders()):
        raise FileNotFoundError(
            f"there is no run in {RUNS.absolute()}; name one, or make one with `prosar pretrain`"
        )
    return folders[0]
