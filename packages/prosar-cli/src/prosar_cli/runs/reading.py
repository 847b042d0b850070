"""Reading a file the way that a run's own data was read."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from prosar_cli.options import comma_list
from prosar_cli.output.terminal import note
from prosar_cli.runs.configuration import DataSpec
from prosar_cli.runs.folder import Run
from prosar_eval import Dataset, MissingColumnError, Source
from prosar_eval.protocols.identity import digest

_OPTIONAL_COLUMNS = ("time", "id", "label")
_FOR_ANY_TABLE = (*_OPTIONAL_COLUMNS, "columns", "timezone", "frequency", "duplicates", "missing")
_ARRAY_FORMATS = {".npy", ".npz", ".ts", ".tsf", ".arff"}


class Reader:
    """Reads each of a command's files once, however many parts it plays.

    Parameters
    ----------
    options : the read options on the command line, which take precedence over a run's
    several : whether the command has other files, for which an option's column may be meant
    """

    def __init__(self, options: dict[str, Any] | None = None, *, several: bool = False) -> None:
        self._options, self._several = options or {}, several
        self._loaded: dict[str, Source] = {}

    def load(self, data: DataSpec) -> Source:
        key = digest(data.source, data.read_options, data.univariate)
        if key not in self._loaded:
            self._loaded[key] = data.load()
        return self._loaded[key]

    def read(self, file: str, run: Run, split: str = "test") -> tuple[DataSpec, Dataset]:
        """A file, or a dataset's `split`, with the run's channels; and the options that read it."""
        data, source = self._load_like(
            DataSpec.parse(file, {}, univariate=run.data.univariate), run
        )
        if source.test is not None:
            note([f"using the {split} split of {source.name}"])
        whole = chosen_split(source, split)
        was, now = run.frequency, whole.frequency
        if None not in (was, now) and was != now:
            note([f"the run's data has steps of {was} and these are {now}; see --frequency"])
        dataset = with_columns(whole, run.columns)
        if unused := set(whole.columns or ()) - set(dataset.columns or ()):
            note([f"{len(unused)} of the file's channels are not the run's, and are left out"])
        data.tell(dataset)
        return data, dataset

    def _load_like(self, data: DataSpec, run: Run) -> tuple[DataSpec, Source]:
        options = _options_that_fit(run.data, data) | self._options
        # What the user names must be there, unless it may be meant for the command's other file.
        optional = [key for key in _OPTIONAL_COLUMNS if self._several or key not in self._options]
        while True:
            data = replace(data, read_options=options)
            try:
                return data, self.load(data)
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


def chosen_split(source: Source, split: str) -> Dataset:
    return source.test if split == "test" and source.test is not None else source.train


def with_columns(dataset: Dataset, columns: Sequence[str] | None) -> Dataset:
    """The channels of these names, in this order, if both sides name any."""
    return dataset if columns is None or dataset.columns is None else dataset.select(columns)


def _options_that_fit(own: DataSpec, other: DataSpec) -> dict[str, Any]:
    """The read options of a run's `own` data that apply to a file of the `other`'s format."""
    formats, own_formats = ({path.suffix.lower() for path in data.files} for data in (other, own))
    if other.source == own.source or not formats.isdisjoint(own_formats):
        return own.read_options
    if formats <= _ARRAY_FORMATS:
        return {}
    return {key: value for key, value in own.read_options.items() if key in _FOR_ANY_TABLE}
