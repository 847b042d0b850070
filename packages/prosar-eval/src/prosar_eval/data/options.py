"""What a user can say about a file where the file itself leaves doubt."""

import codecs
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import fields
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, NonNegativeInt, ValidationError
from pydantic.dataclasses import dataclass

from prosar_eval.data.dataset import MissingColumnError
from prosar_eval.data.messages import listed, option

NONE = "none"
_TIME_UNITS = ("s", "ms", "us", "ns", "excel", "number")
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


def _items(given: Any) -> tuple[str, ...]:
    """A list as typed on a command line, one number, or any sequence."""
    items = given.split(",") if isinstance(given, str) else given
    items = items if isinstance(items, Iterable) else [items]
    return tuple(str(item).strip() for item in items)


def _delimiter(given: str) -> str:
    delimiter = _DELIMITER_NAMES.get(given, given)
    if len(delimiter) != 1 or not delimiter.isascii():
        raise ValueError("it should be one ASCII character, 'tab' or 'space'")
    return delimiter


def _time_format(given: str) -> str:
    if given not in _TIME_UNITS and "%" not in given:
        raise ValueError(f"it should be a pattern like %d.%m.%Y, or {listed(_TIME_UNITS)}")
    return given


def _encoding(given: str) -> str:
    try:
        "".encode(given)
    except LookupError:
        raise ValueError("it names no encoding") from None
    return given


# A DataFrame's column or a sheet may be named by a number.
Name = Annotated[str, BeforeValidator(str)]
Names = Annotated[Sequence[str], BeforeValidator(_items)]


@dataclass(frozen=True, kw_only=True, config=ConfigDict(extra="forbid"))
class ReadOptions:
    """The keyword arguments of `read` and `load`. None means "find it in the data".

    Attributes
    ----------
    time, id, label : str
        The column of time stamps, series ids or labels, or "none". `time` and `id` take several
        names separated by commas.
    columns : sequence of str
        The channels to keep, in order.
    layout : {"steps", "series", "channels-first"}
        Whether a row is a time step or a whole series, or arrays have time as their last axis.
    dayfirst : bool
        Whether 01/02/2024 is in February.
    time_format : str
        A `strftime` pattern; "s", "ms", "us" or "ns" since 1970; "excel"; or "number".
    timezone : str
        The zone of the time stamps, such as "Europe/Berlin".
    frequency : str
        The step of the grid, such as "15min" or "0.5". Rows within one step are averaged.
    duplicates : {"mean", "first", "last"}
        What to keep of rows that share a time stamp and differ.
    missing : sequence of str
        Further cell contents that mean "no value", such as "-999".
    delimiter : str
        One character, "tab" or "space".
    decimal : {".", ","}
    encoding : str
        UTF-8 unless given.
    header : bool
        Whether the first row of the table names the columns.
    skip_rows : int
        Lines above the table.
    array : str
        The array of a `.npz` file that holds the values.
    sheet : str
        The sheet of a workbook.
    """

    time: Name | None = None
    id: Name | None = None
    label: Name | None = None
    columns: Names | None = None
    layout: Literal["steps", "series", "channels-first"] | None = None
    dayfirst: bool | None = None
    time_format: Annotated[str, AfterValidator(_time_format)] | None = None
    timezone: str | None = None
    frequency: Name | None = None
    duplicates: Literal["mean", "first", "last"] | None = None
    missing: Names = ()
    delimiter: Annotated[str, AfterValidator(_delimiter)] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: Annotated[str, AfterValidator(_encoding)] = "utf-8"
    header: bool | None = None
    skip_rows: NonNegativeInt | None = None
    array: str | None = None
    sheet: Name | None = None

    @property
    def missing_numbers(self) -> list[float]:
        """Those of `missing` that are numbers, so that -999 also matches -999.0."""
        numbers = []
        for token in self.missing:
            with suppress(ValueError):
                numbers.append(float(token))
        return numbers

    def refuse_columns(self) -> None:
        """For formats without columns, where naming one must not pass unnoticed."""
        names = [
            name for name in (self.time, self.id, *(self.columns or ())) if name and name != NONE
        ]
        if names:
            raise MissingColumnError(f"no column {listed(names)}; this format names none", names)

    @property
    def codec(self) -> str:
        """The encoding, in the form that also accepts a byte-order mark."""
        return "utf-8-sig" if codecs.lookup(self.encoding).name == "utf-8" else self.encoding


def parse_options(given: dict[str, Any]) -> ReadOptions:
    """Options from keyword arguments, which may be None or spelled as on a command line."""
    try:
        return ReadOptions(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
    name, known = str(problem["loc"][0]), [field.name for field in fields(ReadOptions)]
    if name not in known:
        raise ValueError(f"unknown option {name!r}; read takes {', '.join(known)}")
    reason = problem["msg"].removeprefix("Value error, ").replace("Input", "it")
    raise ValueError(f"{option(name)} cannot be {given[name]!r}: {reason}")
