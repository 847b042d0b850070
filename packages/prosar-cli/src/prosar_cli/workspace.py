"""What every task command starts from: a run's model, and files read the way its data was."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from prosar_cli.files import check_output
from prosar_cli.options import Reading, comma_list
from prosar_cli.outputs import TABLES
from prosar_cli.recipes import DataSpec
from prosar_cli.runs import Run
from prosar_cli.terminal import note, say
from prosar_eval import Dataset, MissingColumnError, Source

if TYPE_CHECKING:
    from prosar_models import ProSAR

_OPTIONAL_COLUMNS = ("time", "id", "label")
_FOR_ANY_TABLE = (*_OPTIONAL_COLUMNS, "columns", "timezone", "frequency", "duplicates", "missing")
_ARRAY_FORMATS = {".npy", ".npz", ".ts", ".arff"}


class Workspace:
    """An open run, with the files that a command reads and the promise not to overwrite them."""

    def __init__(
        self, folder: Path, files: Iterable[str | None], reading: Reading, device: str
    ) -> None:
        self.run = Run.open(folder)
        self._reading, self._device = reading.given(), device
        named = [DataSpec.parse(file, {}) for file in files if file is not None]
        self._several = len(named) > 1
        self._inputs = self.run.files + [path for data in named for path in data.files]

    def check_output(self, path: Path, suffixes: Collection[str] = TABLES) -> None:
        check_output(path, suffixes=suffixes, inputs=self._inputs)

    @cached_property
    def model(self) -> "ProSAR":
        model = self.run.model(self._device)
        say(f"Using {self.run.folder} on device {model.device_}")
        if not self.run.finished:
            note([f"the run was interrupted at step {model.steps_done_}; see pretrain --resume"])
        return model

    def read(self, file: str, *, split: str = "test") -> Dataset:
        """Read a file, or a dataset's `split`, and keep the model's channels in its order."""
        source = self._load(DataSpec.parse(file, {}, univariate=self.run.data.univariate))
        dataset = source.test if split == "test" and source.test is not None else source.train
        note(dataset.notes)
        if source.test is not None:
            note([f"using the {split} split of {source.name}"])
        was, now = self.run.frequency, dataset.frequency
        if None not in (was, now) and was != now:
            note([f"the model learned from steps of {was} and these are {now}; see --frequency"])
        return self._model_channels(dataset)

    def training_data(self, option: str) -> Dataset:
        """The data that the run was pretrained on, in place of which `option` names a file."""
        try:
            return self._model_channels(self.run.source().train)
        except (OSError, ValueError) as error:
            raise ValueError(f"{error}; or name a file with {option}") from error

    def _model_channels(self, dataset: Dataset) -> Dataset:
        if self.run.columns is None or dataset.columns is None:
            return dataset
        chosen = dataset.select(self.run.columns)
        if unused := len(dataset.columns) - len(self.run.columns):
            note([f"{unused} of the file's channels are not the model's, and are left out"])
        return chosen

    def _load(self, data: DataSpec) -> Source:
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
                return replace(data, read_options=options).load()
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
