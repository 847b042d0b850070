"""What every task command starts from: a run's model, and files read the way its data was."""

import shlex
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from prosar_cli.options import (
    ARGUMENTS,
    Holdout,
    Reading,
    Task,
    TrainingOptions,
    comma_list,
)
from prosar_cli.output.files import RECORD, check_output, write_json
from prosar_cli.output.frames import TABLES
from prosar_cli.output.terminal import Table, explain, note, say, show
from prosar_cli.runs.configuration import DataSpec, TrainingConfig, code_hash
from prosar_cli.runs.folder import Run
from prosar_eval import Dataset, MissingColumnError, Source
from prosar_eval.protocols.identity import digest, fingerprint

if TYPE_CHECKING:
    from prosar_models import ProSAR

_OPTIONAL_COLUMNS = ("time", "id", "label")
_FOR_ANY_TABLE = (*_OPTIONAL_COLUMNS, "columns", "timezone", "frequency", "duplicates", "missing")
_ARRAY_FORMATS = {".npy", ".npz", ".ts", ".tsf", ".arff"}


class Workspace:
    """A task's run, the files that it reads, and the promise not to overwrite them.

    Parameters
    ----------
    files : the command's input files beside FILE
    pretrain_on, holdout, known, settings
        What the task needs of pretraining where no run is named: a file in place of FILE, the
        values of `--holdout` and `--known`, and settings, which the user's own override.
    """

    def __init__(
        self,
        task: Task,
        files: Iterable[str | None] = (),
        *,
        pretrain_on: str | None = None,
        holdout: Holdout | None = None,
        known: Iterable[str] = (),
        settings: dict[str, Any] | None = None,
    ) -> None:
        *folders, self.file = task.paths
        if len(folders) > 1 or (not folders and Path(self.file, RECORD).exists()):
            raise ValueError(f"give FILE, or RUN and FILE; got {shlex.join(task.paths)}")
        self._task, self._reading = task, task.reading.given()
        self._named = Run.open(folders[0]) if folders else None
        if self._named and task.training.given():
            raise ValueError(
                f"{folders[0]} is trained already; leave out it or --steps and the like"
            )
        self._needs, self._holdout = TrainingConfig(settings=settings or {}), holdout
        self._data = DataSpec.parse(pretrain_on or self.file, self._reading, known=list(known))
        named = [DataSpec.parse(file, {}) for file in (self.file, *files) if file is not None]
        self._several = len(named) > 1
        self._inputs = [path for data in named for path in data.files]
        self._inputs += self._named.files if self._named else []
        self._outputs: list[Path] = []
        self._loaded: dict[str, Source] = {}

    def check_output(self, path: Path, suffixes: Collection[str] = TABLES) -> None:
        """Call this first, so that a bad path is refused before any pretraining."""
        check_output(path, suffixes=suffixes, inputs=self._inputs)
        if path.resolve() in self._outputs:
            raise ValueError(f"two outputs are both named {path}; give each its own file")
        self._outputs.append(path.resolve())

    @cached_property
    def run(self) -> Run:
        """The run that was named, or else one that matches, which is pretrained if need be."""
        if self._named:
            return self._named
        from prosar_cli.runs.prepared import Prepared
        from prosar_cli.runs.training import obtain

        training = self._needs.varied(**self._task.training.given())
        prepared = Prepared(self._data, self._load(self._data), self._holdout, training.settings)
        self._data.tell(prepared.source.train)
        run = obtain(prepared, training, self._task.training)
        run.make_latest()
        return replace(run, data=self._data)  # the same data may have had another name

    @cached_property
    def model(self) -> ProSAR:
        model = self.run.model(self._task.training.device)
        if self._named:
            say(f"Using {self.run.folder} on device {model.device_}")
        if not self.run.finished:
            note([f"the run was interrupted at step {model.steps_done_}; see pretrain --resume"])
        return model

    def read(self, file: str | None = None, *, split: str = "test") -> Dataset:
        """Read FILE or another, or a dataset's `split`; keep the model's channels in its order."""
        data = DataSpec.parse(file or self.file, {}, univariate=self.run.data.univariate)
        source = self._load_like_run(data)
        dataset = source.test if split == "test" and source.test is not None else source.train
        if source.test is not None:
            note([f"using the {split} split of {source.name}"])
        was, now = self.run.frequency, dataset.frequency
        if None not in (was, now) and was != now:
            note([f"the model learned from steps of {was} and these are {now}; see --frequency"])
        data.tell(dataset := self._model_channels(dataset))
        return dataset

    def training_data(self, option: str) -> Dataset:
        """The data that the run was pretrained on, in place of which `option` names a file."""
        run = self.run
        try:
            return self._model_channels(run.source(self._load).train)
        except (OSError, ValueError) as error:
            raise ValueError(f"{error}; or name a file with {option}") from error

    def fitted[T](
        self, name: str, fit: Callable[[], T], load: Callable[[Path, Any], T], *inputs: object
    ) -> T:
        """The task that `fit` gives, kept in the run and loaded while `inputs` stay the same.

        `inputs` are the datasets and options that decide the fit. `load` takes a path and a model.
        """
        parts = [(fingerprint(x), x.ids) if isinstance(x, Dataset) else x for x in inputs]
        key = digest(parts, self.run.weights, self.model.steps_done_, code_hash())
        path = self.run.tasks_folder / f"{name}-{key}.npz"
        with suppress(OSError, ValueError):  # what is absent or damaged is fitted again
            task = load(path, self.model)
            say(f"Using the {name} kept in {self.run.folder}")
            return task
        task = fit()
        with suppress(OSError):
            while earlier := self.run.kept(name):
                earlier.unlink()
        self.keep(task, path)
        return task

    def keep(self, task: Any, path: Path) -> None:
        """Save a fitted task in the run, if that can be written."""
        try:
            task.save(path)
        except OSError as error:  # a shared run may be read-only, and the answer is still good
            note([f"the fitted task could not be kept: {explain(error)}"])

    def conclude(self, figure: str, *tables: Table, **options: Any) -> None:
        """Show `tables`, and have the report show them with the figure of this kind on FILE.

        `options` are the figure's, as values that JSON can hold.
        """
        for table in tables:
            show(table)
        record = {
            "arguments": ARGUMENTS,
            "file": DataSpec.parse(self.file, {}).source,
            "reading": self._reading,
            "fingerprint": fingerprint(self.read()),
            "tables": [asdict(table) for table in tables],
            "options": options,
        }
        with suppress(OSError):
            write_json(self.run.tasks_folder / f"{figure}.json", record)

    def _load(self, data: DataSpec) -> Source:
        """Read each file once, however many parts it plays."""
        key = digest(data.source, data.read_options, data.univariate)
        if key not in self._loaded:
            self._loaded[key] = data.load()
        return self._loaded[key]

    def _model_channels(self, dataset: Dataset) -> Dataset:
        if self.run.columns is None or dataset.columns is None:
            return dataset
        chosen = dataset.select(self.run.columns)
        if unused := len(
            {*map(str.casefold, dataset.columns)} - {*map(str.casefold, self.run.columns)}
        ):
            note([f"{unused} of the file's channels are not the model's, and are left out"])
        return chosen

    def _load_like_run(self, data: DataSpec) -> Source:
        """Load with the run's read options, as far as they fit this kind of file."""
        options = self.run.data.read_options
        formats = {path.suffix.lower() for path in data.files}
        run_formats = {path.suffix.lower() for path in self.run.data.files}
        if formats.isdisjoint(run_formats) and data.source != self.run.data.source:
            tables = bool(formats - _ARRAY_FORMATS)
            options = {key: options[key] for key in options if tables and key in _FOR_ANY_TABLE}
        options = {**options, **self._reading}
        # What the user names must be there, unless it may be meant for the command's other file.
        optional = [k for k in _OPTIONAL_COLUMNS if self._several or k not in self._reading]
        while True:
            try:
                return self._load(replace(data, read_options=options))
            except MissingColumnError as error:
                absent = [
                    key
                    for key in optional
                    if key in options and set(comma_list(options[key])) & set(error.names)
                ]
                if not absent:
                    raise
                note(f"--{key} {options[key]} does not apply to {data.source}" for key in absent)
                options = {key: options[key] for key in options if key not in absent}


def read_again(run: Run, file: str, reading: dict[str, Any]) -> Dataset:
    """A file as a task on this run reads it."""
    return Workspace(Task([str(run.folder), file], TrainingOptions(), Reading(**reading))).read()
