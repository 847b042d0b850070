"""The table of a run's figures, from which `viz` makes its commands and the report its pictures."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from prosar_cli.runs import Run
    from prosar_cli.runs.tasks import TaskResult
    from prosar_eval import Dataset

_PLACE = ("series", "start", "channels")


@dataclass(frozen=True, kw_only=True)
class Kind:
    """A figure, which the module of its name draws.

    Attributes
    ----------
    shows, example : the command's help
    options : the command's options, of `commands.viz.OPTIONS`. Tasks' figures have "file".
    pretrained : whether it needs the run's weights
    from_run : whether `from_run(run, data, result)` draws it, and not `plot_KIND(model, data)`
    """

    shows: str
    example: str
    options: tuple[str, ...] = ()
    pretrained: bool = True
    from_run: bool = False


KINDS = {
    "prototypes": Kind(
        shows="The prototypes, early and final, with their nearest segments.",
        example="runs/plant --channels flow,pressure --top 4",
        options=("channels", "top"),
    ),
    "latent": Kind(
        shows="t-SNE of embeddings and latent prototypes, early and final.",
        example="runs/demo --out latent.svg",
    ),
    "alignment": Kind(
        shows="One series' DTW costs, the path and the mask.",
        example="runs/demo --series 12",
        options=_PLACE,
    ),
    "augmentation": Kind(
        shows="The seven stages from a series to its view.",
        example="runs/plant --start 2024-03-01",
        options=(*_PLACE, "random_state"),
    ),
    "losses": Kind(
        shows="Each loss, the prototypes in use and the effective rank.",
        example="runs/plant --out losses.pdf",
    ),
    "forecast": Kind(
        shows="The targets' history, forecast and interval.",
        example="runs/plant --horizon 48 --channels flow",
        options=("file", *_PLACE, "horizon"),
        pretrained=False,
        from_run=True,
    ),
    "anomalies": Kind(
        shows="The data, its score and alarms, and an event beside normal.",
        example="runs/plant --file today.csv --channels flow",
        options=("file", *_PLACE),
        pretrained=False,
        from_run=True,
    ),
    "motifs": Kind(
        shows="Each motif's occurrences, laid over one another.",
        example="runs/plant --top 3 --channels flow",
        options=("file", "channels", "top"),
        pretrained=False,
        from_run=True,
    ),
    "clusters": Kind(
        shows="Each cluster's exemplar among its members, and where in a recording they lie.",
        example="runs/cycles --clusters 3",
        options=("file", "clusters", "window", "channels"),
        from_run=True,
    ),
    "explanation": Kind(
        shows="The spans that decided a series' label, beside the nearest known series.",
        example="runs/gestures --file new.csv --series 3",
        options=("file", *_PLACE),
        from_run=True,
    ),
}


def figure_of(
    kind: str, run: Run, data: Dataset | None, result: TaskResult | None = None, **options: Any
) -> Figure:
    """Draw a run's figure. `result` is the task's last answer on `data`, and gives defaults."""
    from prosar_cli.figures.choices import run_channels
    from prosar_cli.figures.style import name_subject

    module = import_module(f"prosar_cli.figures.{kind}")
    options = result.options | options if result else options

    if KINDS[kind].from_run:
        figure: Figure = module.from_run(run, data, result, **options)
    else:
        model = run.model("cpu")
        if data is not None and "channels" in KINDS[kind].options:
            options.setdefault("channels", run_channels(run, data, model))
        given = [] if data is None else [data]
        figure = getattr(module, f"plot_{kind}")(model, *given, **options)
    unfinished = KINDS[kind].pretrained and not run.finished
    name_subject(figure, f"{run.name} (unfinished)" if unfinished else run.name)
    return figure
