"""A table whose text cells become numbers on demand."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.api import types

from prosar_eval.data.blocks import Floats
from prosar_eval.data.dataset import find_columns
from prosar_eval.data.messages import listed, option, quoted
from prosar_eval.data.options import ReadOptions
from prosar_eval.data.tables import spelling

TEXT = pd.StringDtype("pyarrow")
_SAMPLED_CELLS = 20_000


def tidy_text(text: pa.Array) -> pa.Array:
    """Cells without the spaces and quotes around them; null where nothing is left."""
    text = pc.utf8_trim(text, ' \t"\u00a0')
    empty = pc.equal(pc.binary_length(text), 0)
    return pc.if_else(empty, None, text) if pc.any(empty).as_py() else text


def column_names(names: Sequence[str], *, named: bool) -> list[str]:
    if not named:
        return [f"column_{position}" for position in range(1, len(names) + 1)]
    names = [name or f"unnamed_{position}" for position, name in enumerate(names)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"more than one column is named {listed(repeated)}; rename them")
    return list(names)


@dataclass(frozen=True)
class _Parsed:
    values: Floats
    not_numbers: NDArray[np.bool_]
    unit: str = ""


@dataclass
class Table:
    """Cells, typed or text, and the notes taken while reading them.

    The frame's index holds line numbers where there is a `delimiter`, else row positions.
    `levels` names the columns that were a DataFrame's index, outermost first.
    """

    frame: pd.DataFrame
    options: ReadOptions
    notes: list[str]
    named: bool = True
    delimiter: str | None = None
    levels: tuple[str, ...] = ()
    _parsed: dict[str, _Parsed | None] = field(default_factory=dict)

    @cached_property
    def _columns(self) -> dict[str, pd.Series]:
        """Looked up once, since a table may have many thousands."""
        return {str(name): column for name, column in self.frame.items()}

    def __getitem__(self, name: str) -> pd.Series:
        return self._columns[name]

    @cached_property
    def names(self) -> list[str]:
        return list(self.frame.columns)

    def find(self, wanted: Sequence[str]) -> list[str]:
        """The table's own spelling of each name."""
        return [self.names[position] for position in find_columns(wanted, self.names)]

    def where(self, row: int | np.integer) -> str:
        return f"{'line' if self.delimiter else 'row'} {self.frame.index[int(row)]}"

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def is_text(self, name: str) -> bool:
        return bool(self[name].dtype == TEXT)

    def sample(self, name: str, size: int = 100) -> list[str]:
        """Cells from all along a text column, leaving out the missing ones."""
        cells = self[name].dropna()
        spread = cells.iloc[:: max(len(cells) // size, 1)].tolist()
        return [cell for cell in spread if cell.lower() not in spelling.MISSING]

    def is_numeric(self, name: str) -> bool:
        """Whether most cells that hold anything hold numbers."""
        return self._parse(name) is not None

    def is_sound(self, name: str) -> bool:
        """Whether `numbers` would accept a column."""
        with suppress(ValueError):
            return self.numbers(name) is not None
        return False

    def is_discrete(self, name: str) -> bool:
        """Whether a column is text or whole numbers, as ids and labels are."""
        parsed = self._parse(name)
        return parsed is None or bool((parsed.values[np.isfinite(parsed.values)] % 1 == 0).all())

    def numbers(self, name: str) -> Floats:
        """A column as floats, (rows,). A cell that is no finite number is refused by its place."""
        parsed = self._parse(name)
        if parsed is None:
            raise ValueError(f"column {quoted(name)} does not hold numbers")
        if len(bad := np.flatnonzero(parsed.not_numbers | np.isinf(parsed.values))):
            like = f" in {quoted(parsed.unit)}, as most are" if parsed.unit else ""
            problem = f"not a number{like}" if parsed.not_numbers[bad[0]] else "infinite"
            cell = quoted(self[name].iloc[bad[0]])
            if bad[0] == 0 and self.delimiter and not self.named and parsed.not_numbers[0]:
                problem += f" (for a row of names, set {option('header')})"
            raise ValueError(
                f"{self.where(bad[0])}, column {quoted(name)}: {cell} is {problem}; "
                f"correct it, or list it in {option('missing')} to read it as no value"
            )
        return parsed.values

    def _parse(self, name: str) -> _Parsed | None:
        if name not in self._parsed:
            self._parsed[name] = parsed = self._convert(name)
            if parsed is not None and self.options.missing:
                parsed.values[np.isin(parsed.values, self.options.missing_numbers)] = np.nan
        return self._parsed[name]

    def _convert(self, name: str) -> _Parsed | None:
        column = self[name]
        clean = np.zeros(len(column), dtype=bool)
        if not self.is_text(name):
            if not types.is_numeric_dtype(column) or types.is_complex_dtype(column):
                return None
            return _Parsed(column.to_numpy(dtype=float, na_value=np.nan, copy=True), clean)
        text = pa.array(column)
        if self._decimal == ".":
            with suppress(pa.ArrowInvalid):
                text[:100].cast(pa.float64())  # failing on every cell of a long column is slow
                return _Parsed(np.array(text.cast(pa.float64())), clean)
        return self._convert_untidy(name, text)

    def _convert_untidy(self, name: str, text: pa.Array) -> _Parsed | None:
        tokens = spelling.MISSING | {token.lower() for token in self.options.missing}
        absent = pc.is_in(pc.utf8_lower(text), pa.array(sorted(tokens), text.type))
        absent = pc.or_(absent, pc.match_substring_regex(text, spelling.FLAGGED_MISSING))
        text = pc.if_else(absent, None, text)
        present = text.drop_null()
        sample, _ = _unmarked(present[:: max(len(present) // 1000, 1)])
        if len(sample) and not (_matches(sample, ".") | _matches(sample, ",")).any():
            return None
        cells, marks = _unmarked(text)
        agree, unit = _marks_agree(cells, marks)
        if unit and len(pc.unique(present)) == 1 < len(present):  # a setting, such as "15 min"
            return None
        mark = self._decimal or self._own_decimal(name, cells)
        valid = _matches(cells, mark)
        either = valid | _matches(cells, "," if mark == "." else ".")
        if 2 * (either & agree).sum() < len(present):
            return None
        digits = pc.replace_substring_regex(cells, "[,' ]" if mark == "." else "[.' ]", "")
        digits = pc.if_else(valid, pc.replace_substring(digits, ",", "."), None)
        if mark == ",":
            self.note("numbers have a decimal comma")
        if pc.any(absent).as_py():
            found = pc.unique(pa.array(self[name]).filter(absent)).to_pylist()
            self.note(f"read {listed(found)} as missing")
        if found := [mark for mark in pc.unique(marks.filter(valid)).to_pylist() if mark]:
            self.note(f"ignored {listed(sorted(found))} beside numbers")
        bad = ~(valid & agree) & np.asarray(text.is_valid())
        return _Parsed(np.array(digits.cast(pa.float64())), bad, unit)

    @cached_property
    def _decimal(self) -> str | None:
        """The decimal mark, if a sample of the whole table speaks for one alone."""
        if self.options.decimal:
            return self.options.decimal
        rows, columns = self.frame.shape
        part = self.frame.iloc[:: max(rows * min(columns, 100) // _SAMPLED_CELLS, 1), :100]
        texts = [
            cell
            for name in part
            if self.is_text(str(name))
            for cell in part[name].dropna().tolist()
        ]
        cells, _ = _unmarked(pa.array(texts, pa.large_string()))
        dot, comma = _matches(cells, "."), _matches(cells, ",")
        if (dot & ~comma).any() != (comma & ~dot).any():
            return "." if (dot & ~comma).any() else ","
        return None

    def _own_decimal(self, name: str, cells: pa.Array) -> str:
        dot, comma = _matches(cells, "."), _matches(cells, ",")
        if (dot != comma).any():
            return "." if dot.sum() >= comma.sum() else ","
        # Where commas separate the cells, or the table came from code, 1.234 is a fraction.
        doubt = pc.match_substring_regex(cells, "," if self.delimiter != ";" else "[.,]")
        if len(rows := np.flatnonzero(dot & np.asarray(doubt.fill_null(False)))):
            raise ValueError(
                f"{self.where(rows[0])}, column {quoted(name)}: {quoted(cells[rows[0]].as_py())} "
                f"may be a fraction or thousands; give the decimal mark with {option('decimal')}"
            )
        return "."


def _unmarked(text: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Cells as bare numbers in lower case, and the unit, flag or sign that stood beside each."""
    text = pc.utf8_normalize(text, "NFKC")
    marks = pa.repeat("", len(text))
    if pc.any(pc.match_substring_regex(text, r"[^\d.,+-]")).as_py():
        marks = pc.replace_substring_regex(text, spelling.MARKED + "|^.*$", r"\2\4")
        text = pc.replace_substring_regex(text, spelling.MARKED, r"\1\3")
    text = pc.utf8_lower(text)
    for spelled, plain in spelling.REWRITES:
        text = pc.replace_substring_regex(text, spelled, plain)
    return text, marks


def _marks_agree(cells: pa.Array, marks: pa.Array) -> tuple[NDArray[np.bool_], str]:
    """Which cells are on the column's scale, and its unit if it has one.

    A unit must stand on every number but 0, so that "980 ms" is never mixed with "1.2 s".
    """
    counts = pd.Series(marks, dtype=TEXT).value_counts()
    flags = [mark for mark in counts.index if spelling.FLAG.fullmatch(str(mark))]
    unit = "" if counts.empty or counts.index[0] in flags else str(counts.index[0])
    agree = pc.is_in(marks, pa.array([unit] if unit else flags, marks.type))
    return np.asarray(pc.or_(agree, pc.equal(cells, "0")).fill_null(False)), unit


def _matches(cells: pa.Array, mark: str) -> NDArray[np.bool_]:
    pattern = f"^({spelling.NUMBER[mark]})$"
    return np.asarray(pc.match_substring_regex(cells, pattern).fill_null(False))
