"""`prosar viz`: a command for each figure of `figures.kinds.KINDS`, and one for sweeps."""

from collections.abc import Callable
from inspect import Parameter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from prosar_cli.figures.kinds import KINDS, figure_of
from prosar_cli.options import Channels, Clusters, LatestRun, Window, comma_list, with_parameters

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Picture = Annotated[
    Path | None,
    Option(metavar="FILE", help="Where to write: .png, .svg or .pdf; by default RUN/KIND.png."),
]
OPTIONS: dict[str, Any] = {
    "file": Annotated[
        str | None, Option("--file", metavar="FILE", help="Draw this file, not the run's own data.")
    ],
    "series": Annotated[
        str | None, Option(metavar="ID", help="A series' id, or its position from 0.")
    ],
    "start": Annotated[
        str | None,
        Option(metavar="TIME", help="Where to begin: a date like 2024-03-01, or a step."),
    ],
    "channels": Channels,
    "top": Annotated[int | None, Option(min=1, metavar="N", help="How many to draw.")],
    "horizon": Annotated[
        int | None, Option(min=1, metavar="STEPS", help="How many steps to forecast.")
    ],
    "random_state": Annotated[
        int | None, Option("--seed", min=0, metavar="N", help="The seed of the view's noise.")
    ],
    "clusters": Clusters,
    "window": Window,
}

app = Typer(rich_markup_mode=None)


@app.callback()
def _group() -> None:
    """Draw what a run has learned, as PNG, SVG or PDF.

    \b
    Example:
      prosar viz prototypes runs/plant --out prototypes.png
    """


def _add_command(name: str) -> None:
    def command(
        run: Path | None, out: Path | None, file: str | None = None, **options: Any
    ) -> None:
        _draw(name, run, out, file, {k: v for k, v in options.items() if v is not None})

    kind = KINDS[name]
    types = {"run": LatestRun, "out": Picture} | {key: OPTIONS[key] for key in kind.options}
    parameters = [
        Parameter(key, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for key, annotation in types.items()
    ]
    command.__doc__ = f"{kind.shows}\n\n\b\nExample:\n  prosar viz {name} {kind.example}"
    app.command(name)(with_parameters(command, parameters))


for _name in KINDS:
    _add_command(_name)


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


def _draw(
    kind: str, folder: Path | None, out: Path | None, file: str | None, options: dict[str, Any]
) -> None:
    """Write a run's figure of this kind, on `file` or else on the run's own data."""
    from prosar_cli.runs import Run
    from prosar_cli.runs.reading import Reader, with_columns
    from prosar_cli.runs.tasks import result_on
    from prosar_cli.runs.training import with_weights

    opened = Run.open(folder)
    if "channels" in options:
        options["channels"] = comma_list(options["channels"])

    def make() -> Figure:
        run = with_weights(opened) if KINDS[kind].pretrained else opened
        if kind == "losses":  # the one figure that does without the data
            return figure_of(kind, run, None)
        if file is None and KINDS[kind].pretrained:
            data = with_columns(run.source().train, run.columns)
        else:
            data = Reader().read(file or run.data.source, run, "test" if file else "train")[1]
        return figure_of(kind, run, data, result_on(run, kind, data), **options)

    inputs = [*opened.files, Path(file)] if file else opened.files
    _write(make, out or opened.folder / f"{kind}.png", inputs)


def _write(make: Callable[[], Figure], out: Path, inputs: list[Path]) -> None:
    import warnings

    from prosar_cli.figures.style import SUFFIXES, save_figure
    from prosar_cli.output.files import check_output
    from prosar_cli.output.terminal import note, say
    from prosar_eval.data.files import atomic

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
