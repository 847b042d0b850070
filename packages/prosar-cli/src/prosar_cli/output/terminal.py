"""Printing. Every string is shown as plain text, whatever file it came from."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

_UNLIMITED_WIDTH = 10_000  # for a file or a pipe, where no table need be split
_SECONDS_BETWEEN_LINES = 3
NOTED: set[str] = set()  # the notes that the running command has printed


@dataclass(frozen=True)
class Table:
    """Cells of text, of which the first `labels` columns name the row and the rest are figures."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    labels: int = 1


def plain(text: object) -> str:
    """Spell out control characters, which could move the cursor or retitle the window."""
    return "".join(
        char if char.isprintable() else char.encode("unicode_escape").decode() for char in str(text)
    )


def console(*, stderr: bool = False) -> Console:
    """A console that is silent on all but the first of torchrun's processes."""
    # Errors may differ between machines, so each machine reports its own.
    rank = os.environ.get("LOCAL_RANK" if stderr else "RANK", "0")
    return Console(stderr=stderr, quiet=rank != "0", markup=False, emoji=False, highlight=False)


def say(text: object, *, style: str = "") -> None:
    console().print(Text(plain(text), style=style), soft_wrap=True)


def note(lines: Iterable[str]) -> None:
    """Print those of the lines that this command has not printed yet."""
    for line in lines:
        if line not in NOTED:
            NOTED.add(line)
            say(f"Note: {line}", style="dim")


def download_progress() -> Callable[[str, int, int], None]:
    """Give a callback for `load` and `fetch`: a line as a file starts, then every few seconds."""
    told: dict[str, float] = {}

    def update(name: str, done: int, size: int) -> None:
        if name not in told or time.monotonic() > told[name] + _SECONDS_BETWEEN_LINES:
            told[name] = time.monotonic()
            say(f"Downloading {name}: {done / 1e6:.1f}{f' of {size / 1e6:.1f}' if size else ''} MB")

    return update


def complain(text: str) -> None:
    console(stderr=True).print(Text(plain(text), style="red"), soft_wrap=True)


def explain(error: BaseException) -> str:
    """The one line that an error becomes."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return " ".join(str(error).splitlines()) or type(error).__name__


def show(table: Table) -> None:
    """Print a table. One too wide for the terminal continues below, so no figure is cut."""
    screen = console()
    room = screen.width if screen.is_terminal else _UNLIMITED_WIDTH
    widths = [
        max(Text(plain(cell)).cell_len for cell in column) + 3
        for column in zip(table.header, *table.rows, strict=True)
    ]
    labels = list(range(table.labels))
    blocks = [labels.copy()]
    for column in range(table.labels, len(widths)):
        if blocks[-1] != labels and sum(widths[i] for i in [*blocks[-1], column]) > room:
            blocks.append(labels.copy())
        blocks[-1].append(column)

    screen.width = room
    say("")
    say(table.title, style="bold")
    for block in blocks:
        grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for i in block:
            justify = "left" if i in labels else "right"
            grid.add_column(Text(plain(table.header[i])), justify=justify, overflow="fold")  # type: ignore[arg-type]
        for row in table.rows:
            grid.add_row(*(Text(plain(row[i])) for i in block))
        screen.print(grid)
        say("")
    for line in table.notes:
        say(line, style="dim")
