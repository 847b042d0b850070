"""Compressed files and workbooks."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Collection
from compression import zstd
from pathlib import Path, PurePath
from typing import Any

from prosar_eval.data.limits import MAX_TABLE_BYTES, USE_NPY, check_unpacked
from prosar_eval.data.messages import listed, option

_STREAMS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
}
PACKED = (*_STREAMS, ".zip")
# What unpacking raises for a damaged file. A zip with a password gives a RuntimeError.
UNPACKING_ERRORS = (
    EOFError,
    RuntimeError,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zlib.error,
    zstd.ZstdError,
)


def unpack(path: Path, folder: Path, suffixes: Collection[str]) -> Path:
    """Write the one file inside `path`, which must end in one of `suffixes`, into `folder`."""
    try:
        if path.suffix.lower() != ".zip":
            return _copied(_STREAMS[path.suffix.lower()](path), folder / path.stem)
        with zipfile.ZipFile(path) as archive:
            inside = {n: PurePath(n) for n in archive.namelist() if PurePath(n).name[:1] != "."}
            names = [name for name, place in inside.items() if place.suffix.lower() in suffixes]
            if len(names) != 1:
                raise ValueError(f"it holds {listed(inside)}, not one data file; unpack it")
            return _copied(archive.open(names[0]), folder / inside[names[0]].name)
    except (OSError, *UNPACKING_ERRORS) as error:
        if getattr(error, "errno", None):
            raise
        raise ValueError(f"this is not a complete {path.suffix} file without a password") from None


def _copied(source: Any, target: Path) -> Path:
    with source, target.open("wb") as unpacked:
        while block := source.read(2**22):
            if unpacked.tell() + unpacked.write(block) > MAX_TABLE_BYTES:
                raise ValueError(f"it unpacks to over {MAX_TABLE_BYTES >> 30} GiB; {USE_NPY}")
    return target


def sheet_text(path: Path, name: str | None, notes: list[str]) -> str:
    """A workbook's sheet as comma-separated text, with a line for each of its rows."""
    from python_calamine import CalamineError, SheetTypeEnum, load_workbook

    try:
        if zipfile.is_zipfile(path):
            check_unpacked(path)
        with path.open("rb") as file, load_workbook(file) as workbook:
            book = {
                sheet.name: workbook.get_sheet_by_name(
                    sheet.name, load_merged_cells=False
                ).to_python(skip_empty_area=False)
                for sheet in workbook.sheets_metadata
                if sheet.typ == SheetTypeEnum.WorkSheet
            }
    except (CalamineError, zipfile.error) as error:
        raise ValueError(f"the workbook cannot be read ({error}); save it again") from None
    # A sheet of remarks or settings has next to no numbers.
    counts = {
        key: sum(isinstance(cell, int | float) for row in rows[:200] for cell in row)
        for key, rows in book.items()
    }
    tables = [name] if name else [key for key in book if 10 * counts[key] >= max(counts.values())]
    if len(tables) != 1 or tables[0] not in book:
        raise ValueError(f"choose one of the sheets {listed(book)} with {option('sheet')}")
    if len(book) > 1:
        notes.append(f"read the sheet {listed(tables)}; {option('sheet')} chooses another")
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_as_typed, row) for row in book[tables[0]])
    return text.getvalue()


def _as_typed(cell: object) -> object:
    """A workbook holds every number as a float, ids and years too."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
