"""From a run to one of its figures, for `viz` and the report alike."""

from importlib import import_module
from typing import Any

from matplotlib.figure import Figure

from prosar_cli.figures.style import name_subject
from prosar_cli.runs import Run
from prosar_eval import Dataset


def figure_of(kind: str, run: Run, data: Dataset | None, options: dict[str, Any]) -> Figure:
    """Call the module's `plot_KIND`, or its `from_run` if it needs more than the run's model."""
    module = import_module(f"prosar_cli.figures.{kind}")
    given = [] if data is None else [data]
    if hasattr(module, "from_run"):
        figure: Figure = module.from_run(run, *given, **options)
    else:
        figure = getattr(module, f"plot_{kind}")(run.model("cpu"), *given, **options)
    name_subject(figure, run.name if run.finished else f"{run.name} (unfinished)")
    return figure
