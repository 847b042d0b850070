"""Which columns are forecast, which are known in advance, and which only have a past."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from prosar_eval.data import Dataset, read
from prosar_eval.data.dataset import find_columns
from prosar_eval.data.messages import listed, quoted
from prosar_eval.tasks.arrays import Array, any_value

HORIZON = 24
# A column that has been blank for longer than both of these is dead, and marks no future rows.
_PLAN_SHARE = 0.1
_PLAN_HORIZONS = 4
_OPTIONAL_SHARE = 0.2  # in text that is blank this often, such as holidays, a blank means "none"
_INPUT_CORRELATION = 0.25  # well above chance from about 100 rows on
_TARGET_NAMES = ("y", "target")


def named(data: Any) -> Dataset:
    """Read `data` for a forecast. Channels without names are numbered."""
    dataset = read(data).with_target()
    numbered = tuple(f"channel_{index}" for index in range(dataset.values.shape[2]))
    return dataset if dataset.columns else replace(dataset, columns=numbered)


def value_ends(values: Array) -> Array:
    """The row after the last value of each series and channel: (series, channels)."""
    present = ~np.isnan(values)
    ends: Array = (values.shape[1] - present[:, ::-1].argmax(axis=1)) * present.any(axis=1)
    return ends


def planned_rows(dataset: Dataset, targets: Sequence[str] | None) -> int:
    """How many rows at the end leave the targets blank and fill in another column.

    Without `targets`, those are the columns that end first.
    """
    ends = value_ends(dataset.values)
    own = ends if targets is None else value_ends(dataset.select(targets).values)
    own = np.where(own > 0, own, ends.max()).min(axis=1) if targets is None else own.max(axis=1)
    filled = any_value(dataset.values, 2)
    last, later = ends.max(axis=1), np.arange(filled.shape[1]) >= own[:, None]
    # Blank rows between filled ones are closed hours. In text, a blank may mean "none".
    rows = np.where(last > own, (filled & later).sum(axis=1) + dataset.lengths - last, 0)
    if not rows.any() and any((later & (dataset.spare[n] != "")).any() for n in _texts(dataset)):
        rows = dataset.lengths - own
    return int(np.median(rows))


def usual_horizon(
    data: Any, targets: Sequence[str] | None, known: Sequence[str] | None = None
) -> int:
    """As many steps as `data` has future rows, if it has any."""
    dataset = _with_calendar_columns(named(data))
    planned = planned_rows(dataset, _spelled(dataset, targets))
    if targets is None and not 1 < planned <= dataset.lengths.max() / 3:
        return HORIZON  # a column that is a row late or long dead makes no future rows
    roles_given = targets is not None or bool(known)
    return planned if planned and (roles_given or _looks_planned(dataset)) else HORIZON


def _with_calendar_columns(dataset: Dataset) -> Dataset:
    """Columns such as a holiday flag are no channels, but they can be known inputs."""
    numbers = [name for name in dataset.context if dataset.spare[name].dtype != object]
    return dataset.select([*(dataset.columns or ()), *numbers]) if numbers else dataset


def _looks_planned(dataset: Dataset) -> bool:
    """Whether the columns that outlast the others are inputs, and not sensors that still work.

    An input is text, holds its value for stretches, or moves a column that has ended.
    """
    longest = int(dataset.lengths.argmax())
    values = dataset.values[longest, : dataset.lengths[longest]]
    ends = value_ends(values[None])[0]
    ended = ends == ends[ends > 0].min()
    names = np.array(dataset.columns)[ended]
    if _texts(dataset) or any(name.casefold() in _TARGET_NAMES for name in names):
        return True
    changes = pd.DataFrame(values).diff()
    holds = (changes == 0).mean() > 0.5
    # Second differences leave out the trends and cycles that any two sensors may share.
    together = changes.diff().corr().abs().loc[ended].max() > _INPUT_CORRELATION
    return bool((holds | together)[ends > ends[ended].max()].any())


@dataclass(frozen=True)
class Columns:
    """The channels' roles. A column of text is known as several, such as ``weather=rain``.

    Attributes
    ----------
    inputs : the known columns, each under its one name
    order : the fitted data's channels, by which data without names is read
    required : the known columns of text in which a blank is a missing value, not "none"
    """

    targets: tuple[str, ...]
    others: tuple[str, ...]
    known: tuple[str, ...]
    inputs: tuple[str, ...]
    order: tuple[str, ...]
    required: tuple[str, ...]

    @classmethod
    def from_dataset(
        cls,
        data: Any,
        horizon: int,
        *,
        targets: Sequence[str] | None,
        known: Sequence[str] | None,
        usable: Sequence[str] | None,
    ) -> Self:
        """Settle the roles that were not given. `usable` limits those of unnamed channels."""
        dataset = named(data)
        measured = dataset.columns or ()
        dataset = _with_calendar_columns(dataset)
        assert dataset.columns is not None
        targets, known = (_spelled(dataset, names) for names in (targets, known))
        if both := [name for name in known or () if name in (targets or ())]:
            raise ValueError(f"{listed(both)} cannot be both a target and a known input")
        if text := [
            n for n in targets or () if n in dataset.spare and dataset.spare[n].dtype == object
        ]:
            raise ValueError(f"{listed(text)} holds text, and only numbers can be forecast")
        if usable is not None:
            present = [n for n in usable if targets is None or n in dataset.columns]
            usable = [*present, *(n for n in measured if n.casefold() == "target")]
        free = [n for n in _spelled(dataset, usable) or measured if n not in (known or ())]
        planned = planned_rows(dataset, targets)
        # A column that stopped long ago is a dead sensor, and one a few rows behind is late.
        longest = max(_PLAN_HORIZONS * horizon, _PLAN_SHARE * dataset.lengths.max())
        if targets is None and known is None and planned != horizon:
            planned *= horizon < planned <= longest and _looks_planned(dataset)
        if targets is None and planned and free:
            ends = np.median(value_ends(dataset.select(free).values), axis=0)
            targets = [n for n, end in zip(free, ends, strict=True) if end < ends.min() + planned]
        if not (targets := free if targets is None else targets):
            raise ValueError("no column is left to forecast: name a target")
        values = dataset.select(targets).values
        if empty := np.array(targets)[~any_value(values, (0, 1))].tolist():
            raise ValueError(f"channel {listed(empty)} has no value to forecast from: leave it out")
        if known is None or planned:
            ahead = _filled_in(dataset, value_ends(values).max(axis=1), planned, horizon, known)
            known = [*(known or ()), *(n for n in ahead if n not in (*targets, *(known or ())))]
        required = [
            name
            for name in known
            if name in dataset.spare
            and dataset.spare[name].dtype == object
            and np.mean(dataset.spare[name][any_value(values, 2)] == "") < _OPTIONAL_SHARE
        ]
        others = tuple(name for name in free if name not in (*targets, *known))
        dataset = _respelled(dataset, known, None)
        expanded = (dataset.select(known).columns or ()) if known else ()
        return cls(tuple(targets), others, expanded, tuple(known), measured, tuple(required))

    @property
    def split(self) -> tuple[int, int]:
        """The channels of `select` at which the others and the known inputs begin."""
        return len(self.targets), len(self.targets) + len(self.others)

    def select(self, data: Any) -> Dataset:
        """The targets, the others and the known inputs of `data`, in that order."""
        dataset = read(data).with_target()
        if dataset.columns is None or self.order[0] == "channel_0":
            if (got := dataset.values.shape[2]) != len(self.order):
                raise ValueError(
                    f"the forecaster was fitted on {len(self.order)} channels and got {got}"
                )
            dataset = replace(dataset, columns=self.order)
        dataset = _respelled(dataset, self.inputs, self.known)
        chosen = dataset.select([*self.targets, *self.others, *self.known])
        for name in self.required:
            cells = dataset.spare.get(name)
            if cells is not None and cells.dtype == object:
                parts = [i for i, n in enumerate(chosen.columns or ()) if n.startswith(f"{name}=")]
                chosen.values[:, :, parts] += np.where(cells == "", np.nan, 0)[..., None]
        return chosen


def _respelled(dataset: Dataset, inputs: Sequence[str], known: Sequence[str] | None) -> Dataset:
    """Give texts that differ only in case or spacing one spelling: that of the `known` channels,
    or else the first. A text that is not among those is named in a warning."""
    spare = dict(dataset.spare)
    for name in inputs:
        if name in spare and spare[name].dtype == object:
            codes, texts = pd.factorize(spare[name].ravel())
            fitted = [n.removeprefix(f"{name}=") for n in known or () if n.startswith(f"{name}=")]
            spellings = {_folded(text): text for text in reversed([*fitted, *texts])}
            texts = np.array([spellings[_folded(text)] for text in texts], dtype=object)
            if known is not None and (new := sorted(set(texts) - {"", *fitted})):
                message = f"{quoted(name)} holds {listed(new)}, which the forecaster has not seen"
                warnings.warn(f"{message}; it has no effect", stacklevel=4)
            spare[name] = texts[codes].reshape(spare[name].shape)
    return replace(dataset, spare=spare) if inputs else dataset


def _folded(text: str) -> str:
    return " ".join(text.casefold().split())


def _spelled(dataset: Dataset, names: Sequence[str] | None) -> list[str] | None:
    """`names` as the data spells them."""
    if names is None:
        return None
    every = [*(dataset.columns or ()), *dataset.spare]
    names = [names] if isinstance(names, str) else names
    return list(dict.fromkeys(every[index] for index in find_columns(names, every)))


def _filled_in(
    dataset: Dataset, ends: Array, planned: int, horizon: int, named: Sequence[str] | None
) -> list[str]:
    """The columns with a value after the targets' `ends` in most series. Beside `named` ones,
    they must reach the horizon; an empty list of those asks for none."""
    if not planned or named == []:
        return []
    reach = value_ends(dataset.values) - ends[:, None]
    enough = np.median(reach, axis=0) >= (horizon if named else min(planned, horizon) / 2)
    later = np.arange(dataset.values.shape[1]) >= ends[:, None]
    texts = [name for name in _texts(dataset) if (later & (dataset.spare[name] != "")).any()]
    return [*np.array(dataset.columns)[enough].tolist(), *texts]


def _texts(dataset: Dataset) -> list[str]:
    """The columns of text that change in time and repeat themselves, unlike ids and remarks."""
    found = []
    for name, cells in dataset.spare.items():
        if cells.dtype == object:
            inside = np.arange(cells.shape[1]) < dataset.lengths[:, None]
            kinds = len(set(cells[inside].tolist()))
            if kinds <= min(100, inside.sum() / 4) and (inside & (cells != cells[:, :1])).any():
                found.append(name)
    return found
