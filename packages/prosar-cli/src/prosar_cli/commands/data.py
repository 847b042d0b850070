"""`prosar data`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Typer

from prosar_cli.options import Data, Reading, grouped

if TYPE_CHECKING:
    from prosar_eval import Dataset
    from prosar_eval.data.blocks import Floats

_SHOWN = 20

app = Typer(rich_markup_mode=None)


@app.callback()
def _group() -> None:
    """List, download and inspect datasets.

    \b
    Example:
      prosar data inspect plant.csv
    """


@app.command("list")
def list_datasets() -> None:
    """Show the named datasets, and which are on this machine.

    \b
    Example:
      prosar data list
    """
    from prosar_cli.output.terminal import Table, show
    from prosar_eval import BENCHMARKS, locate

    rows = [
        [name, b.archive, "built in" if b.archive == "demo" else str(locate(name) or "to download")]
        for name, b in BENCHMARKS.items()
    ]
    show(Table("Named datasets", ["name", "archive", "where"], rows, labels=3))


@app.command()
def fetch(
    names: Annotated[
        list[str], Argument(metavar="NAME...", help="Datasets' names, or uea, forecast or nine.")
    ],
) -> None:
    """Download named datasets into the cache.

    \b
    Example:
      prosar data fetch etth1 Cricket
    """
    import prosar_eval
    from prosar_cli.experiments.suites import members
    from prosar_cli.output.terminal import complain, download_progress, explain, say

    wanted = dict.fromkeys(name for text in names for name in members(text))
    missing, progress = [], download_progress()
    for name in wanted:
        try:
            place = "built in" if name == "demo" else prosar_eval.fetch(name, progress=progress)
            say(f"{name}: {place}")
        except (OSError, ValueError) as error:
            if len(wanted) == 1:
                raise
            complain(explain(error))
            missing.append(name)
    if missing:
        raise OSError(f"could not fetch {', '.join(missing)}")


@app.command()
@grouped
def inspect(data: Data, *, reading: Reading) -> None:
    """Show how a file is read: series, times, channels, labels and each decision.

    \b
    Example:
      prosar data inspect plant.csv --time when --dayfirst
    """
    from prosar_cli.runs.configuration import DataSpec

    source = DataSpec.parse(data, reading.given()).load()
    if source.test is None:
        _describe(source.name, source.train)
    else:
        _describe(f"{source.name}, training split", source.train)
        _describe(f"{source.name}, test split", source.test)


def _describe(title: str, dataset: Dataset) -> None:
    import numpy as np

    from prosar_cli.output.terminal import Table, note, show

    shortest, longest = dataset.lengths.min(), dataset.lengths.max()
    facts = {
        "series": f"{len(dataset):,}",
        "steps": f"{longest:,}" if shortest == longest else f"{shortest:,} to {longest:,}",
        "channels": f"{dataset.values.shape[2]:,}",
    }
    if dataset.ids is not None:
        facts["ids"] = _some(list(dataset.ids))
    if dataset.times is not None:
        first, last = min(t[0] for t in dataset.times), max(t[-1] for t in dataset.times)
        facts |= {"times": f"{first} to {last}", "frequency": str(dataset.frequency)}
    for name, labels in (("labels", dataset.labels), ("step labels", dataset.step_labels)):
        if labels is not None:
            if labels.ndim == 2:  # without the padding of short series
                labels = labels[np.arange(labels.shape[1]) < dataset.lengths[:, None]]
            counts = zip(*np.unique(labels, return_counts=True), strict=True)
            named = {"unlabelled" if str(v) in ("", "nan") else v: n for v, n in counts}
            facts[name] = _some([f"{label} ({count:,})" for label, count in named.items()])
    show(Table(title, ["read as", ""], list(facts.items()), labels=2))

    shown = dataset.values[:, :, :_SHOWN]
    steps = int(dataset.lengths.sum())
    rows = [
        [str(dataset.columns[i] if dataset.columns else i), *_summary(shown[:, :, i], steps)]
        for i in range(shown.shape[2])
    ]
    heading = "Channels" if shown.shape == dataset.values.shape else f"The first {_SHOWN} channels"
    show(Table(heading, ["name", "lowest", "mean", "highest", "missing"], rows))
    note(dataset.notes)


def _summary(channel: Floats, steps: int) -> list[str]:
    import numpy as np

    present = ~np.isnan(channel)
    if not (count := int(present.sum())):
        return ["", "", "", f"{steps:,}"]
    mean = channel.sum(where=present, dtype=float) / count
    figures = np.fmin.reduce(channel, axis=None), mean, np.fmax.reduce(channel, axis=None)
    return [*(f"{figure:.6g}" for figure in figures), f"{steps - count:,}"]


def _some(items: list[str]) -> str:
    rest = f" and {len(items) - _SHOWN:,} more" if len(items) > _SHOWN else ""
    return ", ".join(items[:_SHOWN]) + rest
