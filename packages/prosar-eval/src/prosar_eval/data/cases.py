"""Files with one case a line (`.ts`, `.tsf`, ARFF) as a padded array, block by block."""

import mmap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from prosar_eval.data.blocks import Floats, Integers
from prosar_eval.data.labels import canonical_labels
from prosar_eval.data.limits import check_size
from prosar_eval.data.messages import option, quoted
from prosar_eval.data.options import ReadOptions

Line = tuple[int, str]
_BLOCK_CHARACTERS = 2**18
_MISSING = ("?", "", "NA", "N/A", "n/a", "null", "None")


@contextmanager
def content_lines(path: Path, options: ReadOptions) -> Iterator[Iterator[Line]]:
    """Numbered lines without blanks and comments. A comment may hold any bytes."""
    with path.open(encoding=options.codec, errors="replace") as file:
        stripped = enumerate(map(str.strip, file), start=1)
        yield (line for line in stripped if line[1] and line[1][0] not in "%#")


def read_tags(lines: Iterator[Line]) -> dict[str, list[str]]:
    """The words after each @tag, up to @data."""
    tags: dict[str, list[str]] = {}
    for number, text in lines:
        tag, *words = text.split()
        if not tag.startswith("@"):
            raise ValueError(
                f"line {number}: {quoted(text)} is no @tag, and no @data came before it; "
                f"is the file's ending right, or does it need {option('encoding')}?"
            )
        if tag.lower() == "@data":
            return tags
        tags.setdefault(tag[1:].lower(), []).extend(words)
    raise ValueError("there is no @data line")


def case_labels(labels: list[str]) -> NDArray[np.str_]:
    if broken := next((label for label in set(labels) if "\ufffd" in label), None):
        raise ValueError(
            f"the label {quoted(broken)} is in another encoding; set {option('encoding')}"
        )
    return canonical_labels(labels)


def parse_cases(cases: Iterable[Line], notes: list[str]) -> Floats:
    """Lines such as ``1,2,3:4,5,6``, with a colon between channels: (series, time, channels)."""
    blocks: list[Floats] = []
    series = steps = 0
    ragged = False
    for lines in _blocks(cases):
        flat, lengths = _parse_block(lines, blocks[0].shape[2] if blocks else None)
        series, steps = series + len(lines), max(steps, int(lengths.max()))
        check_size(series, steps, lengths.shape[1])
        ragged |= bool((lengths != lengths[:, :1]).any())
        blocks.append(_pad(flat, lengths))
    if not blocks:
        raise ValueError("there are no series after @data")
    if ragged:
        notes.append("channels differ in length within a series; the short ones end in NaN")
    # Untouched pages cost nothing and each block is freed once copied, so the peak is one array.
    values = np.empty((series, steps, blocks[0].shape[2]))
    while blocks:
        block = blocks.pop()
        rows = values[series - len(block) : series]
        rows[:, : block.shape[1]] = block
        rows[:, block.shape[1] :] = np.nan
        series -= len(block)
    return values


def _blocks(cases: Iterable[Line]) -> Iterator[list[Line]]:
    lines: list[Line] = []
    size = 0
    for case in cases:
        lines.append(case)
        size += len(case[1])
        if size >= _BLOCK_CHARACTERS:
            yield lines
            lines, size = [], 0
    if lines:
        yield lines


def _parse_block(lines: list[Line], channels: int | None) -> tuple[Floats, Integers]:
    """All values in file order, and how many each channel has: (cases, channels)."""
    cases = pc.split_pattern(pa.array([case for _, case in lines], pa.large_string()), ":")
    counts = np.diff(cases.offsets)
    channels = channels or int(counts[0])
    if len(odd := np.flatnonzero(counts != channels)):
        raise ValueError(
            f"line {lines[odd[0]][0]} has {counts[odd[0]]} channels where the first series has "
            f"{channels}; is the file cut short, or a label missing?"
        )
    split = pc.split_pattern(cases.values, ",")
    cells, lengths = split.values, np.diff(split.offsets).reshape(-1, channels)
    with suppress(pa.ArrowInvalid):
        return np.asarray(cells.cast(pa.float64())), lengths
    cells = pc.utf8_trim_whitespace(cells)
    cells = pc.if_else(pc.is_in(cells, pa.array(_MISSING, pa.large_string())), None, cells)
    with suppress(pa.ArrowInvalid):
        return np.asarray(cells.cast(pa.float64())), lengths
    numbers = np.repeat([number for number, _ in lines], lengths.sum(axis=1))
    return np.array(list(map(_number, numbers, cells.to_pylist(), strict=True))), lengths


def _number(line: int, cell: str | None) -> float:
    try:
        return np.nan if cell is None else float(cell)
    except ValueError:
        raise ValueError(
            f"line {line}: {quoted(cell)} is not a number; a missing value is written as ?"
        ) from None


def _pad(flat: Floats, lengths: Integers) -> Floats:
    cases, channels = lengths.shape
    steps = int(lengths.max())
    # Pages of its own go back to the system when the block is dropped; the heap's may not.
    block = np.frombuffer(mmap.mmap(-1, 8 * cases * steps * channels)).reshape(cases, steps, -1)
    by_channel = block.transpose(0, 2, 1)
    if lengths.min() == steps:
        by_channel[...] = flat.reshape(by_channel.shape)
    else:
        block.fill(np.nan)
        by_channel[np.arange(steps) < lengths[:, :, None]] = flat
    return block
