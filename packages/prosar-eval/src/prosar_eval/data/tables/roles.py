"""Which columns are time stamps, series ids, labels and channels."""

import itertools
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from prosar_eval.data.blocks import Integers
from prosar_eval.data.labels import canonical_labels
from prosar_eval.data.messages import listed, option, quoted
from prosar_eval.data.options import NONE
from prosar_eval.data.tables import restated, spelling
from prosar_eval.data.tables.cells import Table
from prosar_eval.data.tables.spelling import plain_name
from prosar_eval.data.tables.stamps import number_form

_MOST_CLASSES = 20
_START_WORDS = {"start", "begin", "from", "von"}
_TARGET_NAMES = ("y", "value", "target")


@dataclass(frozen=True)
class Roles:
    """Column names by role. `aside` look like one of the roles, so they are no channels."""

    time: list[str]
    id: list[str]
    label: str | None
    aside: list[str]


def find_roles(table: Table) -> Roles:
    options = table.options
    time, ids, label = (_given(table, name) for name in (options.time, options.id, options.label))
    if label and len(label) > 1:
        raise ValueError(f"{option('label')} takes one column, not {listed(label)}")
    taken = {*(time or ()), *(ids or ()), *(label or ()), *table.find(options.columns or ())}
    free = [name for name in table.names if name not in taken]
    dates = [name for name in free if _holds(table, name, spelling.DATE, "M")]
    if time is None:
        time = _time_columns(table, free, dates)
    free = [name for name in free if name not in time and name not in dates]
    labels = _label_columns(table, free)
    free = [name for name in free if name not in labels]
    id_like = [name for name in free if _is_id(table, name, time)]
    if ids is None:
        ids = [name for name in id_like if not table[name].is_unique]
        _check_ids(table, ids, time)
        ids += _further_ids(table, time, ids, free + labels)
        labels = [name for name in labels if name not in ids]
    free = [name for name in free if name not in ids]
    counters = [name for name in free if _is_counter(table, name, ids)]
    if not time and options.time is None:
        time = [name for name in counters if not plain_name(name).startswith("unnamed")][:1]
    chosen = next(iter(labels if label is None else label), None)
    # With "none", the user says that what looks like a label is a measurement.
    doubles = (labels if label != [] else []) + id_like + list(table.levels)
    used = {*time, *ids, chosen}
    aside = [name for name in dict.fromkeys(dates + doubles + counters) if name not in used]
    return Roles(time, ids, chosen, aside)


def series_codes(table: Table, columns: list[str]) -> tuple[Integers, tuple[str, ...] | None]:
    """The series of each row, (rows,), and the ids in natural order: "s2" before "s10"."""
    if not columns:
        return np.zeros(len(table.frame), dtype=np.int64), None
    keys = pd.DataFrame(
        {name: canonical_labels(table[name], object) for name in columns}, dtype=object
    )
    for name in columns:
        if len(blank := np.flatnonzero(keys[name] == "")):
            raise ValueError(
                f"{table.where(blank[0])} has no series id in column {quoted(name)}; "
                f"fill it in, or name another column or 'none' with {option('id')}"
            )
    codes = keys.groupby(columns, sort=False).ngroup().to_numpy()
    ids = ["/".join(key) for key in keys.to_numpy()[np.unique(codes, return_index=True)[1]]]
    order = sorted(range(len(ids)), key=lambda code: _natural(ids[code]))
    return np.argsort(order)[codes], tuple(ids[code] for code in order)


def id_table(
    table: Table, columns: list[str], ids: tuple[str, ...], rows: Integers
) -> pd.DataFrame:
    """The id columns at one row of each series, as they came or else as integers if they are."""
    keys = table.frame[columns].iloc[rows].set_axis(list(ids))
    for name in filter(table.is_text, columns):
        whole = table.delimiter and keys[name].str.fullmatch(r"0|-?[1-9][0-9]{0,17}").all()
        keys[name] = keys[name].astype("int64" if whole else "str")
    return keys[~keys.index.duplicated()]


def channel_columns(
    table: Table, roles: Roles, series: Integers | None = None, stamps: pd.Index | None = None
) -> tuple[list[str], list[str]]:
    """The columns that measure something, and those of the calendar. The rest get a note.

    Without `series`, a row is a series and the columns are its steps.
    """
    used = {*roles.time, *roles.id, roles.label}
    if table.options.columns:
        chosen = table.find(table.options.columns)
        if both := [name for name in chosen if name in used]:
            raise ValueError(f"{listed(both)} cannot be a channel as well as a time, id or label")
        return chosen, []
    rest = [name for name in table.names if name not in used and name not in roles.aside]
    channels = list(filter(table.is_numeric, rest))
    keep = f"; {option('columns')} keeps it"

    def leave_out(names: list[str], reason: str) -> list[str]:
        if names:
            table.note(f"left out {listed(names)}: {reason}")
            gone = set(names)
            channels[:] = [name for name in channels if name not in gone]
        return names

    def unless_all(names: list[str]) -> list[str]:
        return names if len(names) < len(channels) else []

    leave_out(roles.aside, "looks like a further time, id or label" + keep)
    leave_out([name for name in rest if not table.is_numeric(name)], "not numbers")
    empty = [name for name in channels if np.isnan(table.numbers(name)).all()]
    if series is not None or empty == channels:  # else it is a step that all series lack
        leave_out(empty, "empty")
    if not channels:
        raise ValueError(
            f"no column of numbers is left among {listed(table.names)}; check "
            f"{option('delimiter')}, or name the channels with {option('columns')}"
        )
    if series is None:
        return channels, []
    fixed = [name for name in channels if restated.names_series(table, name, series)]
    leave_out(unless_all(fixed), "one number a series, like a label or an id" + keep)
    if not table.named:
        return channels, []
    suspects = [name for name in channels if name.lower() not in _TARGET_NAMES]
    clocks = restated.counts_time(table, suspects, series, stamps) if suspects else []
    leave_out(unless_all(clocks), "only counts the rows or the time" + keep)
    remaining = [name for name in suspects if name not in clocks]
    dated = unless_all(restated.tells_calendar(table, remaining, series, stamps))
    return channels, leave_out(dated, "calendar context, which only forecasts use" + keep)


def is_quantity(table: Table, name: str, series: Integers) -> bool:
    """Whether a doubtful label holds small counts, which unlike classes change at many steps."""
    doubtful = table.options.label is None and plain_name(name) in spelling.DOUBTFUL_LABEL_NAMES
    if not doubtful or not table.is_numeric(name):
        return False
    values = pd.Series(table.numbers(name))
    return values.nunique() > 2 and (values.groupby(series).diff().dropna() != 0).mean() > 0.25


def _given(table: Table, value: str | None) -> list[str] | None:
    if value is None:
        return None
    if value in table.names:
        return [value]
    return [] if value == NONE else table.find([name.strip() for name in value.split(",")])


def _holds(table: Table, name: str, pattern: re.Pattern[str], kind: str) -> bool:
    """Whether a column has the dtype `kind`, or is text that mostly fits `pattern`."""
    if not table.is_text(name):
        return table[name].dtype.kind == kind
    if table.is_numeric(name):
        return False
    cells = table.sample(name)
    return sum(bool(pattern.match(cell)) for cell in cells) > len(cells) / 2


def _time_columns(table: Table, free: list[str], dates: list[str]) -> list[str]:
    plain = {plain_name(name): name for name in reversed(free)}
    named = [name for name in free if plain_name(name) in spelling.TIME_NAMES]
    clocks = [n for n in free if n not in dates and _holds(table, n, spelling.CLOCK, "m")]
    if len(dates) > 1:
        distinct = {name: table[name].nunique() for name in dates}
        finest = [name for name in dates if distinct[name] == max(distinct.values())]
        starts = [name for name in finest if _START_WORDS & set(plain_name(name).split("_"))]
        dates = [name for name in finest if name in named] or starts or finest
    if len(dates) > 1:
        raise ValueError(f"{listed(dates)} all hold dates; choose one with {option('time')}")
    if dates:
        repeats = not table[dates[0]].is_unique
        timed = any(
            re.search(r"[1-9]\d?:\d\d|:\d?[1-9]", str(x)) for x in table[dates[0]].iloc[:200]
        )
        hours = [plain[key] for key in ("hour", "hr") if key in plain]
        hours += (
            [plain["hours"]] if "hours" in plain and not table.is_numeric(plain["hours"]) else []
        )
        finer = clocks + (hours if repeats else [])
        return dates if timed else dates + finer[:1]
    if {"year", "month"} <= plain.keys() and not _holds_periods(table, plain["month"]):
        count = next((i for i, part in enumerate(spelling.DATE_PARTS) if part not in plain), None)
        return [plain[part] for part in spelling.DATE_PARTS[:count]]
    named = [name for name in named if table[name].notna().any()]
    named = named or clocks or [name for name in free[:8] if _holds_periods(table, name)]
    parts = [plain[key] for key in ("week", "quarter") if key in plain]
    if set(named) <= {plain.get("year")} and "year" in plain and parts:
        return [plain["year"], parts[0]]
    return sorted(named, key=lambda name: -table[name].nunique())[:1]


def _holds_periods(table: Table, name: str) -> bool:
    """Whether a column holds dates as numbers, or as text in a spelling that must be asked for."""
    words = set(plain_name(name).split("_"))
    if not table.is_sound(name):
        cells = table.sample(name) if table.is_text(name) and words <= spelling.PERIOD_NAMES else []
        return bool(cells) and all(re.search(r"(19|20)\d\d", cell) for cell in cells)
    values = table.numbers(name)[:: len(table.frame) // 2000 + 1]
    form = "number" if np.isnan(values).any() else number_form(name, values)
    if words and words <= spelling.PERIOD_NAMES:
        years = table[name].is_unique and ((values > 1800) & (values < 2100)).all()
        return bool(years or form != "number")
    if words & {"ts", "epoch", "unix", "at", "time", "date", "timestamp"} and form != "number":
        return abs(np.sign(np.diff(values)).sum()) == len(values) - 1 or "%" in form
    return "%" in form and len(np.unique(values)) > 12


def _label_columns(table: Table, free: list[str]) -> list[str]:
    def is_label(name: str) -> bool:
        if plain_name(name) not in spelling.DOUBTFUL_LABEL_NAMES:
            return plain_name(name) in spelling.LABEL_NAMES[:2] or table.is_discrete(name)
        # These also name a series to forecast: a label has few values, beside other numbers.
        few = table.is_discrete(name) and table[name].nunique() <= min(
            _MOST_CLASSES, len(table.frame) / 2
        )
        others = any(
            table.is_numeric(other) and not spelling.is_id_name(other)
            for other in free
            if other != name
        )
        return not table.is_numeric(name) or (few and others)

    found = [name for name in free if plain_name(name) in spelling.LABEL_NAMES and is_label(name)]
    return sorted(found, key=lambda name: spelling.LABEL_NAMES.index(plain_name(name)))


def _is_id(table: Table, name: str, time: list[str]) -> bool:
    if spelling.is_id_name(name) or name in table.levels[:-1]:
        return table.is_discrete(name) and bool(table[name].notna().any())
    if plain_name(name) not in spelling.ID_NAMES or not table.is_discrete(name):
        return False
    if not table.is_numeric(name):
        return True
    # Whole numbers under "sensor" may be readings: an id separates equal times, or comes in runs.
    if time and table.frame.duplicated(time).any():
        return True
    return _comes_in_runs(table, name) and 2 * table[name].nunique() <= len(table.frame)


def _comes_in_runs(table: Table, name: str) -> bool:
    return bool((np.diff(pd.factorize(table[name])[0]) >= 0).all())


def _check_ids(table: Table, ids: list[str], time: list[str]) -> None:
    """An operator_id that comes and goes along one time line need not mean several series."""
    scattered = ids and not any(_comes_in_runs(table, name) for name in ids)
    if scattered and time and not table.frame.duplicated(time).any():
        raise ValueError(
            f"no time stamp repeats, so {listed(ids)} may or may not tell series apart; "
            f"name it with {option('id')}, or read one series with {option('id', 'none')}"
        )


def _further_ids(table: Table, time: list[str], ids: list[str], free: list[str]) -> list[str]:
    """The fewest columns that tell apart the many rows that `time` and `ids` leave equal."""
    frame = table.frame
    if not time or frame.duplicated(time + ids).mean() < 0.25:
        return []
    numeric = [name for name in free if table.is_numeric(name) and name not in ids]
    keys = [name for name in free if name not in ids + numeric]
    keys += [name for name in numeric if len(numeric) > 1 and table.is_discrete(name)]
    keys = [name for name in keys if 1 < frame[name].nunique() <= len(frame) / 2][:8]
    for found in (list(c) for size in (1, 2, 3) for c in itertools.combinations(keys, size)):
        if not frame.duplicated(time + ids + found).any():
            # Counts may differ by chance; a key's series each have a good part of the times.
            full = frame.groupby(ids + found).ngroups * frame.groupby(time).ngroups / 2
            if len(frame) > full or set(found).isdisjoint(numeric):
                return found
    return []


def _is_counter(table: Table, name: str, ids: list[str]) -> bool:
    plain = plain_name(name)
    suspect = (
        plain in spelling.COUNTER_NAMES or plain in spelling.TIME_NAMES or name in table.levels
    )
    if not suspect or not table.is_numeric(name):
        return False
    if plain in spelling.TIME_NAMES or (plain.startswith("unnamed") and table.is_discrete(name)):
        return True
    steps = pd.DataFrame({"series": series_codes(table, ids)[0], "at": table.numbers(name)})
    if table.is_discrete(name) and not steps.duplicated().any():  # a counter in shuffled rows
        ordered = steps.sort_values("at").groupby("series")["at"].diff().dropna()
        if len(ordered) > 1 and (ordered == 1).all():
            return True
    rises = steps.groupby("series")["at"].diff().dropna()
    return len(rises) > 1 and bool((rises > 0).all())


def _natural(text: str) -> list[tuple[int, str]]:
    parts = re.split(r"([0-9]{1,30})", text)
    return [(int(part) if odd % 2 else 0, part) for odd, part in enumerate(parts)]
