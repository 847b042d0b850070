"""Tables in which each row is a whole series, as in the UCR archive."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from prosar_eval.data.dataset import Dataset
from prosar_eval.data.labels import canonical_labels
from prosar_eval.data.messages import counted, listed, option, quoted
from prosar_eval.data.tables import spelling
from prosar_eval.data.tables.cells import TEXT, Table
from prosar_eval.data.tables.placing import place_in_time, spread
from prosar_eval.data.tables.roles import Roles, channel_columns, id_table
from prosar_eval.data.tables.stamps import parse_stamps

_FEWEST_STEPS = 8
_FEWEST_PERIODS = 3
_ARCHIVE_FILE = re.compile(r".*_(train|test)\.(tsv|txt)", re.IGNORECASE)


def rows_are_series(table: Table, roles: Roles, file_name: str) -> bool:
    """Which layout a table has. One that could be either is refused."""
    if table.options.layout == "channels-first":
        raise ValueError(f"{option('layout', 'channels-first')} is for arrays; transpose the table")
    if table.options.layout:
        return table.options.layout == "series"
    if table.options.columns or roles.time:
        return False
    if table.named:
        steps, names = _steps(table), _name_column(table)
        if _periods(table) or (steps and names and _ragged(table, steps)):
            return True
        marked = roles.label and spelling.plain_name(roles.label) not in spelling.ANOMALY_NAMES
        marked = not roles.id and (marked or any(map(spelling.is_id_name, roles.aside)))
        flat = not roles.id and len(steps) > max(4 * len(table.frame), 50)
        in_doubt = bool(steps and (marked or names or flat))
    elif roles.id:
        return False
    else:
        if _is_archive_file(table, file_name):
            return True
        edge = _class_column(table) if len(table.names) > _FEWEST_STEPS else None
        if edge == table.names[0] and file_name.lower().endswith(".tsv"):
            return True
        in_doubt = edge is not None
    if in_doubt:
        raise ValueError(
            f"each row may be a whole series or one time step; set {option('layout', 'series')} "
            f"or {option('layout', 'steps')}"
        )
    return False


def read_series_rows(table: Table, roles: Roles, file_name: str) -> Dataset:
    periods, label = _periods(table), roles.label
    if periods:
        table = _without_empty_rows(table, list(periods))
    if table.options.label is None and label is None and not table.named:
        label = table.names[0] if _is_archive_file(table, file_name) else _class_column(table)
    named = [n for n in roles.aside if spelling.is_id_name(n)]
    id_columns = roles.id if table.options.id else _name_column(table) or roles.id or named[:1]
    if periods and not id_columns and table.options.id is None:  # as a country and an indicator
        texts = [name for name in table.names if name != label and not table.is_numeric(name)]
        id_columns = [name for name in texts if table[name].nunique() > 1]
    aside = [name for name in roles.aside + roles.id if name not in id_columns]
    steps, _ = channel_columns(table, replace(roles, id=id_columns, label=label, aside=aside))
    if periods:
        if others := sorted(set(steps) - set(periods)):
            table.note(f"left out {listed(others)}: not named by a date, as the steps are")
        steps = [name for name in steps if name in periods]
        steps = [name for name in steps if not np.isnan(table.numbers(name)).all()]
    values, grid = np.column_stack([table.numbers(name) for name in steps]), None
    if periods:
        dates = pd.DataFrame({"header": [periods[name] for name in steps]}, dtype=TEXT)
        header, one = Table(dates, table.options, table.notes), np.zeros(len(steps), np.int64)
        stamps = parse_stamps(header, ["header"], one)
        rows, cells, grid = place_in_time(header, stamps, one, values.T, len(values))
        values = spread(cells, one[rows], grid.position)[0].T
    keys = zip(*(canonical_labels(table[name]) for name in id_columns), strict=True)
    ids = tuple(map("/".join, keys))
    labelled = f"labelled by {quoted(label)}" if label else f"with no label; see {option('label')}"
    table.note(f"each row is a series of {len(steps):,} steps, {labelled}")
    return Dataset(
        values[:, :, None],
        labels=canonical_labels(table[label]) if label else None,
        ids=ids or None,
        id_columns=id_table(table, id_columns, ids, np.arange(len(ids))) if ids else None,
        times=grid.times * len(values) if grid else None,
        frequency=grid.frequency if grid else None,
        notes=tuple(table.notes),
    )


def _is_archive_file(table: Table, file_name: str) -> bool:
    named_so = _ARCHIVE_FILE.fullmatch(file_name) and len(table.names) > 2
    return bool(named_so) and table.is_discrete(table.names[0])


def _class_column(table: Table) -> str | None:
    """The first or last column, if it holds a few codes where its neighbours hold measurements."""
    measured = not all(map(table.is_discrete, table.names[1:-1]))
    for name in (table.names[0], table.names[-1]):
        repeats = not table[name].is_unique and table[name].notna().all()
        if not table.is_numeric(name) or (measured and repeats and table.is_discrete(name)):
            return name
    return None


def _periods(table: Table) -> dict[str, str]:
    """The columns that are named by a date or a year, with that date, if most columns are."""
    periods = {name: name for name in table.names if spelling.DATE.match(name)}
    numbered = list(map(spelling.PERIOD.fullmatch, table.names))
    if not periods and not all(numbered):  # with no column to name the rows, they may be sensors
        periods = {name[0]: "-".join(name.groups("01")) for name in numbered if name}
    numeric = sum(map(table.is_numeric, table.names)) if periods else 0
    return periods if len(periods) >= _FEWEST_PERIODS and 2 * len(periods) > numeric else {}


def _without_empty_rows(table: Table, steps: list[str]) -> Table:
    """Published tables list places without data, and end in footnotes."""
    cells = [table.numbers(name) for name in steps if table.is_numeric(name)]
    filled = ~np.isnan(cells).all(axis=0)
    if not filled.any() or filled.all():
        return table
    table.note(f"skipped {counted(int((~filled).sum()), 'row')} without any value")
    return replace(table, frame=table.frame[filled], _parsed={})


def _steps(table: Table) -> list[str]:
    """The names that are one stem with a number, as in t0, t1, t2, if most are."""
    names = [name for name in table.names if name[-1:].isdigit()]
    alike = len({name.rstrip("0123456789") for name in names}) <= 2
    most = len(names) >= max(_FEWEST_STEPS, min(len(table.names) - 3, 0.8 * len(table.names)))
    return names if most and alike else []


def _name_column(table: Table) -> list[str]:
    """The first or last column, if it is text that names each row."""
    edges = [table.names[0], table.names[-1]] if table.named else []
    edges = [name for name in edges if spelling.plain_name(name) not in spelling.LABEL_NAMES]
    return [name for name in edges if not table.is_numeric(name) and table[name].is_unique][:1]


def _ragged(table: Table, steps: list[str]) -> bool:
    """Whether cells are empty mostly at the ends of rows, as in series of several lengths."""
    empty = table.frame[steps].isna().to_numpy()
    ends = np.logical_and.accumulate(empty[:, ::-1], axis=1).sum(axis=1)
    return bool(ends.sum() > 0.9 * empty.sum() and (ends > ends.min()).mean() > 0.2)
