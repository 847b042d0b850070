"""Labelled recordings as a classification problem, split so that no subject is on both sides."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from prosar_eval.data import Dataset, Source
from prosar_eval.data.dataset import find_columns
from prosar_eval.data.labels import canonical_labels, refuse_regression
from prosar_eval.data.messages import listed, quoted
from prosar_eval.protocols.svm import stratified_folds
from prosar_eval.tasks.arrays import Array, rank_in_class
from prosar_eval.tasks.windowing import windows

_TEST_FOLDS = 3  # the test split is one fold of so many: about a third of the groups
_BLOCKS = 10  # a lone recording's windows of each class, in the order of time, form so many groups
_TRAINING_BLOCKS = 7
_WINDOWS_A_SEGMENT = 3  # so that most windows hold one label, and are long enough to show it
_SHORTEST_WINDOW = 8  # fewer steps have little shape to classify
_LONGEST_WINDOW = 128  # the usual length in activity recognition


@dataclass(frozen=True)
class GroupedSource(Source):
    """Series that are not independent. Their `ids` name their groups, which no split may part.

    `description` says how they were cut and split.
    """

    description: str = ""


def has_row_labels(dataset: Dataset) -> bool:
    """Whether the label changes within a series."""
    return dataset.labels is None and dataset.step_labels is not None and len(_classes(dataset)) > 1


def split_by_group(
    source: Source, *, window: int | None = None, group: str | None = None
) -> GroupedSource:
    """Cut labelled recordings into windows that do not overlap, and hold out whole groups.

    Parameters
    ----------
    source : recordings with a label on each row, or on each series. A test split is kept.
    window : the steps in a window. By default, labels on rows get a third of their usual
        duration, from 8 to 128 steps, and series with one label each stay whole.
    group : the id column that names the subject; by default the only id column. A lone recording
        is split in time instead.
    """
    name, data = source.name, source.train
    by_row = has_row_labels(data)
    if not by_row and data.labels is None:
        raise ValueError(f"--window and --group need labels, and {name} has none: see --label")
    if by_row:
        refuse_regression(_classes(data))
        window = window or _usual_window(data)
    column = _group_column(data, group)
    train = _windows(data, window, column)

    if source.test is not None:
        test = _windows(source.test, window, column)
        if group and (both := sorted(set(train.ids or ()) & set(test.ids or ()))):
            raise ValueError(f"{listed(both)} of {quoted(column)} are in both of {name}'s splits")
        held_out = "its own test split is used"
    elif len(data) == 1 and group is None:
        train, test = _split_in_time(train)
        held_out = f"the last {1 - _TRAINING_BLOCKS / _BLOCKS:.0%} of each class are held out"
    else:
        train, test = _split_groups(train, column)
        held_out = f"{column} {listed(list(dict.fromkeys(test.ids or ())))} held out"

    if len(set(_labels(train)) - {""}) < 2 or not len(test.labelled()):
        raise ValueError(
            f"{name} has too few labelled windows to train on two classes and test on others; "
            "try a shorter --window, or give --horizon to score forecasts instead"
        )
    cut = f"windows of {window} steps are classified" if window else "series are classified"
    if mixed := sum(len(part) - len(part.labelled()) for part in (train, test)):
        cut += f", except {mixed:,} of {len(train) + len(test):,} without one clear label"
    return GroupedSource(name, train, test, description=f"{name}: {cut}; {held_out}")


def _classes(dataset: Dataset) -> Array:
    distinct = canonical_labels(pd.unique(np.ravel(np.asarray(dataset.step_labels))))
    classes: Array = distinct[distinct != ""]
    return classes


def _labels(dataset: Dataset) -> Array:
    return np.asarray(dataset.labels)


def _usual_window(dataset: Dataset) -> int:
    """A fraction of the median length of a segment with one label, in the briefest class."""
    rows = np.asarray(dataset.step_labels)
    labelled = np.isfinite(rows) if rows.dtype.kind == "f" else rows != ""  # a gap ends no segment
    series, labels = np.nonzero(labelled)[0], rows[labelled]
    changes = (labels[1:] != labels[:-1]) | (series[1:] != series[:-1])
    starts = np.append(0, np.flatnonzero(changes) + 1)
    lengths = pd.Series(np.diff(starts, append=len(labels)))
    briefest = lengths.groupby(labels[starts]).median().min()
    return int(np.clip(briefest // _WINDOWS_A_SEGMENT, _SHORTEST_WINDOW, _LONGEST_WINDOW))


def _group_column(dataset: Dataset, group: str | None) -> str:
    ids = dataset.id_frame()
    columns = list(ids.columns)
    if group is not None:
        return columns[find_columns([group], columns)[0]]
    columns = [name for name in columns if ids[name].nunique() > 1] or columns[:1]
    if len(columns) > 1:
        raise ValueError(
            f"the recordings are told apart by {listed(columns)}; "
            "name the subjects' column with --group, so that whole subjects are held out"
        )
    return columns[0]


def _windows(dataset: Dataset, length: int | None, column: str) -> Dataset:
    """The windows, or with no `length` the series, with their groups as their ids."""
    groups = canonical_labels(dataset.id_frame()[column])
    if length is not None:
        cut = windows(dataset, length=length, stride=length)
        apart = cut.start % length == 0  # a series' last window may overlap the one before it
        dataset, groups = cut.dataset.take(apart), groups[cut.series[apart]]
    return replace(dataset, ids=tuple(groups.tolist()))


def _split_in_time(data: Dataset) -> tuple[Dataset, Dataset]:
    codes = np.unique(_labels(data), return_inverse=True)[1]
    # Counted back from each class's last window, so that even a rare class has a test window.
    from_end = rank_in_class(codes[::-1])[::-1]
    block = _BLOCKS - 1 - from_end * _BLOCKS // np.bincount(codes)[codes]
    data = replace(data, ids=tuple(map(str, block)))
    return data.take(block < _TRAINING_BLOCKS), data.take(block >= _TRAINING_BLOCKS)


def _split_groups(data: Dataset, column: str) -> tuple[Dataset, Dataset]:
    if len(set(data.ids or ())) < 2:
        raise ValueError(f"{quoted(column)} has one value, so no group can be held out")
    groups, labelled = np.array(data.ids), _labels(data) != ""
    held = np.zeros(len(data), dtype=bool)
    if len(set(groups[labelled])) > 1:
        _, test = stratified_folds(_labels(data)[labelled], _TEST_FOLDS, groups[labelled])[0]
        held = np.isin(groups, groups[labelled][test])
    return data.take(~held), data.take(held)
