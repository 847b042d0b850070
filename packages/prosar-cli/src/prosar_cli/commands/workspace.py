"""What every task command starts from: its files, its model, and the run that keeps its results.

Without RUN, an answer depends on the files and the options alone, and the file's own run only
caches it. With RUN, the task that the run keeps answers.
"""

import shlex
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from prosar_cli.options import ARGUMENTS, Task
from prosar_cli.output.files import RECORD, check_output
from prosar_cli.output.frames import TABLES
from prosar_cli.output.terminal import Table, explain, note, say, show
from prosar_cli.runs.configuration import DataSpec, TrainingConfig, code_hash, content_key
from prosar_cli.runs.folder import Run
from prosar_cli.runs.naming import home_of
from prosar_cli.runs.reading import Reader, with_columns
from prosar_cli.runs.tasks import KEPT, Origin, TaskResult, kept_path, task_path
from prosar_cli.runs.writing import write_without_model
from prosar_eval import Dataset
from prosar_eval.protocols.identity import digest, fingerprint

if TYPE_CHECKING:
    from prosar_models import ProSAR


@dataclass(frozen=True)
class Fitted[T]:
    """A fitted task, and whether it learned from other data than FILE as it is now."""

    task: T
    on_other_data: bool


class Workspace:
    """A task's run, the files that it reads, and the promise not to overwrite them.

    Nothing is trained before `model` is used, so check options and data first.

    Parameters
    ----------
    files : the command's input files beside FILE
    pretrained : whether the task needs weights. If not, `model` is an unfitted `ProSAR`.
    run_of : where no run is named, the file whose run is used in place of FILE's
    known, settings : where no run is named, its `--known`, and settings that the user's override
    """

    def __init__(
        self,
        task: Task,
        files: Iterable[str | None] = (),
        *,
        pretrained: bool = True,
        run_of: str | None = None,
        known: Iterable[str] = (),
        settings: dict[str, Any] | None = None,
    ) -> None:
        *folders, self.file = task.paths
        if len(folders) > 1 or (not folders and Path(self.file, RECORD).exists()):
            raise ValueError(f"give FILE, or RUN and FILE; got {shlex.join(task.paths)}")
        self.named = Run.open(folders[0]) if folders else None
        self._options, self._pretrained = task.training, pretrained
        self._training = self._training_config(settings or {})
        self._data = DataSpec.parse(run_of or self.file, task.reading.given(), known=list(known))
        inputs = [DataSpec.parse(file, {}) for file in (self.file, *files) if file is not None]
        self._reader = Reader(task.reading.given(), several=len(inputs) > 1)
        self._inputs = [path for data in inputs for path in data.files]
        self._inputs += self.named.files if self.named else []
        self._outputs: list[Path] = []

    def check_output(self, path: Path, suffixes: Collection[str] = TABLES) -> None:
        """Call this first, so that a bad path is refused before any work."""
        check_output(path, suffixes=suffixes, inputs=self._inputs)
        if path.resolve() in self._outputs:
            raise ValueError(f"two outputs are both named {path}; give each its own file")
        self._outputs.append(path.resolve())

    @property
    def known(self) -> list[str]:
        """The columns that the run's forecasts are given in advance."""
        return self._reference.data.known

    def read(self, file: str | None = None, *, split: str = "test") -> Dataset:
        """Read FILE or another, or a dataset's `split`; keep the run's channels in their order."""
        if file is None:
            return self._main[1]
        return self._reader.read(file, self._reference, split)[1]

    def training_data(self, option: str) -> Dataset:
        """The run's own data, in place of which `option` names a file."""
        try:
            source = self._reference.source(self._reader.load)
        except (OSError, ValueError) as error:
            raise ValueError(f"{error}; or name a file with {option}") from error
        return with_columns(source.train, self._reference.columns)

    @cached_property
    def run(self) -> Run:
        """The run that was named or else the file's, with weights if the task needs them."""
        if self._pretrained:
            return self._run_with_weights()
        if self.named:
            return self.named
        folder, home = home_of(self._data)
        return home if home and home.is_pretrained else replace(self._reference, folder=folder)

    @cached_property
    def model(self) -> ProSAR:
        from prosar_models import ProSAR, resolve_device

        device = self._options.device
        resolve_device(device)
        if not self._pretrained:
            return ProSAR(random_state=self._training.seed, device=device)
        model = self.run.model(device)
        if self.named:
            say(f"Using {self.run.folder} on device {model.device_}")
        if not self.run.finished:
            note([f"the run was interrupted at step {model.steps_done_}; see pretrain --resume"])
        return model

    def cached[T](
        self,
        name: str,
        fit: Callable[[Dataset], T],
        load: Callable[[Path, Any], T],
        *,
        options: object,
        data: Dataset,
        file: str | None = None,
        refit: bool = False,
    ) -> T:
        """`fit(data)`, or the same from the run if the data, options and model are the same.

        `load` takes a path and a model. `options` are all that `fit` depends on beside the data,
        as values that JSON can hold. `file` is where `data` comes from, if not from FILE.
        """
        origin = self.origin(data, file)
        weights = (self.run.weights, self.model.steps_done_) if self._pretrained else None
        key = digest(origin.content, options, weights, self._training.seed, code_hash())
        path = task_path(self.run, name, key)
        if not refit:
            with suppress(OSError, ValueError):  # what is absent or damaged is fitted again
                task = load(path, self.model)
                say(f"Using the {name} kept in {self.run.folder}, from the same data and options")
                return task
        task = fit(data)
        if self.keep(task, path, origin):
            spared = [path] if refit else [path, task_path(self.run, name, KEPT)]
            self._delete_fits(name, spared)
        return task

    def fitted[T](
        self,
        name: str,
        fit: Callable[[Dataset], T],
        load: Callable[[Path, Any], T],
        *,
        options: object,
        suits: Callable[[T, Origin | None], bool],
        data: Callable[[], Dataset] | None = None,
        file: str | None = None,
        refit: bool = False,
    ) -> Fitted[T]:
        """The task that the named run keeps, if it `suits` FILE and the options, or else a new fit.

        A new fit replaces a kept one only with `refit`. Without RUN, this is `cached`.
        `data` reads what a new fit learns from, which is FILE by default.
        """
        data = data or self.read
        if self.named is None:
            task = self.cached(
                name, fit, load, options=options, data=data(), file=file, refit=refit
            )
            return Fitted(task, on_other_data=data() is not self.read())
        path = None if refit else kept_path(self.run, name)
        if path is not None:
            origin = Origin.read(self.run, path)
            try:
                task = load(path, self.model)
                if self._has_channels_of(origin) and suits(task, origin):
                    return Fitted(task, on_other_data=not self.tell_origin(name, origin))
                reason = f"the {name} kept in {self.run.folder} does not suit this file and options"
            except ValueError as error:
                reason = f"the {name} kept in {self.run.folder} cannot serve ({explain(error)})"
            note([f"{reason}, so another is fitted for this call; --refit would keep that one"])
        task = fit(taught := data())
        if path is None:
            self.keep_task(name, task, self.origin(taught, file))
        return Fitted(task, on_other_data=taught is not self.read())

    def keep_task(self, name: str, task: Any, origin: Origin | None = None) -> None:
        """Make `task` the one that the run keeps; by default it has the origin of the last one."""
        if origin is None and (earlier := kept_path(self.run, name)):
            origin = Origin.read(self.run, earlier)
        path = task_path(self.run, name, KEPT)
        if self.keep(task, path, origin):
            self._delete_fits(name, spared=[path])

    def keep(self, task: Any, path: Path, origin: Origin | None = None) -> bool:
        """Save anything that has `save` in the run, and say whether that could be written."""
        try:
            run = self._written_run
            task.save(path)
            if origin is not None:
                origin.write(run, path)
        except OSError as error:  # a shared run may be read-only, and the answer is still good
            note([f"the fitted task could not be kept: {explain(error)}"])
            return False
        return True

    def tell_origin(self, name: str, origin: Origin | None) -> bool:
        """Say what a kept task was fitted on, and return whether that is FILE as it is now."""
        same, fitted = False, "by an earlier release"
        if origin is not None:
            same = origin.content == content_key(self.read())
            changed = origin.source == self._main[0].source and not same
            version = "an earlier version of " if changed else ""
            fitted = f"on {version}{Path(origin.source).name} at {origin.date}"
        say(f"Using the {name} kept in {self.run.folder}, fitted {fitted}")
        return same

    def conclude(
        self,
        figure: str,
        *tables: Table,
        frames: dict[str, pd.DataFrame] | None = None,
        save: dict[str, Any] | None = None,
        **options: Any,
    ) -> None:
        """Show `tables`, and keep them for the report with what the figure of this kind needs.

        `frames` are the answer itself, and `save` any fitted task or model that the figure needs.
        `options` are the figure's, as values that JSON can hold.
        """
        for table in tables:
            show(table)
        data, dataset = self._main
        result = TaskResult(
            kind=figure,
            arguments=ARGUMENTS,
            data=data,
            columns=_names(dataset),
            fingerprint=fingerprint(dataset),
            pretrained=self._pretrained,
            tables=list(tables),
            frames=frames or {},
            options=options,
        )
        with suppress(OSError):  # as in `keep`
            result.write(self._written_run, save or {})

    def origin(self, data: Dataset, file: str | None = None) -> Origin:
        """The origin of a task that is fitted now on `data`, from `file` or else from FILE."""
        return Origin(
            source=DataSpec.parse(file or self.file, {}).source,
            content=content_key(data),
            columns=_names(data),
            date=f"{datetime.now():%Y-%m-%d %H:%M}",
            pretrained=self._pretrained,
        )

    def _has_channels_of(self, origin: Origin | None) -> bool:
        """A command without RUN may have read the file with other options than the run's."""
        theirs, ours = origin and origin.columns, _names(self.read())
        return theirs is None or ours is None or theirs == ours

    def _delete_fits(self, name: str, spared: list[Path]) -> None:
        stems = {path.stem for path in spared}
        for path in self.run.tasks_folder.glob(f"{name}-*"):
            if path.stem not in stems:
                path.unlink(missing_ok=True)

    def _training_config(self, settings: dict[str, Any]) -> TrainingConfig:
        given = self._options.given()
        if self.named and self.named.is_pretrained:
            if given:
                raise ValueError(
                    f"{self.named.folder} is trained already; leave out it or --steps and the like"
                )
            return self.named.training
        base = self.named.training if self.named else TrainingConfig()
        return base.varied(settings).varied(**given) if settings or given else base

    @cached_property
    def _reference(self) -> Run:
        """The run that says how to read files: the named one, or one of this command alone."""
        if self.named:
            return self.named
        source = self._reader.load(self._data)
        if self._data.known:
            source.train.select(self._data.known)  # refuses a misspelt name
        return Run.without_model(self._data, source, self._training)

    @cached_property
    def _main(self) -> tuple[DataSpec, Dataset]:
        return self._reader.read(self.file, self._reference)

    @cached_property
    def _written_run(self) -> Run:
        """`run`, once it is on disk. A command that fails before it has an answer leaves none."""
        if self.named is None:
            if not self.run.is_pretrained:
                write_without_model(self.run)
            self.run.make_latest()
        return self.run

    def _run_with_weights(self) -> Run:
        from prosar_cli.runs.prepared import Prepared
        from prosar_cli.runs.training import obtain, with_weights

        if self.named:
            return with_weights(replace(self.named, training=self._training), self._options)
        source = self._reader.load(self._data)
        self._data.tell(source.train)
        prepared = Prepared(self._data, source, None, self._training.settings)
        run = obtain(prepared, self._training, self._options)
        run.make_latest()
        return run


def _names(dataset: Dataset) -> list[str] | None:
    return None if dataset.columns is None else list(dataset.columns)
