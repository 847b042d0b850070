"""What was done with a run, from the records that its commands left, and how to repeat it."""

import io
import shlex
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

_PHONE_INCHES = 4.8


@dataclass(frozen=True)
class Picture:
    """A figure as SVG in base 64, for a page and for a phone. Its words are the page's to set."""

    title: str
    caption: str
    wide: str
    narrow: str


@dataclass(frozen=True)
class Done:
    """A task's last result. It has no picture if its file has since moved or changed."""

    name: str
    command: str
    pretrained: bool
    tables: list[Table]
    picture: Picture | None


def tasks_done(run: Run, others: Iterable[Run] = ()) -> list[Done]:
    """The last result of each task on each file, in `run` and in `others` of the same file."""
    stored = [(owner, path) for owner in (run, *others) for path in result_paths(owner)]
    latest = {}
    for owner, path in sorted(stored, key=lambda found: found[1].stat().st_mtime):
        result = TaskResult.read(owner, path)
        latest[result.kind, result.data.source] = owner, result
    return [_done(owner, result) for owner, result in latest.values()]


def _done(run: Run, result: TaskResult) -> Done:
    try:
        drawn = picture(figure_of(result.kind, run, result.dataset(), result))
    except OSError, ValueError:
        drawn = None
    name = f"{result.arguments[0]}: {Path(result.data.source).name}"
    return Done(name, spelled(result.arguments), result.pretrained, result.tables, drawn)


def example_forecast(run: Run, data: Dataset) -> Picture | None:
    """A forecast of the data's last rows, unless it is too short."""
    with suppress(ValueError):
        return picture(figure_of("forecast", run, data))
    return None


def picture(figure: Figure, narrow: Figure | None = None) -> Picture:
    """`narrow` is the figure laid out for a phone; by default the same one is squeezed."""
    title, caption = (
        text.replace(r"\$", "$") for text in (figure.get_suptitle(), figure.get_supxlabel())
    )
    wide, narrow = _svg(figure), narrow or figure
    narrow.set_figwidth(_PHONE_INCHES)
    return Picture(title, caption, wide, _svg(narrow))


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
        flag = ("--no-" if value is False else "--") + key.replace("_", "-")
        words += [] if value is None else [flag] if isinstance(value, bool) else [flag, str(value)]
    for key, value in training.settings.items():
        words += ["--set", f"{key}={'auto' if value is None else value}"]
    return spelled(words)


def spelled(arguments: Iterable[str]) -> str:
    """A command line without absolute paths: a page gets passed on, and those are private."""
    return shlex.join(["prosar", *without_folders(arguments)])
