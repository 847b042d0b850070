"""What numbers, dates, missing values and well-known column names look like."""

import re
import unicodedata
from functools import lru_cache

MISSING = frozenset(
    {"na", "n/a", "n.a.", "nan", "-nan", "<na>", "nat", "null", "none", "nil", "missing", "\\n"}
    | {"unavailable", "unknown", "undefined", "no data", "nodata", "#na", "#nv", "#n/d"}
    | {"?", "-", "--", "---", ".", "..", "...", ":", "\u2013", "\u2014", "\u2026"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
FLAGGED_MISSING = r"^: ?[a-z]{1,3}$"  # as statistical offices say why a value is missing

# A number with a mark before or after it, as in "-$5", "<0.1", "20.4 °C", "7 m3/h" or "6.1 p".
MARKED = (
    "^(?P<sign>[-+\u2212(]?)(?P<before>[A-Z]{0,2}[$€£¥₹]|[<>~≈≤≥]=?|USD|EUR|GBP|CHF|JPY|CNY)? ?"
    r"(?P<digits>.*?\d[).-]?) ?(?P<after>(?:[ms][23]|[^\d\s.,:+-][. ]?){1,12})?$"
)
# Marks that may stand on some cells of a column and not on others, unlike a unit: flags such as
# "provisional" or "below the detection limit", and signs. "ns" and "us" are units.
FLAG = re.compile(r"[(\[]?([bcdefnpruz]{1,3}|[sEPRSUV]|[*†‡]+)[)\]]?|[<>~≈≤≥]=?|[%$€£¥₹°]\)?|")
# From a lower-case cell without its mark to a bare number. Accountants write -5 as (5) or 5-.
REWRITES = (
    ("\u2212", "-"),
    ("\u2019", "'"),
    (r"^\(([\d.,]+)\)?$", r"-\1"),
    (r"^([\d.,]+)-$", r"-\1"),
    ("^true$", "1"),
    ("^false$", "0"),
)


def _number(group: str, mark: str) -> str:
    whole = rf"([1-9]\d{{0,2}}([{group}' ]\d{{3}})+|\d+)"
    return rf"[+-]?({whole}([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?|[+-]?inf(inity)?"


# Lower-case numbers, by decimal mark.
NUMBER = {".": _number(",", "."), ",": _number(".", ",")}

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
CLOCK = re.compile(r"\d{1,3}:\d\d(:\d\d)?([.,]\d+)?( ?[ap]m)?", re.IGNORECASE)
DATE = re.compile(
    r"([a-z]{3,9},? )?("
    r"\d{4}([-/.])\d\d?\3\d\d?|\d\d?([-/.])\d\d?\4(\d{4}|\d\d)|\d{4}[-/]\d\d?$|\d\d?/\d{4}$"
    rf"|\d{{4}}[- ]?(q[1-4]|m\d\d?|w\d\d?(-?\d)?)$|q[1-4][- ]?\d{{4}}$"
    rf"|\d{{8}}[t ]\d\d|\d\d?\.?[-/ ]?{_MONTH}[-/ ,]*\d{{2,4}}"
    rf"|{_MONTH}[-/ ]+\d+|\d{{4}}[-/ ]{_MONTH})(?![.-]?\d{{1,3}}$)",
    re.IGNORECASE,
)

# A year, month or day as a column's name: 1960, Y1960, "1960 [YR1960]", "2021 (p)" or 202001.
PERIOD = re.compile(
    r"(?:[FXY]|FY|YR)?((?:1[89]|20)\d\d)(?:(0[1-9]|1[0-2])([0-3]\d)?)?(?:\.0| ?[(\[*].*)?"
)

TIME_NAMES = frozenset(
    {"time", "date", "datetime", "date_time", "timestamp", "time_stamp", "ds", "timestep"}
    | {"time_step", "time_idx", "time_index", "timepoint", "unix_time", "time_s", "time_ms"}
    | {"timestamp_ms", "datum", "zeit", "fecha", "decimal_date", "decimal_year"}
)
# These could be measurements too, so they count only where they rise within every series.
COUNTER_NAMES = frozenset(
    {"t", "ts", "step", "index", "idx", "sample", "frame", "cycle", "epoch", "tick", "row", "no"}
    | {"seconds", "sec", "ms", "elapsed", "year", "month", "week", "day", "hour", "minute"}
    | {"record", "recno", "scan", "seq", "unnamed", "unnamed_0"}
)
PERIOD_NAMES = frozenset({"day", "week", "month", "quarter", "year", "period"})
CALENDAR_WORDS = PERIOD_NAMES | (
    {"minute", "hour", "hr", "weekday", "dow", "doy", "mnth", "yr", "qtr", "season", "weekend"}
    | {"dayofweek", "dayofyear", "dayofmonth", "weekofyear", "hourofday", "isholiday"}
    | {"holiday", "holidays", "workingday", "workday", "businessday"}
)
CALENDAR_NAME_WORDS = CALENDAR_WORDS | (
    {"is", "of", "the", "in", "flag", "no", "num", "number", "index", "sin", "cos", "iso"}
    | {"public", "bank", "school", "state", "national", "working", "work", "business", "fiscal"}
)
# The last word of a name that says where a series comes from.
IDENTITY_WORDS = frozenset(
    {"no", "nr", "num", "number", "serial", "sn", "imei", "zip", "postcode", "version", "code"}
    | {"firmware", "logger", "meter", "node", "site", "unit"}
    | {"lat", "latitude", "lon", "lng", "long", "longitude", "elevation", "altitude"}
)
DATE_PARTS = ("year", "month", "day", "hour", "minute", "second")
# Besides "id" and names that end in it.
ID_NAMES = frozenset(
    {"series", "sensor", "device", "machine", "station", "subject", "instance", "case", "item"}
    | {"store", "symbol", "ticker", "trial", "recording", "patient", "user", "unit_number"}
)
ANOMALY_NAMES: tuple[str, ...] = ("is_anomaly", "anomaly", "is_outlier", "outlier", "anomaly_label")
ANOMALY_NAMES += ("changepoint", "change_point", "is_changepoint", "attack", "is_attack")
DOUBTFUL_LABEL_NAMES = ("target", "activity")
# In order of preference.
LABEL_NAMES = (
    *("label", "labels", "class", "class_label", "class_val", "class_id", "label_id"),
    *ANOMALY_NAMES,
    *("ground_truth", *DOUBTFUL_LABEL_NAMES, "activity_id", "gesture", "category"),
)


@lru_cache(2**15)
def plain_name(name: str) -> str:
    """A column name without case, punctuation or units: "Series ID" gives "series_id"."""
    bare = "no" if name == "#" else re.sub(r"\(.*?\)|\[.*?\]", "", name)
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", bare))
    return "_".join(words).casefold()


def plain_text(text: str) -> str:
    """What is left of a label or an id whatever its case, width or final full stop."""
    return unicodedata.normalize("NFKC", text).rstrip(".").casefold()


def is_id_name(name: str) -> bool:
    return plain_name(name).split("_")[-1] == "id"


def names_a_role(name: str) -> bool:
    return plain_name(name) in TIME_NAMES or plain_name(name) in LABEL_NAMES or is_id_name(name)
