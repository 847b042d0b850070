"""`read`: any supported source as a checked `Dataset`."""

import io
import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from prosar_eval.data.absurd import absurd_notes, plausible_limits
from prosar_eval.data.arff import read_arff
from prosar_eval.data.arrays import read_array, read_npy, read_npz, writable_floats
from prosar_eval.data.blocks import blocks
from prosar_eval.data.coercion import check_finite, padded
from prosar_eval.data.dataset import Dataset, unshared
from prosar_eval.data.limits import MAX_TABLE_BYTES, USE_NPY, check_size
from prosar_eval.data.messages import counted, listed, option, quoted
from prosar_eval.data.options import NONE, ReadOptions, parse_options
from prosar_eval.data.packed import PACKED, sheet_text, unpack
from prosar_eval.data.tables.assemble import table_dataset
from prosar_eval.data.tables.delimited import read_delimited
from prosar_eval.data.tables.frames import frame_table
from prosar_eval.data.ts import read_ts
from prosar_eval.data.tsf import read_tsf


def read(source: Any, **options: Any) -> Dataset:
    """Read a file, DataFrame, array, tensor, or list of series.

    Parameters
    ----------
    source
        A path to CSV, TSV, a workbook, Parquet, `.ts`, `.tsf`, ARFF, `.npy` or `.npz`, which may
        be compressed; a DataFrame or Series; an array or tensor of shape (series, time, channels),
        (time, channels) or (time,); a list with an array or DataFrame for each series; or a
        `Dataset`. It is never modified.
    **options
        See `ReadOptions`. What is not given is found in the data, and told in `Dataset.notes`.

    Raises
    ------
    ValueError
        If the data is damaged or could mean two things. The one-line message names the fix.
    """
    chosen = parse_options(options)
    if isinstance(source, Dataset):
        selected = source.select(chosen.columns) if chosen.columns else source
        if text := sorted(set(chosen.columns or ()) - set(selected.columns or ())):
            raise ValueError(f"column {listed(text)} holds text where numbers are needed")
        return selected
    if not isinstance(source, str | os.PathLike):
        return _finished(_read_object(source, chosen), chosen)
    path = Path(source).expanduser()
    try:
        return _finished(_read_file(path, chosen), chosen)
    except UnicodeError:
        fix = f"name its encoding, such as cp1252 or utf-16, with {option('encoding')}"
        raise ValueError(f"{path}: this is not {chosen.encoding} text; {fix}") from None
    except ValueError as error:
        error.args = (f"{path}: {error}".splitlines()[0],)
        raise


def _read_text_table(path: Path, options: ReadOptions) -> Dataset:
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise ValueError(f"text tables are limited to {MAX_TABLE_BYTES >> 30} GiB; {USE_NPY}")
    with path.open(encoding=options.codec) as file:
        return table_dataset(read_delimited(file, options, []), file_name=path.name)


def _read_workbook(path: Path, options: ReadOptions) -> Dataset:
    notes: list[str] = []
    text = io.StringIO(sheet_text(path, options.sheet, notes))
    return table_dataset(read_delimited(text, replace(options, delimiter=","), notes))


def _read_packed(path: Path, options: ReadOptions) -> Dataset:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        return _read_file(unpack(path, Path(folder), SUFFIXES), options)


def _read_parquet(path: Path, options: ReadOptions) -> Dataset:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            check_size(file.metadata.num_rows, file.metadata.num_columns)
            frame = file.read().to_pandas()
    except pa.ArrowException, OSError:
        raise ValueError("this is not a complete Parquet file; save or copy it again") from None
    return table_dataset(frame_table(frame, options))


# In order of preference, for folders that hold the same data in several formats.
_READERS: dict[str, Callable[[Path, ReadOptions], Dataset]] = {
    ".ts": read_ts,
    ".arff": read_arff,
    ".tsv": _read_text_table,
    ".csv": _read_text_table,
    ".parquet": _read_parquet,
    ".pq": _read_parquet,
    ".npz": read_npz,
    ".npy": read_npy,
    ".txt": _read_text_table,
    ".dat": _read_text_table,
    ".tsf": read_tsf,
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), _read_workbook),
}
SUFFIXES = tuple(_READERS)


def _read_file(path: Path, options: ReadOptions) -> Dataset:
    if not path.is_file():
        problem = "is a folder or device, not a file" if path.exists() else "does not exist"
        raise (OSError if path.exists() else FileNotFoundError)(f"{path} {problem}")
    reader = _read_packed if path.suffix.lower() in PACKED else _READERS.get(path.suffix.lower())
    if reader is None:
        raise ValueError(
            f"files ending in {quoted(path.suffix)} are not read; save it as one of "
            + ", ".join(SUFFIXES)
        )
    if not path.stat().st_size:
        raise ValueError("the file is empty")
    return reader(path, options)


def _read_object(source: Any, options: ReadOptions) -> Dataset:
    if isinstance(source, pd.Series):
        source = source.to_frame()
    if isinstance(source, pd.DataFrame):
        return table_dataset(frame_table(source, options))
    if (
        isinstance(source, list | tuple)
        and source
        and all(isinstance(item, pd.DataFrame | pd.Series) for item in source)
    ):
        return _joined([_read_object(item, options) for item in source])
    return read_array(source, options)


def _joined(parts: Sequence[Dataset]) -> Dataset:
    """One series from each table, with channels matched by name."""
    first = parts[0]
    for number, part in enumerate(parts):
        if len(part) > 1 or unshared(first, part):
            raise ValueError(f"table {number} must hold one series, with the channels of the first")
        if None not in (part.frequency, first.frequency) and part.frequency != first.frequency:
            raise ValueError(
                f"table {number} has steps of {part.frequency} and the first of {first.frequency}; "
                f"choose one with {option('frequency')}"
            )
    times = [part.times[0] for part in parts if part.times]
    labels = [part.labels[0] for part in parts if part.labels is not None]
    return Dataset(
        padded(
            [(part.select(first.columns) if first.columns else part).values[0] for part in parts]
        ),
        columns=first.columns,
        labels=np.array(labels) if len(labels) == len(parts) else None,
        times=tuple(times) if len(times) == len(parts) else None,
        frequency=first.frequency if len(times) == len(parts) else None,
        notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
    )


def _finished(dataset: Dataset, options: ReadOptions) -> Dataset:
    """What every format shares: missing-value codes, and refusing what no model can use."""
    if options.label == NONE:
        dataset = replace(dataset, labels=None, step_labels=None)
    values, codes = dataset.values, options.missing_numbers
    if codes and any(np.isin(values[block], codes).any() for block in blocks(values)):
        values = writable_floats(values)
        for block in blocks(values):
            values[block][np.isin(values[block], codes)] = np.nan
    check_finite(values)
    observed = np.zeros(len(values), dtype=np.int64)
    for block in blocks(values):
        observed[block[0]] += (~np.isnan(values[block])).sum(axis=(1, 2))
    if not observed.all():
        series = int(observed.argmin())
        name = quoted(dataset.ids[series]) if dataset.ids else series
        raise ValueError(f"series {name} has no values at all; remove it")
    dataset = replace(dataset, values=values)
    notes, lengths = list(dataset.notes), dataset.lengths
    notes += absurd_notes(values, plausible_limits(values), dataset.columns)
    if lengths.min() < lengths.max():
        notes.append(
            f"series have {lengths.min():,} to {lengths.max():,} steps; NaN pads the short"
        )
    if missing := int(lengths.sum() * values.shape[2] - observed.sum()):
        notes.append(f"{counted(missing, 'value')} missing")
    return replace(dataset, notes=tuple(notes))
