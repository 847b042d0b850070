"""CSV, TSV and their kin, as a table of text."""

import io
import itertools
import re
from typing import TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from prosar_eval.data.messages import counted, option, quoted
from prosar_eval.data.options import ReadOptions
from prosar_eval.data.tables.cells import TEXT, Table, column_names, tidy_text
from prosar_eval.data.tables.preamble import Preamble, find_preamble, split_line

_HEAD_LINES = 200
_SUMMARY = re.compile(r"(grand )?(totals?|sum|average|mean|summe|gesamt):?", re.IGNORECASE)


def read_delimited(file: TextIO, options: ReadOptions, notes: list[str]) -> Table:
    count = (options.skip_rows or 0) + _HEAD_LINES
    head = [line.rstrip("\n") for line in itertools.islice(file, count)]
    if nul := [number for number, line in enumerate(head, start=1) if "\0" in line]:
        raise ValueError(
            f"line {nul[0]} holds NUL bytes; remove them, or if the file is UTF-16 "
            f"set {option('encoding', 'utf-16')}"
        )
    preamble = find_preamble(head, options, notes)
    data = "\n".join([*head[preamble.lines :], file.read()]).encode()
    if preamble.delimiter == " ":
        data = re.sub(rb"(?m)^ +| +$|(?<= ) +", b"", data)
    if preamble.width == 1:  # how writers tell a missing value from an empty line
        data = re.sub(rb'(?m)^""$', b"nan", data)
    frame = _cells(data, preamble, notes) if data.strip() else pd.DataFrame()
    filled = frame.notna().any(axis=1).to_numpy()
    if not filled.any():
        raise ValueError("there is a header but no rows of data")
    if empty := int((~filled[: np.flatnonzero(filled)[-1]]).sum()):
        notes.append(f"skipped {counted(empty, 'empty row')}")
    frame = frame if filled.all() else frame[filled]
    if _SUMMARY.fullmatch(word := frame.iloc[-1].dropna().iloc[0]) and (
        frame.iloc[:-1].ne(word).fillna(True).all(axis=None)
    ):
        notes.append(f"skipped line {frame.index[-1]}, a row that starts with {quoted(word)}")
        frame = frame.iloc[:-1]
    names = preamble.names or [""] * preamble.width
    used = [i for i, name in enumerate(names) if name or frame[i].notna().any()]
    if preamble.names is None:  # only what a trailing delimiter left: positions must not shift
        used = list(range(used[-1] + 1))
    frame = frame[used]
    frame.columns = pd.Index(column_names([names[i] for i in used], named=bool(preamble.names)))
    return Table(frame, options, notes, named=bool(preamble.names), delimiter=preamble.delimiter)


def _cells(data: bytes, preamble: Preamble, notes: list[str]) -> pd.DataFrame:
    """Every cell as text, indexed by line number."""
    uneven: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        uneven[row.number] = row.text
        return "skip"

    keys = [str(column) for column in range(preamble.width)]
    table = pyarrow.csv.read_csv(
        io.BytesIO(data),
        pyarrow.csv.ReadOptions(column_names=keys, use_threads=False, block_size=2**26),
        pyarrow.csv.ParseOptions(
            delimiter=preamble.delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.large_string())),
    )
    numbers = np.arange(1, len(table) + len(uneven) + 1)
    lines = np.delete(numbers, [number - 1 for number in uneven]) + preamble.lines
    if b'"' in data:
        _check_quotes(table, lines, preamble)
    mended = _mend({n + preamble.lines: text for n, text in uneven.items()}, preamble, notes)
    if mended:
        columns = [
            pa.array(cells, pa.large_string()) for cells in zip(*mended.values(), strict=True)
        ]
        lines = np.concatenate([lines, list(mended)])
        order = np.argsort(lines)
        table, lines = pa.concat_tables([table, pa.table(columns, keys)]).take(order), lines[order]
    tidy = {i: pd.array(tidy_text(column), dtype=TEXT) for i, column in enumerate(table.columns)}
    return pd.DataFrame(tidy, index=lines, copy=False)


def _check_quotes(table: pa.Table, lines: np.ndarray, preamble: Preamble) -> None:
    """A quote that is never closed swallows the rows after it into one cell."""
    swallowed = rf"\n([^\n]*{re.escape(preamble.delimiter)}){{{min(preamble.width - 1, 500)}}}"
    for column in table.columns:
        broken = pc.match_substring(column, "\n")
        if pc.any(broken).as_py():
            row = pc.index(pc.match_substring_regex(column, swallowed), True).as_py()
            if row >= 0:
                raise ValueError(f"line {lines[row]} opens a quote that is not closed on that line")


def _mend(uneven: dict[int, str], preamble: Preamble, notes: list[str]) -> dict[int, list[str]]:
    """Rows with too few or too many cells: padded if short, refused if a value would be lost."""
    rows: dict[int, list[str]] = {}
    short, comments = [], []
    for line, text in uneven.items():
        if "\n" in text:
            raise ValueError(f"line {line} opens a quote that is not closed on that line")
        if text.startswith(("#", "```")):
            comments.append(line)
            continue
        cells = split_line(text, preamble.delimiter)
        if any(cells[preamble.width :]):
            raise ValueError(
                f"line {line} has {len(cells)} cells where the table has {preamble.width}; "
                f"put quotes around cells that hold {quoted(preamble.delimiter)}, "
                f"or set {option('delimiter')}"
            )
        if any(cells) and len(cells) < preamble.width:
            short.append(line)
        rows[line] = (cells + [""] * preamble.width)[: preamble.width]
    if comments:
        notes.append(f"skipped {counted(len(comments), 'comment line')}, first line {comments[0]}")
    if short:
        notes.append(
            f"{counted(len(short), 'row')} with too few cells, first line {short[0]}: "
            "the last columns are taken as missing"
        )
    return rows
