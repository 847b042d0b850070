"""`prosar viz`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from prosar_cli.options import LatestRun, comma_list, grouped

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Picture = Annotated[
    Path | None,
    Option(metavar="FILE", help="Where to write: .png, .svg or .pdf; by default RUN/KIND.png."),
]
Drawn = Annotated[
    str | None, Option("--file", metavar="FILE", help="Draw this file, not the run's own data.")
]
Channels = Annotated[
    str | None, Option(metavar="A,B", help="Names or positions from 0; by default three at most.")
]


@dataclass(frozen=True)
class Choice:
    """Which part of the data to draw."""

    series: Annotated[
        str | None, Option(metavar="ID", help="A series' id, or its position from 0.")
    ] = None
    start: Annotated[
        str | None,
        Option(metavar="TIME", help="Where to begin: a date like 2024-03-01, or a step."),
    ] = None
    channels: Channels = None

    def given(self) -> dict[str, Any]:
        channels = None if self.channels is None else comma_list(self.channels)
        options = {**vars(self), "channels": channels}
        return {key: value for key, value in options.items() if value is not None}


app = Typer(rich_markup_mode=None)


@app.callback()
def _group() -> None:
    """Draw what a run has learned, as PNG, SVG or PDF.

    \b
    Example:
      prosar viz prototypes runs/plant --out prototypes.png
    """


@app.command()
def prototypes(
    run: LatestRun = None,
    *,
    out: Picture = None,
    channels: Channels = None,
    top: Annotated[
        int | None, Option(min=1, metavar="N", help="How many of the most used to draw.")
    ] = None,
) -> None:
    """The prototypes, early and final, with their nearest segments.

    \b
    Example:
      prosar viz prototypes runs/plant --channels flow,pressure --top 4
    """
    draw("prototypes", run, out, top=top, **Choice(channels=channels).given())


@app.command()
def latent(run: LatestRun = None, *, out: Picture = None) -> None:
    """t-SNE of embeddings and latent prototypes, early and final.

    \b
    Example:
      prosar viz latent runs/demo --out latent.svg
    """
    draw("latent", run, out)


@app.command()
@grouped
def alignment(run: LatestRun = None, *, out: Picture = None, choice: Choice) -> None:
    """One series' DTW costs, the path and the mask.

    \b
    Example:
      prosar viz alignment runs/demo --series 12
    """
    draw("alignment", run, out, **choice.given())


@app.command()
@grouped
def augmentation(
    run: LatestRun = None,
    *,
    out: Picture = None,
    choice: Choice,
    seed: Annotated[int, Option(min=0, metavar="N", help="The seed of the view's noise.")] = 0,
) -> None:
    """The seven stages from a series to its view.

    \b
    Example:
      prosar viz augmentation runs/plant --start 2024-03-01
    """
    draw("augmentation", run, out, random_state=seed, **choice.given())


@app.command()
def losses(run: LatestRun = None, *, out: Picture = None) -> None:
    """Each loss, the prototypes in use and the effective rank.

    \b
    Example:
      prosar viz losses runs/plant --out losses.pdf
    """
    draw("losses", run, out)


@app.command()
def sensitivity(
    run: Annotated[
        Path | None,
        Argument(metavar="[RUN]", help="A sweep's file, or a run; by default the latest sweep."),
    ] = None,
    *,
    out: Annotated[Path, Option(metavar="FILE", help="Where to write: .png, .svg or .pdf.")] = Path(
        "runs/sweeps/sensitivity.png"
    ),
) -> None:
    """A sweep's validation scores, setting by setting.

    \b
    Example:
      prosar viz sensitivity runs/etth1
    """
    from prosar_cli.figures import plot_sensitivity
    from prosar_cli.sweeps import find_sweep

    sweep = find_sweep(run)
    _write(lambda: plot_sensitivity(sweep), out, [] if run is None else [run])


def draw(
    kind: str, folder: Path | None, out: Path | None, file: str | None = None, **options: Any
) -> None:
    """Write a run's figure of this kind, on `file` or else on the run's own data."""
    from prosar_cli.commands.workspace import read_again
    from prosar_cli.figures.kinds import figure_of
    from prosar_cli.runs import Run

    run = Run.open(folder)

    def make() -> Figure:
        if file is None:
            return figure_of(kind, run, None if kind == "losses" else run.source().train, options)
        return figure_of(kind, run, read_again(run, file, {}), options)

    _write(make, out or run.folder / f"{kind}.png", [*run.files, *map(Path, filter(None, [file]))])


def _write(make: Callable[[], Figure], out: Path, inputs: list[Path]) -> None:
    import warnings

    from prosar_cli.figures.style import SUFFIXES, save_figure
    from prosar_cli.output.files import check_output
    from prosar_cli.output.terminal import note, say
    from prosar_eval.files import atomic

    check_output(out, suffixes=SUFFIXES, inputs=inputs)
    figure = make()
    with atomic(out) as draft, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        save_figure(figure, draft)
    say(f"Wrote {out}")
    # Matplotlib warns once for every letter that it cannot draw.
    glyphs = "the installed fonts lack some letters of the names; an .svg uses its viewer's fonts"
    messages = (str(warning.message) for warning in caught)
    note(dict.fromkeys(glyphs if text.startswith("Glyph") else text for text in messages))
