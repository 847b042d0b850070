"""Each motif's occurrences, laid over one another."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from prosar_cli.figures import choices, lines, style
from prosar_cli.figures.sample import series_name
from prosar_cli.runs import Run
from prosar_cli.runs.tasks import TaskResult
from prosar_eval import Dataset, read
from prosar_eval.tasks.encoders import encoder_channels
from prosar_models import ProSAR

_MOTIFS_SHOWN = 6
_OCCURRENCES_SHOWN = 30
_CHANNELS_SHOWN = 3
_TIMES_NAMED = 2


def from_run(run: Run, data: Any, result: TaskResult | None, **options: Any) -> Figure:
    """Draw the command's own answer, or else search now."""
    if result is not None and result.frames:
        return _draw(read(data), result.frames["occurrences"], **options)
    return plot_motifs(ProSAR(device="cpu"), data, **options)


def plot_motifs(
    model: ProSAR, data: Any, *, top: int = 4, channels: Sequence[choices.Key] | None = None
) -> Figure:
    """Draw the `top` motifs of `data`, six at most, a row each.

    By default the `channels` are those in which the best motif is plainest.
    """
    dataset = encoder_channels(model, data)
    return _draw(dataset, model.motifs(dataset, top=top), top=top, channels=channels)


@style.styled
def _draw(
    dataset: Dataset,
    found: pd.DataFrame,
    *,
    top: int = 4,
    channels: Sequence[choices.Key] | None = None,
) -> Figure:
    groups = [group for _, group in found.groupby("motif")][: min(top, _MOTIFS_SHOWN)]
    if not groups:
        return style.new_figure(8, 1, "No motif", ["No shape recurs more often than by chance."])
    cuts = [_aligned(dataset, group) for group in groups]
    means = [cut.mean(axis=0) for cut in cuts]
    explained = np.ma.filled(means[0].var(axis=0) / cuts[0].var(axis=(0, 1)), 0)
    wanted = channels or sorted(np.argsort(-explained)[:_CHANNELS_SHOWN].tolist())
    shown = choices.named_channels(dataset, wanted)
    notes = [
        f"Up to {_OCCURRENCES_SHOWN} occurrences, each less its own level and stretched to the "
        "usual length, and their mean in blue.",
        *(f"Motif {n} is plainest at {_times(dataset, group)}." for n, group in enumerate(groups)),
        shown.note,
    ]
    figure = style.new_figure(min(10, 4 + 2 * len(shown)), 1.2 + 1.7 * len(groups), "Motifs", notes)
    panels = figure.subplots(len(groups), len(shown), squeeze=False)
    for motif, (row, cut, mean) in enumerate(zip(panels, cuts, means, strict=True)):
        for axes, channel, name in zip(row, shown.positions, shown.names, strict=True):
            axes.plot(cut[..., channel].T, color=style.FAINT, linewidth=0.6)
            axes.plot(mean[:, channel], color=style.BLUE, linewidth=1.8)
            axes.set(
                title=f"motif {motif}: {style.literal(name)}", xlabel="step" * (cut is cuts[-1])
            )
            lines.few_ticks(axes)
        row[0].set_ylabel(f"{len(groups[motif]):,} times")
    figure.align_ylabels()
    return figure


def _aligned(dataset: Dataset, group: pd.DataFrame) -> np.ma.MaskedArray:
    """Some occurrences at the median length, less their levels: (occurrences, steps, channels)."""
    some = group.iloc[:: -(-len(group) // _OCCURRENCES_SHOWN)]
    length = int((group.end - group.start).median()) + 1
    steps = np.linspace(some.start, some.end, length, axis=1).round().astype(int)
    cut = np.ma.masked_invalid(dataset.values[some.series.to_numpy()[:, None], steps])
    return np.ma.asarray(cut - cut.mean(axis=1, keepdims=True))


def _times(dataset: Dataset, group: pd.DataFrame) -> str:
    """Where the closest occurrences begin."""
    places = []
    for series, start in group.nsmallest(_TIMES_NAMED, "distance")[["series", "start"]].to_numpy():
        time, name = choices.times_of(dataset, series)[start], series_name(dataset, series)
        places.append(
            f"{'step ' * (not dataset.has_dates)}{time}" + (f" of {name}" if name else "")
        )
    return " and ".join(places)
