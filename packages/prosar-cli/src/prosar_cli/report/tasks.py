"""What was done with a run, from the records that its commands left, and how to repeat it."""

import io
import shlex
import textwrap
import warnings
from base64 import b64encode
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

from prosar_cli.figures.kinds import figure_of
from prosar_cli.figures.style import save_figure
from prosar_cli.options import without_folders
from prosar_cli.output.terminal import Table
from prosar_cli.runs import Run
from prosar_cli.runs.configuration import TrainingConfig
from prosar_cli.runs.tasks import TaskResult, result_paths
from prosar_eval import BENCHMARKS, Dataset

# Shown 350 pixels wide, text of 8 points in a figure this wide is 11 pixels high.
_PHONE_INCHES = 3.5
_PANEL_INCHES = 1.5
_TITLE_CHARACTERS = 44  # as many as fit that width


@dataclass(frozen=True)
class Picture:
    """A figure as SVG in base 64, for a page and for a phone. Its words are the page's to set."""

    title: str
    caption: str
    wide: str
    narrow: str


@dataclass(frozen=True)
class TaskSection:
    """A task's last result. It has no picture if its file has since moved or changed."""

    name: str
    command: str
    pretrained: bool
    tables: list[Table]
    picture: Picture | None


def tasks_done(run: Run, others: Iterable[Run] = ()) -> list[TaskSection]:
    """The last result of each task on each file, in `run` and in `others` of the same file."""
    stored = [(owner, path) for owner in (run, *others) for path in result_paths(owner)]
    latest = {}
    for owner, path in sorted(stored, key=lambda found: found[1].stat().st_mtime):
        result = TaskResult.read(owner, path)
        latest[result.kind, result.data.source] = owner, result
    return [_section(owner, result) for owner, result in latest.values()]


def _section(run: Run, result: TaskResult) -> TaskSection:
    try:
        drawn = picture(figure_of(result.kind, run, result.dataset(), result))
    except OSError, ValueError:
        drawn = None
    name = f"{result.arguments[0]}: {Path(result.data.source).name}"
    return TaskSection(name, spelled(result.arguments), result.pretrained, result.tables, drawn)


def example_forecast(run: Run, data: Dataset) -> Picture | None:
    """A forecast of the data's last rows, unless it is too short."""
    with suppress(ValueError):
        return picture(figure_of("forecast", run, data))
    return None


def picture(figure: Figure) -> Picture:
    title, caption = (
        text.replace(r"\$", "$") for text in (figure.get_suptitle(), figure.get_supxlabel())
    )
    wide = _svg(figure)
    _stack_panels(figure)
    return Picture(title, caption, wide, _svg(figure))


def _stack_panels(figure: Figure) -> None:
    """Lay a figure out for a phone, with one panel under another."""
    panels = [(axes, place) for axes in figure.axes if (place := axes.get_subplotspec())]
    # A panel loses the neighbour that named its row, so it takes that name.
    row_names: dict[int, str] = {}
    for axes, place in panels:
        row_name = row_names.setdefault(place.rowspan.start, axes.get_ylabel())
        if row_name and not axes.get_ylabel():
            axes.set_ylabel(row_name)
    # Panels that share their time axis stay together, since only the lowest has its labels.
    if any(len(axes.get_shared_x_axes().get_siblings(axes)) > 1 for axes, _ in panels):
        panels.sort(key=lambda panel: (panel[1].colspan.start, panel[1].rowspan.start))
    grid = figure.add_gridspec(max(1, len(panels)))
    for row, (axes, _) in enumerate(panels):
        axes.set_subplotspec(grid[row])
        axes.tick_params(labelleft=True)
        if title := axes.get_title("left"):
            axes.set_title(textwrap.fill(title, _TITLE_CHARACTERS), loc="left", fontsize=9)
    figure.set_size_inches(_PHONE_INCHES, _PANEL_INCHES * (len(panels) + 0.5))


def _svg(figure: Figure) -> str:
    for text in figure.texts:
        text.set_visible(False)
    with io.BytesIO() as file, warnings.catch_warnings(action="ignore", category=UserWarning):
        save_figure(figure, file, format="svg", bbox_inches="tight")  # the viewer has the fonts
        return b64encode(file.getvalue()).decode()


def repeating(run: Run, command: str) -> str:
    """The command, `pretrain` or `eval`, with the run's data and configuration."""
    data, training = run.data, run.training
    options = {
        **data.read_options,
        "univariate": (data.univariate and not data.target) or None,
        "target": data.target,
        "preset": None if training.preset == TrainingConfig.preset else training.preset,
        "steps": training.steps,
        "seed": training.seed,
    }
    if command == "pretrain":
        implied = data.source in BENCHMARKS and run.holdout == "test"
        options |= {
            "known": ",".join(data.known) or None,
            "from": training.start,
            "holdout": None if implied else run.holdout,
        }
    words = [command, data.source]
    for key, value in options.items():
        flag = key.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        elif value is not None:
            words += [f"--{flag}", str(value)]
    for key, value in training.settings.items():
        words += ["--set", f"{key}={'auto' if value is None else value}"]
    return spelled(words)


def spelled(arguments: Iterable[str]) -> str:
    """A command line without absolute paths: a page gets passed on, and those are private."""
    return shlex.join(["prosar", *without_folders(arguments)])
