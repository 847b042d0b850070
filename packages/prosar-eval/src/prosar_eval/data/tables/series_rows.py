"""Tables in which each row is a whole series, as in the UCR archive."""

import re
from dataclasses import replace

import numpy as np

from prosar_eval.data.dataset import Dataset
from prosar_eval.data.labels import canonical_labels
from prosar_eval.data.messages import option, quoted
from prosar_eval.data.tables import spelling
from prosar_eval.data.tables.cells import Table
from prosar_eval.data.tables.roles import Roles, channel_columns

_FEWEST_STEPS = 8
_ARCHIVE_FILE = re.compile(r".*_(train|test)\.(tsv|txt)", re.IGNORECASE)


def rows_are_series(table: Table, roles: Roles, file_name: str) -> bool:
    """Which layout a table has. One that could be either is refused."""
    if table.options.layout == "channels-first":
        raise ValueError(f"{option('layout', 'channels-first')} is for arrays; transpose the table")
    if table.options.layout:
        return table.options.layout == "series"
    if roles.time or roles.id or table.options.columns:
        return False
    if table.named:
        marked = roles.label and spelling.plain_name(roles.label) not in spelling.ANOMALY_NAMES
        marked = marked or any(map(spelling.is_id_name, roles.aside))
        dates = sum(bool(spelling.DATE.match(name)) for name in table.names)
        in_doubt = dates >= _FEWEST_STEPS or bool(marked and _numbered(table.names))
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
    label = roles.label
    if table.options.label is None and label is None and not table.named:
        label = table.names[0] if _is_archive_file(table, file_name) else _class_column(table)
    named = [n for n in roles.aside if spelling.is_id_name(n)]
    id_columns = roles.id or named[:1]
    aside = [name for name in roles.aside if name not in id_columns]
    steps = channel_columns(table, replace(roles, id=id_columns, label=label, aside=aside))
    values = np.column_stack([table.numbers(name) for name in steps])
    keys = zip(*(canonical_labels(table[name]) for name in id_columns), strict=True)
    labelled = f"labelled by {quoted(label)}" if label else f"with no label; see {option('label')}"
    table.note(f"each row is a series of {len(steps):,} steps, {labelled}")
    return Dataset(
        values[:, :, None],
        labels=canonical_labels(table[label]) if label else None,
        ids=tuple(map("/".join, keys)) or None,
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


def _numbered(names: list[str]) -> bool:
    """Whether most names are one stem with a number, as in t0, t1, t2."""
    stems = [match[1] for name in names if (match := re.fullmatch(r"(.*?)\d+", name))]
    return len(stems) >= max(_FEWEST_STEPS, len(names) - 3) and len(set(stems)) <= 2
