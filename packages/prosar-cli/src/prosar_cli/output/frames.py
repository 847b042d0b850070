"""The tables that task commands write: in the user's terms, and safe to open in a spreadsheet."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from numpy.lib.format import write_array_header_1_0
from numpy.typing import NDArray

from prosar_cli.output.terminal import Table, say, show
from prosar_eval import Dataset
from prosar_eval.data.files import atomic
from prosar_eval.tasks.anomaly_report import step_times
from prosar_eval.tasks.windowing import Instances

TABLES = (".csv", ".parquet")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r\n]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_PREVIEW_ROWS = 10

Blocks = Iterable[NDArray[np.float32]]


def write_table(path: Path, frame: pd.DataFrame, vectors: Blocks | None = None) -> None:
    """Write CSV or Parquet.

    `vectors` gives further columns z0, z1 and so on, a block of rows at a time, so that they are
    never all in memory.
    """
    if repeated := [name for name, count in Counter(frame.columns).items() if count > 1]:
        raise ValueError(f"the output would have two columns named {repeated[0]!r}; rename yours")
    as_csv = path.suffix.lower() == ".csv"
    keys = pa.Table.from_pandas(_inert(frame) if as_csv else frame, preserve_index=False)
    rest = iter([keys]) if vectors is None else _widened(keys, vectors)
    first = next(rest)
    with atomic(path) as draft:
        if as_csv:
            # Arrow writes numbers far faster than pandas, but would quote every name.
            with draft.open("w", encoding="utf-8", newline="") as text:
                csv.writer(text, lineterminator="\n").writerow(first.column_names)
            with draft.open("ab") as file:
                for part in chain([first], rest):
                    pyarrow.csv.write_csv(
                        part, file, pyarrow.csv.WriteOptions(include_header=False)
                    )
        else:
            with pyarrow.parquet.ParquetWriter(draft, first.schema, use_dictionary=False) as writer:
                for part in chain([first], rest):
                    writer.write_table(part)
    rows = "1 row" if len(frame) == 1 else f"{len(frame):,} rows"
    say(f"Wrote {path}: {rows} of {first.num_columns:,} columns")


def write_array(path: Path, leading: tuple[int, ...], vectors: Blocks) -> None:
    """Write blocks of vectors as one float32 array of shape (*leading, features)."""
    rest = iter(vectors)
    first = next(rest)
    shape = (*leading, first.shape[1])
    with atomic(path) as draft, draft.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": shape}
        write_array_header_1_0(file, header)  # type: ignore[no-untyped-call, unused-ignore]
        for block in chain([first], rest):
            file.write(np.ascontiguousarray(block, dtype="<f4").data)
    say(f"Wrote {path}: an array of shape {shape}")


def preview(title: str, frame: pd.DataFrame) -> None:
    """Show a table's first rows."""
    rows = [
        [
            f"{cell:.4g}" if name in ("score", "distance") else str(cell)
            for name, cell in row.items()
        ]
        for row in frame.head(_PREVIEW_ROWS).to_dict("records")
    ]
    show(Table(title, list(frame.columns), rows))


def series_names(dataset: Dataset, series: Any) -> Any:
    """The ids of the series at these positions, or the positions if there are no ids."""
    return series if dataset.ids is None else np.array(dataset.ids, dtype=object)[series]


def spans(dataset: Dataset, series: Any, start: Any, stop: Any) -> dict[str, Any]:
    """Columns for stretches of steps `start:stop`. `end` is the last step inside a stretch."""
    last = np.minimum(stop, dataset.lengths[series]) - 1
    return {
        "series": series_names(dataset, series),
        "start": step_times(dataset, series, start),
        "end": step_times(dataset, series, last),
    }


def instance_names(instances: Instances) -> pd.DataFrame:
    """A row for each series or window, in the user's ids and times."""
    source, series = instances.source, instances.series
    if instances.window is None:
        return pd.DataFrame({"series": series_names(source, series)})
    return pd.DataFrame(spans(source, series, instances.start, instances.stop))


def each_step(dataset: Dataset) -> tuple[NDArray[np.bool_], pd.DataFrame]:
    """Which of (series, time) are steps rather than padding, and a row that names each."""
    inside = np.arange(dataset.values.shape[1]) < dataset.lengths[:, None]
    series, steps = inside.nonzero()
    names = {"series": series_names(dataset, series), "time": step_times(dataset, series, steps)}
    return inside, pd.DataFrame(names)


def _widened(keys: pa.Table, vectors: Blocks) -> Iterator[pa.Table]:
    done = 0
    for block in vectors:
        names = [*keys.column_names, *(f"z{i}" for i in range(block.shape[1]))]
        yield pa.table([*keys.slice(done, len(block)).columns, *block.T], names=names)
        done += len(block)


def _inert(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    for name, column in frame.items():
        if column.dtype.kind == "M":
            frame[name] = column.astype(str).where(column.notna())
        elif column.dtype.kind not in "biuf":
            frame[name] = column.map({cell: _as_text(cell) for cell in column.unique()})
    return frame.rename(columns=_as_text)


def _as_text(cell: Any) -> Any:
    """A leading apostrophe stops a spreadsheet from running the cell as a formula."""
    risky = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if risky else cell
