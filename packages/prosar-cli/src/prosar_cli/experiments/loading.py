"""From a dataset's name or file to the problem that an experiment scores."""

from contextlib import suppress
from dataclasses import replace

from prosar_cli.experiments.planning import Experiment
from prosar_cli.runs.configuration import DataSpec
from prosar_cli.runs.prepared import Prepared
from prosar_eval import Source
from prosar_eval.protocols.recordings import has_row_labels, split_by_group


def prepare(data: DataSpec, experiment: Experiment, *, tell: bool) -> Prepared:
    """Read and split the data. With `tell`, print each decision made in reading."""
    options = experiment.options
    window, group = experiment.recordings.window, experiment.recordings.group
    source = data.load() if group is None else _load_with_group(data, group)
    if tell:
        data.tell(source.train)
    forecasts = options.horizon or data.univariate or experiment.run
    if window or group or (has_row_labels(source.train) and not forecasts):
        source = split_by_group(source, window=window, group=group)
    prepared = Prepared(data, source, "test", experiment.training.settings, options.horizon or ())
    if options.labels_per_class is not None and not prepared.classifies:
        raise ValueError(f"--labels-per-class needs labels, and {prepared.title} has none")
    return prepared


def _load_with_group(data: DataSpec, group: str) -> Source:
    """Read with `group` among the id columns, so that it is no channel and parts the series."""
    ids = []
    with suppress(ValueError):  # the file may be readable only once the group's column is named
        source = data.load()
        ids = [] if source.train.id_columns is None else list(source.train.id_columns.columns)
        if group in ids:
            return source
    given = data.read_options.get("id", "none")
    ids = ids or ([] if given == "none" else [given])
    others = [name for name in ids if name.casefold() != group.casefold()]
    return replace(data, read_options=data.read_options | {"id": ",".join([group, *others])}).load()
