"""Wording shared by errors and notes, which suit both Python and the command line."""

from collections.abc import Iterable


def option(name: str, value: str | None = None) -> str:
    """A read option in both spellings, such as ``--layout series (layout='series')``."""
    flag = "--" + name.replace("_", "-")
    return f"{flag} ({name}= in Python)" if value is None else f"{flag} {value} ({name}={value!r})"


def quoted(text: object, limit: int = 48) -> str:
    """Text from a file on one short line, with control characters escaped."""
    shown = str(text)
    return repr(shown if len(shown) <= limit else shown[:limit] + "...")


def listed(names: Iterable[object], limit: int = 8) -> str:
    """The first few names, and how many more there are."""
    every = list(names)
    shown = ", ".join(quoted(name) for name in every[:limit])
    return shown if len(every) <= limit else f"{shown} and {len(every) - limit} more"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")
