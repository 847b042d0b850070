"""What a user can say about a file where the file itself leaves doubt."""

import codecs
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import Any

from prosar_eval.data.dataset import MissingColumnError
from prosar_eval.data.messages import listed, option

NONE = "none"
_CHOICES = {
    "layout": ("steps", "series", "channels-first"),
    "duplicates": ("mean", "first", "last"),
    "decimal": (".", ","),
    "dayfirst": (True, False),
    "header": (True, False),
}
_TIME_UNITS = ("s", "ms", "us", "ns", "excel", "number")
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True, kw_only=True)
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

    time: str | None = None
    id: str | None = None
    label: str | None = None
    columns: Sequence[str] | None = None
    layout: str | None = None
    dayfirst: bool | None = None
    time_format: str | None = None
    timezone: str | None = None
    frequency: str | None = None
    duplicates: str | None = None
    missing: Sequence[str] = ()
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    header: bool | None = None
    skip_rows: int | None = None
    array: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise ValueError(f"{option(name)} is one of {listed(choices)}, not {value!r}")
        if self.delimiter is not None and not (
            len(self.delimiter) == 1 and self.delimiter.isascii()
        ):
            raise ValueError(f"{option('delimiter')} is one ASCII character, 'tab' or 'space'")
        if self.time_format not in (None, *_TIME_UNITS) and "%" not in str(self.time_format):
            raise ValueError(
                f"{option('time_format')} is a pattern like %d.%m.%Y, or {listed(_TIME_UNITS)}"
            )
        if self.skip_rows is not None and self.skip_rows < 0:
            raise ValueError(f"{option('skip_rows')} cannot be negative")
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ValueError(f"{option('encoding')} names no encoding: {self.encoding!r}") from None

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
    known = [field.name for field in fields(ReadOptions)]
    if unknown := [name for name in given if name not in known]:
        raise ValueError(f"unknown option {listed(unknown)}; read takes {', '.join(known)}")
    chosen = {name: value for name, value in given.items() if value is not None}
    for name in chosen.keys() & {"columns", "missing"}:
        items = chosen[name].split(",") if isinstance(chosen[name], str) else chosen[name]
        items = [items] if isinstance(items, int | float) else items
        chosen[name] = tuple(str(item).strip() for item in items) or getattr(ReadOptions, name)
    for name in chosen.keys() & {"time", "id", "label", "frequency", "sheet"}:
        chosen[name] = str(chosen[name])
    if chosen.get("delimiter") in _DELIMITER_NAMES:
        chosen["delimiter"] = _DELIMITER_NAMES[chosen["delimiter"]]
    return ReadOptions(**chosen)
