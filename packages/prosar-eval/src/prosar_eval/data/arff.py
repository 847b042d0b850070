"""ARFF: relational files of the UEA archive, and flat ones."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import pandas as pd

from prosar_eval.data.cases import Line, case_labels, content_lines, parse_cases
from prosar_eval.data.dataset import Dataset
from prosar_eval.data.messages import option, quoted
from prosar_eval.data.options import NONE, ReadOptions
from prosar_eval.data.tables import spelling
from prosar_eval.data.tables.assemble import table_dataset
from prosar_eval.data.tables.cells import TEXT, Table, column_names

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(
    rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{|\w+)\s*({_QUOTED}|[^%]*)", re.IGNORECASE
)
_COMMENT = re.compile(rf"({_QUOTED})|%.*")
_SEPARATOR = re.compile(rf"({_QUOTED})|\s*,\s*| *\t\s*")
_WEIGHT = re.compile(r"[,\s]+\{\s*[\d.eE+-]+\s*\}$")
# The letters of Java's SimpleDateFormat, in which ARFF declares dates, as strptime's codes.
_DATE_CODES = {"yy": "%y", "y": "%Y", "MMMM": "%B", "MMM": "%b", "M": "%m", "d": "%d", "D": "%j"}
_DATE_CODES |= {"H": "%H", "h": "%I", "m": "%M", "s": "%S", "S": "%f", "a": "%p"}
_DATE_CODES |= {"EEEE": "%A", "E": "%a", "Z": "%z", "X": "%z"}
_NUMERIC = ("numeric", "real", "integer")
_QUOTES = "'\" \t"


@dataclass(frozen=True)
class _Attribute:
    name: str
    kind: str
    date_format: str


def read_arff(path: Path, options: ReadOptions) -> Dataset:
    notes: list[str] = []
    labels: list[str] = []
    with content_lines(path, options) as lines:
        attributes = _attributes(lines)
        lines = ((number, _comma_separated(text)) for number, text in lines)
        kinds = [attribute.kind for attribute in attributes]
        labelled = len(kinds) > 1 and kinds[-1] in ("{", "string")
        if "relational" in kinds:
            options.refuse_columns()
            position = kinds.index("relational")
            cases = _relational(lines, position, len(kinds), labels)
            if len(kinds) > 1 + (position < len(kinds) - 1):
                notes.append("of the other attributes only the last is used, as the label")
        elif _is_series_a_row(attributes, labelled, options):
            cases = _flat(lines, len(kinds), labels if labelled else None)
            notes.append(f"each row is a series; {option('layout', 'steps')} makes it a time step")
        else:
            return table_dataset(_table(lines, attributes, labelled, options))
        values = parse_cases(cases, notes)
    return Dataset(values, labels=case_labels(labels) if labels else None, notes=tuple(notes))


def _attributes(lines: Iterator[Line]) -> list[_Attribute]:
    """The outermost attributes; those inside a relational one only number its steps."""
    attributes: list[_Attribute] = []
    nested = False
    for number, text in lines:
        tag = text.split()[0].lower()
        if tag == "@data" and attributes:
            return attributes
        if tag == "@end":
            nested = False
        elif match := _ATTRIBUTE.match(text):
            if not nested:
                name, kind, rest = match[1].strip(_QUOTES), match[2].lower(), match[3].strip()
                declared = rest[1:-1] if re.fullmatch(_QUOTED, rest) else rest
                attributes.append(_Attribute(name, kind, declared if kind == "date" else ""))
                nested = kind == "relational"
        elif tag != "@relation":
            raise ValueError(
                f"line {number}: {quoted(text)} is no @attribute, and no @data came before it; "
                f"is this an ARFF file, or does it need {option('encoding')}?"
            )
    raise ValueError("there is no @data line")


def _comma_separated(text: str) -> str:
    """A line of data without its comment and instance weight, and with commas for tabs."""
    if "%" in text:
        text = _COMMENT.sub(r"\1", text).rstrip()
    if text.endswith("}"):
        text = _WEIGHT.sub("", text)
    return _SEPARATOR.sub(lambda match: match[1] or ",", text) if "\t" in text else text


def _is_series_a_row(attributes: list[_Attribute], labelled: bool, options: ReadOptions) -> bool:
    """The archives' flat form: nothing but numbered values, and perhaps a class."""
    steps = attributes[:-1] if labelled else attributes
    if options.layout == "steps" or options.time or options.id or options.columns:
        return False
    if options.label not in (None, NONE) or any(step.kind not in _NUMERIC for step in steps):
        return False
    if any(spelling.names_a_role(step.name) for step in steps):
        return False
    return options.layout == "series" or all(step.name[-1:].isdigit() for step in steps)


def _relational(
    lines: Iterator[Line], position: int, width: int, labels: list[str]
) -> Iterator[Line]:
    for number, text in lines:
        *before, rest = text.split(",", position)
        rest = rest.lstrip()
        case, closed, after = rest[1:].partition(rest[:1] or "'")
        others = _cells(number, after.lstrip()[1:]) if after.strip() else []
        if rest[:1] not in "'\"" or not closed or len(before) + len(others) != width - 1:
            raise ValueError(f"line {number} is not a quoted series and {width - 1} more value(s)")
        labels += others[-1:]
        yield number, case.removesuffix("\\n").replace("\\n", ":")


def _flat(lines: Iterator[Line], width: int, labels: list[str] | None) -> Iterator[Line]:
    for number, text in lines:
        if any(sign in text for sign in "'\"{") or text.count(",") != width - 1:
            *values, last = _row(number, text, width)
            case = ",".join(values)
        else:
            case, _, last = text.rpartition(",")
        if labels is not None:
            labels.append(last)
        yield number, text if labels is None else case


def _table(
    lines: Iterator[Line], attributes: list[_Attribute], labelled: bool, options: ReadOptions
) -> Table:
    names = column_names([attribute.name for attribute in attributes], named=True)
    rows = {number: _row(number, text, len(names)) for number, text in lines}
    if not rows:
        raise ValueError("there are no rows after @data")
    for position, attribute in enumerate(attributes):
        if attribute.date_format and not options.time_format:
            _rewrite_dates(rows, position, attribute.date_format)
    frame = pd.DataFrame(list(rows.values()), index=list(rows), columns=names, dtype=TEXT)
    if labelled and options.label is None and names[-1] not in (options.id, options.time):
        options = replace(options, label=names[-1])
    return Table(
        frame.mask(frame.isin(["?", ""])), replace(options, decimal="."), [], delimiter=","
    )


def _rewrite_dates(rows: dict[int, list[str]], position: int, declared: str) -> None:
    """Put one column's dates, which have the `declared` form, in ISO 8601."""

    def code(match: re.Match[str]) -> str:
        literal, letter = match.groups()
        return _DATE_CODES.get(match[0], _DATE_CODES.get(letter, match[0])) if letter else literal

    pattern = re.sub(r"'([^']*)'|([A-Za-z])\2*", code, declared.replace("\\'", "'"))
    for number, cells in rows.items():
        if cells[position] != "?":
            try:
                cells[position] = datetime.strptime(cells[position], pattern).isoformat()
            except ValueError:
                raise ValueError(
                    f"line {number}: {quoted(cells[position])} is no date of the declared form "
                    f"{quoted(declared)}; correct it, or set {option('time_format')}"
                ) from None


def _row(number: int, text: str, width: int) -> list[str]:
    if text.startswith("{"):
        raise ValueError(f"line {number} is in sparse ARFF, which is not read; save it as dense")
    cells = _cells(number, text)
    if len(cells) != width:
        raise ValueError(f"line {number} has {len(cells)} values for {width} attributes")
    return cells


def _cells(number: int, text: str) -> list[str]:
    quote = '"' if '"' in text and not 0 <= text.find("'") < text.find('"') else "'"
    try:
        cells = next(csv.reader([text], quotechar=quote, escapechar="\\", skipinitialspace=True))
    except csv.Error as error:
        raise ValueError(f"line {number}: {error}") from None
    return [cell.strip(_QUOTES) for cell in cells]
