"""Time columns, however they are spelled, as dates or plain numbers."""

import re
import warnings
import zoneinfo
from datetime import timezone
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from prosar_eval.data.blocks import Floats, Integers
from prosar_eval.data.labels import canonical_labels
from prosar_eval.data.messages import listed, option, quoted
from prosar_eval.data.tables import spelling
from prosar_eval.data.tables.cells import TEXT, Table

DAY_SECONDS = 86_400
_MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
_EXCEL_1970 = 25_569
_YEAR_LAST = r"^(?:[A-Za-z]{3,9},? )?(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)\b,?"
_OFFSET = r":\d\d(?:[.,]\d+)? ?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)$"
# A span of time. The end of "2024-01-31 - 10:00" is only the time of day of its date.
_RANGE = (
    "^(.*:.*?)(?: - | to | bis | ?[~\u2013] ?).*\\d.*$|^([^:]*?) (?:-|\u2013|to|bis) [^:]*\\d[^:]*$"
    r"|^(\d{4}-\d\d-.*)/\d{4}-.*$|^(\d\d?:\d\d)-\d\d?:\d\d$|^(\d{4})[-/]\d{4}$"
)

# Periods, rewritten for a pattern that gives their first day.
_PERIODS: tuple[tuple[str, Any, str], ...] = (
    (r"(\d{4})[- ]?[Qq]([1-4])", lambda m: f"{m[1]}-{3 * int(m[2]) - 2}", "%Y-%m"),
    (r"[Qq]([1-4])[- ]?(\d{4})", lambda m: f"{m[2]}-{3 * int(m[1]) - 2}", "%Y-%m"),
    (r"(\d{4})[- ]?[Mm](\d\d?)", r"\1-\2", "%Y-%m"),
    (r"(\d{4})[- ]?[Ww](\d\d?)-?([1-7])?", lambda m: f"{m[1]}-{m[2]}-{m[3] or 1}", "%G-%V-%u"),
)
_DIGITS = {"%Y.%m": 4, "%Y%m": 6, "%G%V": 6, "%Y%m%d": 8}
_DIGITS |= {"%Y%m%d%H": 10, "%Y%m%d%H%M": 12, "%Y%m%d%H%M%S": 14}
# One zone for each common rule of summer time.
_ZONES = (
    *("Europe/London", "Europe/Berlin", "Europe/Athens", "America/Halifax", "America/New_York"),
    *("America/Chicago", "America/Denver", "America/Los_Angeles", "America/Anchorage"),
    *("America/Santiago", "Asia/Jerusalem", "Australia/Adelaide", "Australia/Sydney"),
    "Pacific/Auckland",
)


def parse_stamps(table: Table, names: list[str], series: Integers) -> pd.Index:
    """One time stamp a row: a DatetimeIndex, or floats where the times are not dates."""
    stamps = _combined(table, names, series) if len(names) > 1 else _single(table, names[0], series)
    if len(bad := np.flatnonzero(stamps.isna())):
        cell = table[names[0]].iloc[bad[0]]
        problem = "is empty" if pd.isna(cell) else f"holds {quoted(cell)}, which is no time stamp"
        raise ValueError(
            f"{table.where(bad[0])}: column {listed(names)} {problem}; correct it, "
            f"give a pattern with {option('time_format')}, "
            f"or use the order of the rows with {option('time', 'none')}"
        )
    if table.options.timezone and isinstance(stamps, pd.DatetimeIndex):
        return _in_zone(table, stamps, series, table.options.timezone)
    return stamps


def _single(table: Table, name: str, series: Integers) -> pd.Index:
    column, pattern = table[name], table.options.time_format
    if column.dtype.kind == "M":
        return pd.DatetimeIndex(column)
    if column.dtype.kind == "m":
        return pd.Index(_clock_seconds(column))
    column = _starts(table, name)
    months = {re.sub(r"^(19|20)\d\d\.", "M", str(cell)) for cell in column.iloc[:24]}
    if {"M1", "M9", "M10"} <= months:  # 2019.1 and 2019.10 are one number but two months
        pattern = pattern or "%Y.%m"
    if pattern and "%" in pattern:
        return _to_dates(table, column.astype("string"), pattern)
    if table.is_numeric(name):
        return _from_numbers(table, name)
    if all(spelling.CLOCK.fullmatch(cell) for cell in column.dropna()[:100]):
        table.note(f"column {quoted(name)} has no dates: its times are read as seconds")
        return pd.Index(_past_midnight(table, _clock_seconds(column), series))
    return _from_text(table, name, column)


def _starts(table: Table, name: str) -> pd.Series:
    """A column in which each span of time, as in "10:00 - 11:00", is replaced by its start."""
    column = table[name]
    if not table.is_text(name) or not column[:5].str.match(_RANGE).any():
        return column
    table.note(f"column {quoted(name)} holds spans of time: each row is dated to its start")
    return column.str.replace(_RANGE, r"\1\2\3\4\5", regex=True)


def _from_text(table: Table, name: str, column: pd.Series) -> pd.DatetimeIndex:
    text = _year_first(table, name, column)
    for spelled, plain, form in _PERIODS:
        if text[:5].str.fullmatch(spelled).any():
            text = text.str.replace(re.compile(spelled + "$"), plain, regex=True)
            return _to_dates(table, text, form)
    if text.str.fullmatch(r"[A-Za-z]{3}[- ]\d\d").all():
        raise ValueError(
            f"in {quoted(text.iloc[0])} the number may be a day or a year; "
            f"give a pattern such as %b-%y with {option('time_format')}"
        )
    return _to_dates(table, text, None)


def _combined(table: Table, names: list[str], series: Integers) -> pd.Index:
    if len(names) > len(spelling.DATE_PARTS):
        raise ValueError(f"{option('time')} takes at most the six columns from year to second")
    mark = {"week": "-W", "quarter": "-Q", "month": "-"}.get(spelling.plain_name(names[1]))
    if len(names) == 2 and mark and not (mark == "-" and table.is_numeric(names[1])):
        year, period = (pd.Series(canonical_labels(table[name]), dtype=TEXT) for name in names)
        return _from_text(table, names[0], year + mark + period.str.lstrip("QW").str[:3])
    if all(map(table.is_numeric, names)) and not np.nanmax(table.numbers(names[0])) > 9999:
        parts = dict(zip(spelling.DATE_PARTS, map(table.numbers, names), strict=False))
        return pd.DatetimeIndex(pd.to_datetime(pd.DataFrame({"day": 1, **parts}), errors="coerce"))
    days = _single(table, names[0], series)
    if len(names) > 2 or not isinstance(days, pd.DatetimeIndex):
        raise ValueError(f"{option('time')} takes a date and a time of day, or year, month, day...")
    clock = names[1]
    seconds = (
        3600 * table.numbers(clock)
        if table.is_numeric(clock)
        else _clock_seconds(_starts(table, clock).replace(r"^(\d\d?)$", r"\1:00", regex=True))
    )
    return days + pd.to_timedelta(np.round(seconds * 1e6), unit="us")


def _from_numbers(table: Table, name: str) -> pd.Index:
    values = table.numbers(name)
    form = table.options.time_format or number_form(name, values)
    if form == "number":
        return pd.Index(values)
    if "%" in form:
        table.note(f"column {quoted(name)} is read as dates of the form {form}")
        return _from_digits(values, form)
    if form == "excel":
        # Spreadsheets keep too few digits of a day for anything finer than a second.
        micro, meaning = np.round((values - _EXCEL_1970) * DAY_SECONDS) * 1e6, "spreadsheet dates"
    else:
        micro, meaning = np.round(values * _MICROSECONDS[form]), f"{form} since 1970 in UTC"
    table.note(f"column {quoted(name)} is read as {meaning}; {option('time_format')} changes that")
    if form == "ns" and (exact := pd.to_numeric(table[name], errors="coerce")).dtype.kind == "i":
        return pd.DatetimeIndex(pd.to_datetime(exact, unit="ns", utc=True))  # floats round these
    micro[np.abs(micro) > 9e15] = np.nan
    return pd.DatetimeIndex(pd.to_datetime(micro, unit="us", utc=form != "excel"))


def number_form(name: str, values: Floats) -> str:
    """What numbers in a time column stand for, by their size: dates from about 1980 to 2100."""
    words, distinct = set(spelling.plain_name(name).split("_")), np.unique(values[values > 0])
    if len(distinct) < min(2, len(values)):
        return "number"
    dated = bool(words & {*spelling.PERIOD_NAMES, "ds", "fecha"}) or "dat" in name.lower()
    middle, some = np.median(distinct), distinct[:: len(distinct) // 500 + 1]
    for form, digits in _DIGITS.items():
        years = distinct // 10 ** (digits - 4)
        sure = (digits > 6 or dated or years[-1] > years[0]) and 1800 <= np.median(years) < 2100
        sure = sure and not (form == "%Y%m" and "week" in words)
        if sure and np.mean(_from_digits(some, form).notna()) > 0.95:
            return form
    for unit, micro in _MICROSECONDS.items():
        if 3e8 < middle * micro / 1e6 < 4.1e9 and np.nanquantile(values, 0.05) * micro / 1e6 > 3e8:
            return unit
    if not dated and words <= {"time", "timestamp", "stamp", "zeit"} and len(distinct) > 1:
        # These names may count seconds too: ask for the years 1990 to 2040, and a clock's step.
        seconds = round(np.median(np.diff(distinct)) * DAY_SECONDS)
        usual = seconds in (1, 5, 10, 15, 30, 60, 120) or (seconds > 0 and seconds % 300 == 0)
        dated = usual and distinct[0] > 32_873 and distinct[-1] < 51_137
    return "excel" if dated and 10_000 < np.nanmin(values) <= middle < 73_000 else "number"


def _from_digits(values: Floats, form: str) -> pd.DatetimeIndex:
    scaled = pd.Series(np.round(values * 100, 4) if form == "%Y.%m" else values)
    whole = scaled.where((scaled % 1 == 0) & (scaled.abs() < 1e15))
    digits = whole.astype("Int64").astype("string")
    if form == "%G%V":
        digits, form = digits + "-1", "%G%V-%u"
    return pd.DatetimeIndex(pd.to_datetime(digits, format=form.replace(".", ""), errors="coerce"))


def _clock_seconds(column: pd.Series) -> Floats:
    if column.dtype.kind == "m":
        return np.asarray(column.dt.total_seconds())
    pattern = r"(?i)^(\d+)[:.](\d\d)(?:[:.](\d\d(?:\.\d+)?))?(\.\d+)? ?([ap]m)?$"
    parts = column.str.replace(",", ".").str.extract(pattern)
    hours, minutes, seconds, fraction = (
        parts[i].astype("Float64").to_numpy(float, na_value=np.nan) for i in range(4)
    )
    half = parts[4].str.lower().fillna("").to_numpy()
    hours = np.where(half == "", hours, hours % 12 + 12 * (half == "pm"))
    clock = 3600 * hours + 60 * minutes + np.nan_to_num(seconds)
    return np.where(np.isnan(fraction), clock, 60 * hours + minutes + fraction)  # 05:30.2


def _past_midnight(table: Table, seconds: Floats, series: Integers) -> Floats:
    change = pd.Series(seconds).groupby(series).diff()
    wraps = change < -DAY_SECONDS / 2
    if not wraps.any() or (change[~wraps] < 0).any() or seconds.max() > DAY_SECONDS:
        return seconds
    table.note("the clock passes midnight: later rows are taken to be on the next day")
    return np.asarray(seconds + DAY_SECONDS * wraps.groupby(series).cumsum().to_numpy())


def _year_first(table: Table, name: str, text: pd.Series) -> pd.Series:
    """Rewrite dates such as 1/2/2010 as 2010-1-2, settling day and month from the whole column."""
    found = text[text.str.contains(_YEAR_LAST.replace(r"(\d", r"(?:\d")).fillna(False)].reset_index(
        drop=True
    )
    if found.empty:
        return text
    days = found.str.replace(_YEAR_LAST + ".*", r"\1 \2 \3", regex=True).drop_duplicates()
    first, second, year = np.array([day.split() for day in days], dtype=int).T
    dayfirst = table.options.dayfirst
    if dayfirst is None:
        if (
            year.max() <= 31
            and len(set(year)) > max(len(set(first)), len(set(second)))
            and first.max() > 12
        ):
            raise ValueError(
                f"in {quoted(found.iloc[0])} the year may come first or last; "
                f"give a pattern such as %y-%m-%d with {option('time_format')}"
            )
        dayfirst = bool(first.max() > 12)
        if dayfirst == (second.max() > 12) and (first != second).any():
            doubt = (
                "mix day-first and month-first" if dayfirst else "may be day-first or month-first"
            )
            example = found.iloc[days.index[int(np.argmax(first != second))]]
            raise ValueError(
                f"dates such as {quoted(example)} in column {quoted(name)} {doubt}; "
                "say which with --dayfirst or --no-dayfirst (dayfirst= in Python)"
            )
    table.note(f"dates in column {quoted(name)} have the {'day' if dayfirst else 'month'} first")
    text = text.str.replace(_YEAR_LAST, r"@\3-\2-\1" if dayfirst else r"@\3-\1-\2", regex=True)
    if year.min() < 100:
        table.note("two-digit years are read as 1969 to 2068")
        text = text.str.replace(r"^@(69|[7-9]\d)-", r"19\1-", regex=True)
        text = text.str.replace(r"^@(\d\d)-", r"20\1-", regex=True)
    return text.str.lstrip("@")


def _to_dates(table: Table, text: pd.Series, pattern: str | None) -> pd.DatetimeIndex:
    zoned = text.str.contains(_OFFSET).fillna(False).to_numpy(dtype=bool)
    if zoned.any() and len(bare := np.flatnonzero(~zoned & text.notna() & text.str.contains(":"))):
        raise ValueError(f"{table.where(bare[0])} has no UTC offset, as other rows do; add it")
    if pattern is None and len(
        named := np.flatnonzero(text.str.contains(r":\d\d [A-Z]{2,4}T\b").fillna(False) & ~zoned)
    ):
        raise ValueError(
            f"{table.where(named[0])}: {quoted(text.iloc[named[0]])} names its zone by letters, "
            f"which are not unique; remove them and set {option('timezone')}"
        )
    stamps = _parsed(text, pattern)
    if not zoned.any() or stamps.hasnans:
        return stamps
    stamps = stamps.tz_localize("UTC")
    wall = _parsed(text.str.replace(r" ?(Z|UTC|GMT|[+-]\d\d(:?\d\d)?)$", "", regex=True), None)
    offsets = wall - stamps.tz_localize(None)
    if offsets.hasnans or table.options.timezone:
        return stamps
    if offsets.nunique() > 1:
        if (wall - wall.normalize()).nunique() == 1:
            table.note("the UTC offset changes but the time of day does not: local time is used")
            return wall
        zone = next(
            (z for z in _ZONES if (stamps.tz_convert(z).tz_localize(None) == wall).all()), ""
        )
        used = f"as in {zone}, whose clock is used" if zone else "and the last one is used"
        table.note(f"the UTC offset changes {used}; see {option('timezone')}")
        if zone:
            return stamps.tz_convert(zoneinfo.ZoneInfo(zone))
    return stamps.tz_convert(timezone(offsets[int(stamps.argmax())]))


def _parsed(text: pd.Series, pattern: str | None) -> pd.DatetimeIndex:
    """Dates without a zone: in UTC where the text has an offset, else as written."""
    unit: Literal["ns", "us"] = "ns" if text.str.contains(r":\d\d[.,]\d{7}").any() else "us"

    def attempt(cells: pd.Series, form: str | None) -> pd.Series:
        dates = pd.to_datetime(cells, format=form, errors="coerce", utc=True)
        return dates.dt.tz_localize(None).dt.as_unit(unit)

    # pandas would read the words "now" and "today" as the moment of reading.
    text = text.where(text.str.contains(r"\d", na=False)).reset_index(drop=True)
    if pattern:
        return pd.DatetimeIndex(attempt(text, pattern))
    stamps = attempt(text, "ISO8601")
    for fast in (True, False):
        # The lenient parser would make a date of almost anything, so it sees only date-like text.
        rest = text[stamps.isna() & text.notna()]
        rest = rest[[bool(spelling.DATE.match(cell)) for cell in rest.tolist()]]
        rest = rest[~rest.str.contains(r"^\d{4}-(?:1[3-9]|[2-9]\d)-")]
        if rest.empty:
            break
        # pandas recognises a twelve-hour clock only in the morning.
        example = re.sub(r"(?i)\d\d?(:[\d:.]+ ?)[ap]m", r"10\1AM", rest.iloc[0])
        with warnings.catch_warnings(action="ignore"):
            form = guess_datetime_format(example) if fast else None
            swapped = form is None or re.match(r"%Y.?%d", form)
            stamps[rest.index] = attempt(rest, "mixed" if swapped else form)
    return pd.DatetimeIndex(stamps)


def _in_zone(
    table: Table, stamps: pd.DatetimeIndex, series: Integers, name: str
) -> pd.DatetimeIndex:
    try:
        zone = zoneinfo.ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise ValueError(
            f"{option('timezone')}: {quoted(name)} is no zone like Europe/Berlin"
        ) from None
    if stamps.tz is not None:
        return stamps.tz_convert(zone)
    # In the hour that autumn repeats, summer time lasts until the clock is seen to go back.
    order = slice(None, None, 1 if stamps[0] <= stamps[-1] else -1)
    wall = pd.Series(stamps[order])
    latest = wall.groupby(series[order]).cummax().groupby(series[order]).shift()
    summer = ~(wall <= latest).to_numpy()[order]
    local = stamps.tz_localize(zone, ambiguous=summer, nonexistent="NaT")
    if len(bad := np.flatnonzero(local.isna())):
        raise ValueError(
            f"{table.where(bad[0])}: clocks in {name} skip {stamps[bad[0]]}; "
            f"check {option('timezone')}"
        )
    return local
