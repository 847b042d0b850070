"""Where the table starts in a text file: its delimiter, its header and the lines around it."""

import csv
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from prosar_eval.data.limits import MAX_COLUMNS, check_width
from prosar_eval.data.messages import counted, option, quoted
from prosar_eval.data.options import ReadOptions
from prosar_eval.data.tables import spelling

Kind = Literal["empty", "number", "date", "word"]
_NUMBER = re.compile("|".join(spelling.NUMBER.values()))
_DAMAGED_NUMBER = re.compile(r"\d[.,]\d|[ <>~]\d+$")
_OPEN_QUOTE = re.compile(r'(^|[,;\t|])"[^",;\t|][^"]*$')
_SAMPLED_COLUMNS = 200
_SAMPLED_CHARACTERS = 5000


@dataclass(frozen=True)
class Preamble:
    """The table's delimiter and width, its names if any, and the lines before its first row."""

    delimiter: str
    width: int
    names: list[str] | None
    lines: int


def split_line(line: str, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:  # a cell longer than the module allows: this is not the delimiter
        return [line]
    return [cell.strip() for cell in cells]


def find_preamble(head: list[str], options: ReadOptions, notes: list[str]) -> Preamble:
    """Work out the shape of a file from its first lines."""
    lines = {
        n: line for n, line in enumerate(head) if n >= (options.skip_rows or 0) and line.strip()
    }
    _join_quoted_breaks(lines)
    delimiter = options.delimiter
    if declared := re.fullmatch(r'"?sep=([ -~\t])"?', lines.get(0, "")):
        delimiter = delimiter or declared[1]
        del lines[0]
    if not lines:
        raise ValueError("there are no rows to read")
    delimiter = delimiter or _delimiter(list(lines.values()), options.decimal)
    check_width(len(split_line(list(lines.values())[-1], delimiter)), options)
    if delimiter != ",":
        notes.append(f"cells are separated by {quoted(delimiter)}")
    # NumPy writes its header as a comment.
    split = {
        n: split_line(re.sub(r"^# +(?=[^\W\d])", "", text), delimiter) for n, text in lines.items()
    }
    rows = {n: cells for n, cells in split.items() if any(cells)}
    if not rows:
        raise ValueError("there are no rows to read")
    if (widest := max(map(len, rows.values()))) > MAX_COLUMNS:
        raise ValueError(f"{widest:,} columns pass the limit of {MAX_COLUMNS:,}")
    header, first = _header_and_first_row(rows, options)
    top = first if header is None else header
    body = [cells for n, cells in rows.items() if n >= first]
    if above := [n for n in rows if n < top]:
        if header is None and delimiter == "," and len(body[0]) == 2 and not options.delimiter:
            raise ValueError(
                f"line {above[-1] + 1} has one name but line {first + 1} has two cells; for "
                f"decimal commas set {option('decimal', ',')}, or skip a title with "
                f"{option('skip_rows')}"
            )
        notes.append(
            f"skipped {counted(len(above), 'line')} above the table: {quoted(head[above[0]])}"
        )
    if header is None:
        notes.append("no header: columns are known by position, as column_1 and so on")
        return Preamble(delimiter, max(map(len, body)), None, first)
    notes += [
        f"skipped line {n + 1}, below the header: {quoted(head[n])}"
        for n in rows
        if top < n < first
    ]
    names = rows[header]
    if len(body) > 1 and all(len(cells) == len(names) + 1 and cells[-1] for cells in body):
        raise ValueError(
            f"the header has {counted(len(names), 'name')} but each row has one cell more; "
            f"name every column, or for one column of decimal commas set {option('decimal', ',')}"
        )
    return Preamble(delimiter, len(names), names, first)


def _join_quoted_breaks(lines: dict[int, str]) -> None:
    """Spreadsheets keep a line break within a name, inside quotes."""
    for start in list(lines):
        end = start + 1
        while start in lines and '"' in lines.get(end, "") and _OPEN_QUOTE.search(lines[start]):
            lines[start] += " " + lines.pop(end)
            end += 1


def _delimiter(lines: list[str], decimal: str | None) -> str:
    """The first candidate that splits most lines, since a comma may be a decimal mark too."""
    body = [line[:_SAMPLED_CHARACTERS] for line in lines[len(lines) // 2 :][-20:]]
    if decimal == "," and all(map(_NUMBER.fullmatch, body)):
        return ";"  # one column
    for candidate in "\t;|, ":
        rows = [split_line(line, candidate) for line in body]
        if sum(len(cells) > 1 for cells in rows) <= len(rows) / 2:
            continue
        # Prose with the odd semicolon or space in a comma-separated file holds no bare numbers.
        if candidate in "\t," or any(_kind(cell) == "number" for row in rows for cell in row[:20]):
            return candidate
    return ","


def _kind(cell: str) -> Kind:
    if _NUMBER.fullmatch(cell):
        return "number"
    bare = unicodedata.normalize("NFKC", cell)
    if not cell or bare.lower() in spelling.MISSING:
        return "empty"
    # With a unit it stays a word, since "10m" may well be a column's name.
    marked = re.match(spelling.MARKED, bare)
    if marked and spelling.FLAG.fullmatch(marked.expand(r"\2\4")):
        bare = marked.expand(r"\1\3")
    bare = bare.lower()
    for spelled, plain in spelling.REWRITES:
        bare = re.sub(spelled, plain, bare)
    if _NUMBER.fullmatch(bare):
        return "number"
    return "date" if spelling.DATE.match(cell) or spelling.CLOCK.fullmatch(cell) else "word"


def _header_and_first_row(
    rows: dict[int, list[str]], options: ReadOptions
) -> tuple[int | None, int]:
    numbers = list(rows)
    kinds = {n: [_kind(cell) for cell in cells[:_SAMPLED_COLUMNS]] for n, cells in rows.items()}
    body = numbers[len(numbers) // 2 :]
    tallies: dict[int, Counter[Kind]] = {}
    for n in body:
        for column, kind in enumerate(kinds[n]):
            if kind != "empty":
                tallies.setdefault(column, Counter())[kind] += 1
    usual = {column: tally.most_common(1)[0][0] for column, tally in tallies.items()}
    usual = {column: kind for column, kind in usual.items() if kind != "word"}
    width = Counter(len(rows[n]) for n in body).most_common(1)[0][0]

    def agreement(n: int) -> tuple[int, int]:
        """How many cells are of their column's usual kind, and how many are not."""
        same = [k == usual[c] for c, k in enumerate(kinds[n]) if c in usual and k != "empty"]
        return sum(same), len(same) - sum(same)

    def is_data(n: int) -> bool:
        alike, unlike = agreement(n)
        named = any(c in usual and spelling.names_a_role(x) for c, x in enumerate(rows[n][:4]))
        undated = any(usual.get(c) == "date" and x.isalpha() for c, x in enumerate(rows[n][:4]))
        return alike > unlike and not named and not undated

    if options.header is False:
        return None, numbers[0]
    first = next((n for n in numbers if is_data(n)), None)
    if first is None:  # nothing but text: later steps say what is wrong with it
        return numbers[0], numbers[0] + 1
    above = [n for n in numbers if n < first]
    others = [rows[n] for n in numbers if n > first]
    fuller = not above or sum(map(bool, rows[above[-1]])) < sum(map(bool, rows[first]))
    if fuller and _holds_periods(rows[first]) and not any(map(_holds_periods, others[:1])):
        return first, first + 1
    named = options.skip_rows is not None and above
    header = above[0] if named else _best_header(above, rows, width)
    if header is None:
        if (options.header and not above) or _is_numbered_header(rows[first], others):
            return first, first + 1
        return None, first
    below = (n for n in numbers if n > header)
    return header, next(n for n in below if n == first or agreement(n)[0] or not _is_units(rows[n]))


def _is_units(cells: list[str]) -> bool:
    """Whether a row holds words or dashes, rather than missing or damaged numbers."""
    filled = [cell for cell in cells if cell]
    damaged = any(_DAMAGED_NUMBER.search(cell) for cell in filled)
    return set(filled) == {"-"} or (not damaged and "word" in map(_kind, filled))


def _best_header(above: list[int], rows: dict[int, list[str]], width: int) -> int | None:
    """Of the lines above the data, the one that names most columns, rather than units or groups."""

    def merit(n: int) -> tuple[bool, int, bool]:
        words = {cell for cell in rows[n] if _kind(cell) == "word" and cell[0] not in "(["}
        followed = n == above[-1] or n + 1 in rows
        role = any(map(spelling.names_a_role, rows[n]))
        return role and len(words) > len(rows[n]) / 2, len(words), followed

    full = [n for n in above if 2 * sum(map(bool, rows[n])) > width or len(rows[n]) == width]
    full = [n for n in full if sum(map(bool, rows[n])) > 1 or width <= 2]
    full = [n for n in full if len(rows[n]) <= width or not all(rows[n])] or full
    full = [n for n in full if not rows[n][0].startswith("```")]
    full = [n for n in full if _is_units(rows[n])] or full
    if not full:
        return None
    best = max(map(merit, full))
    tied = [n for n in full if merit(n) == best]
    if len(tied) > 1:
        raise ValueError(
            f"line {tied[0] + 1} and line {tied[-1] + 1} could each be the header; "
            f"say how many lines lie above it with {option('skip_rows')}"
        )
    return tied[0]


def _holds_periods(cells: list[str]) -> bool:
    """Whether the numbers in a row are three or more years or months in order, and nothing else."""
    numbers = [cell for cell in cells[:_SAMPLED_COLUMNS] if _kind(cell) == "number"]
    in_order = sorted(set(numbers)) in (numbers, numbers[::-1])
    return len(numbers) >= 3 and in_order and all(map(spelling.PERIOD.fullmatch, numbers))


def _is_numbered_header(cells: list[str], others: list[list[str]]) -> bool:
    """Whether a first row is 0,1,2 or "label,1,2,3", unlike the rows below."""
    if any(spelling.names_a_role(cell) for cell in (cells[0], cells[-1])):
        return not any(cells[0] == row[0] and _kind(row[0]) == "word" for row in others)
    names = cells if cells[0].isdigit() else cells[1:]
    counting = any(names == [str(start + i) for i in range(len(names))] for start in (0, 1))
    fractions = any(not cell.lstrip("-").isdigit() for row in others for cell in row[1:] if cell)
    return counting and len(names) > 1 and fractions
