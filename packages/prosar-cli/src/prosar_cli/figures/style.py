"""The look that all figures share, and the one way in which text gets onto them."""

import textwrap
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from pathlib import Path
from typing import IO, Any

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names

from prosar_cli.output.terminal import plain

# Okabe and Ito's colours, which stay apart in the common kinds of colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
BLUE, RED = COLOURS[:2]
INK, GREY, FAINT, SHADE = "#1a1a1a", "#666666", "#bbbbbb", "#d6e9f6"
SUFFIXES = (".png", ".svg", ".pdf")

_NAME_LENGTH = 28  # as much as fits above the narrowest panel
_CHARACTERS_AN_INCH = 16  # of a caption, at 8 points
_FALLBACK_FONTS = ("Noto Sans CJK JP", "Noto Sans", "Microsoft YaHei", "Arial Unicode MS")
_STYLE = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.xmargin": 0.01,
    "axes.formatter.limits": (-4, 7),
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "savefig.dpi": 130,
    "svg.fonttype": "none",
    "svg.hashsalt": "prosar",
    "pdf.fonttype": 42,
}


def styled[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Run `function` in our style, whatever the user's matplotlibrc says, and leave that alone."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        installed = set(get_font_names())
        fonts = ["DejaVu Sans", *(font for font in _FALLBACK_FONTS if font in installed)]
        with matplotlib.style.context(["default", _STYLE, {"font.family": [*fonts, "sans-serif"]}]):
            return function(*args, **kwargs)

    return call


def short(name: object, length: int = _NAME_LENGTH) -> str:
    """A printable name, cut in the middle, as long names tend to differ at their ends."""
    text, half = plain(name), (length - 1) // 2
    return text if len(text) <= length else f"{text[:half]}…{text[-half:]}"


def literal(text: str, *, width: int | None = None) -> str:
    """`text` as matplotlib must be given it to draw it unchanged, in lines of `width`."""
    return (text if width is None else textwrap.fill(text, width)).replace("$", r"\$")


def note_if(condition: object, note: str) -> str:
    """A sentence of a caption, or the empty one that `new_figure` leaves out."""
    return note if condition else ""


def new_figure(width: float, height: float, title: str, notes: Iterable[str]) -> Figure:
    """A figure of a size in inches, which grows to hold `notes` at its foot."""
    caption = literal(" ".join(filter(None, notes)), width=int(width * _CHARACTERS_AN_INCH))
    figure = Figure((width, height + 0.15 * caption.count("\n")), layout="constrained")
    figure.supxlabel(caption, x=0.01, ha="left", fontsize=8, color=GREY)
    _set_title(figure, literal(title))
    return figure


@styled
def name_subject(figure: Figure, name: str) -> None:
    """Put the data's name before the title."""
    _set_title(figure, f"{literal(short(name))}: {figure.get_suptitle()}")


def _set_title(figure: Figure, title: str) -> None:
    figure.suptitle(title, x=0.01, ha="left", fontsize=12, fontweight="bold")


def add_legend(
    parent: Axes | Figure, entries: Sequence[tuple[Artist, str]], **options: Any
) -> None:
    legend = parent.legend([handle for handle, _ in entries], ["-"] * len(entries), **options)
    # Set afterwards, because matplotlib may drop a label that starts with an underscore.
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        text.set_text(literal(label))


@styled
def save_figure(figure: Figure, file: Path | str | IO[bytes], **options: Any) -> None:
    """Write PNG, SVG or PDF, with text kept as text. `options`, such as `format`, are savefig's."""
    figure.savefig(file, **options)
