"""What tasks leave in a run's `task-cache`: fitted tasks, and the results that commands gave.

| file | holds |
|---|---|
| `TASK-KEY.npz` | the last fit of a command without RUN. `KEY` covers all that decided it |
| `TASK-kept.npz` | the fit of a command with RUN |
| `TASK-*.origin` | what that fit learned from |
| `FIGURE.json`, `FIGURE-other.json` | the last result on the run's own file, and on any other |
| `FIGURE*.NAME.parquet`, `FIGURE*.NAME.saved` | that result's data frames, and the task behind it |
"""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from prosar_cli.output.files import check_format, read_json, write_json
from prosar_cli.output.terminal import Table
from prosar_cli.runs.configuration import DataSpec
from prosar_cli.runs.folder import FORMAT, Run
from prosar_cli.runs.reading import chosen_split, with_columns
from prosar_eval import Dataset
from prosar_eval.data.files import atomic
from prosar_eval.protocols.identity import fingerprint

if TYPE_CHECKING:
    from prosar_eval import Classifier
    from prosar_models import ProSAR

KEPT = "kept"
FINE_TUNED = "fine-tuned.safetensors"


def task_path(run: Run, name: str, key: str) -> Path:
    return run.tasks_folder / f"{name}-{key}.npz"


def kept_path(run: Run, name: str) -> Path | None:
    """The fitted task of this name that answers when the run is named, if it has one."""
    candidates = [task_path(run, name, KEPT), *run.tasks_folder.glob(f"{name}-*.npz")]
    return next((path for path in candidates if path.exists()), None)


def kept_classifier(run: Run, model: ProSAR) -> Classifier:
    """The run's classifier, on the run's `model` or on its fine-tuned copy."""
    from prosar_eval import Classifier

    try:
        return Classifier.load(run.classifier_path, model)
    except ValueError:
        if not (tuned := run.tasks_folder / FINE_TUNED).exists():
            raise
    return Classifier.load(run.classifier_path, model.load(tuned, device=model.device_))


def check_classifier(run: Run) -> None:
    if not run.classifier_path.exists():
        raise ValueError(f"{run.folder} keeps no classifier; make one with `prosar classify`")


@dataclass(frozen=True, kw_only=True)
class Origin:
    """What a fitted task learned from.

    Attributes
    ----------
    source : the file's path, or the dataset's name
    content, columns : `content_key` of the data, and its channels
    date : when it was fitted, in local time
    pretrained : whether the fit rests on the run's weights
    """

    source: str
    content: str
    columns: list[str] | None
    date: str
    pretrained: bool

    @classmethod
    def read(cls, run: Run, task: Path) -> Self | None:
        """The origin of the task in this file. Runs of format 2 recorded none."""
        with suppress(OSError, ValueError), read_json(cls.path(run, task)) as record:
            return cls(
                source=run.absolute(record["source"]),
                content=record["content"],
                columns=record["columns"],
                date=record["date"],
                pretrained=record["pretrained"],
            )
        return None

    def write(self, run: Run, task: Path) -> None:
        record = {
            "format": FORMAT,
            "source": run.relative(self.source),
            "content": self.content,
            "columns": self.columns,
            "date": self.date,
            "pretrained": self.pretrained,
        }
        write_json(self.path(run, task), record)

    @staticmethod
    def path(run: Run, task: Path) -> Path:
        return run.tasks_folder / f"{task.stem}.origin"


@dataclass(frozen=True, kw_only=True)
class TaskResult:
    """What a task command answered, for `viz` and the report to show.

    Attributes
    ----------
    kind : the figure that shows it
    arguments : the command line
    data, columns, fingerprint : the file, how it was read, and a hash of what that gave
    pretrained : whether the answer rests on the run's weights
    tables : what the command printed
    frames : the answer itself, by name. Runs of format 2 kept none.
    saved : the files of any task or model that the figure needs, by name
    options : the figure's options
    """

    kind: str
    arguments: list[str]
    data: DataSpec
    columns: list[str] | None
    fingerprint: str
    pretrained: bool
    tables: list[Table]
    frames: dict[str, pd.DataFrame] = field(default_factory=dict)
    saved: dict[str, Path] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, run: Run, path: Path) -> Self:
        with read_json(path) as record:
            if "format" not in record:
                record = _from_format_2(record, run)
            check_format(path, record["format"], FORMAT)
            data = DataSpec(run.absolute(record["file"]), record["reading"], record["univariate"])
            return cls(
                kind=path.stem.removesuffix("-other"),
                arguments=record["arguments"],
                data=data,
                columns=record["columns"],
                fingerprint=record["fingerprint"],
                pretrained=record["pretrained"],
                tables=[_table(table) for table in record["tables"]],
                frames={name: pd.read_parquet(_frame(path, name)) for name in record["frames"]},
                saved={name: _saved(path, name) for name in record["saved"]},
                options=record["options"],
            )

    def write(self, run: Run, save: dict[str, Any]) -> None:
        """Replace the run's last result of this kind. `save` gives `saved` when it is read."""
        name = self.kind if self.data.source == run.data.source else f"{self.kind}-other"
        path = run.tasks_folder / f"{name}.json"
        for earlier in (path, *run.tasks_folder.glob(f"{name}.*")):  # the record goes first
            earlier.unlink(missing_ok=True)
        for name, task in save.items():
            task.save(_saved(path, name))
        for name, frame in self.frames.items():
            with atomic(_frame(path, name)) as draft:
                frame.to_parquet(draft)
        tables = [
            {
                "title": t.title,
                "header": t.header,
                "rows": t.rows,
                "notes": t.notes,
                "labels": t.labels,
            }
            for t in self.tables
        ]
        record = {
            "format": FORMAT,
            "arguments": self.arguments,
            "file": run.relative(self.data.source),
            "reading": self.data.read_options,
            "univariate": self.data.univariate,
            "columns": self.columns,
            "fingerprint": self.fingerprint,
            "pretrained": self.pretrained,
            "tables": tables,
            "frames": list(self.frames),
            "saved": list(save),
            "options": self.options,
        }
        write_json(path, record)

    def dataset(self) -> Dataset:
        """The data that this is about, read again."""
        dataset = with_columns(chosen_split(self.data.load(), "test"), self.columns)
        if fingerprint(dataset) != self.fingerprint:
            raise ValueError(f"{self.data.source} has changed since this result")
        return dataset


def result_paths(run: Run) -> list[Path]:
    """The files of the run's task results, oldest first."""
    paths = set(run.tasks_folder.glob("[!.]*.json")) - {run.evaluation_path}
    return sorted(paths, key=lambda path: path.stat().st_mtime)


def result_on(run: Run, kind: str, dataset: Dataset) -> TaskResult | None:
    """The run's last result of this kind on exactly this data."""
    paths = [path for path in result_paths(run) if path.stem.removesuffix("-other") == kind]
    results = (TaskResult.read(run, path) for path in reversed(paths))
    key = fingerprint(dataset)
    return next((result for result in results if result.fingerprint == key), None)


def forget_pretrained(run: Run, *, everything: bool) -> None:
    """Delete what rests on the run's earlier weights, or else `everything` that tasks left."""
    run.classifier_path.unlink(missing_ok=True)
    run.results_path.unlink(missing_ok=True)
    files = list(run.tasks_folder.glob("*"))
    independent = set()
    for path in files:
        if path.suffix in (".json", ".origin") and not everything:
            with suppress(ValueError), read_json(path) as record:
                if not record["pretrained"]:
                    independent.add(path.stem)
    for path in files:
        if path.name.partition(".")[0] not in independent:
            path.unlink()


def _frame(result: Path, name: str) -> Path:
    return result.with_suffix(f".{name}.parquet")


def _saved(result: Path, name: str) -> Path:
    return result.with_suffix(f".{name}.saved")


def _table(record: dict[str, Any]) -> Table:
    cells = record["title"], record["header"], record["rows"]
    return Table(*cells, notes=record["notes"], labels=record["labels"])


def _from_format_2(record: dict[str, Any], run: Run) -> dict[str, Any]:
    """Such a record left to the run how its file was read."""
    return record | {
        "format": FORMAT,
        "reading": run.data.read_options | record["reading"],
        "univariate": run.data.univariate,
        "columns": run.columns,
        "pretrained": record["arguments"][0] not in ("anomalies", "motifs"),
        "frames": [],
        "saved": [],
    }
