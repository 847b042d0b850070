"""Each motif's occurrences, laid over one another."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from prosar_cli.figures import choices, lines, style
from prosar_cli.runs import Run
from prosar_cli.runs.tasks import TaskResult
from prosar_eval.tasks.arrays import Scaling
from prosar_eval.tasks.encoders import encoder_channels
from prosar_models import ProSAR

_MOTIFS_SHOWN, _OCCURRENCES_SHOWN, _CHANNELS_SHOWN = 6, 30, 3


def from_run(run: Run, data: Any, result: TaskResult | None, **options: Any) -> Figure:
    return plot_motifs(ProSAR(device="cpu"), data, **options)


@style.styled
def plot_motifs(
    model: ProSAR, data: Any, *, top: int = 4, channels: Sequence[choices.Key] | None = None
) -> Figure:
    """Draw the `top` motifs of `data`, six at most, a row each.

    By default the `channels` are those in which the best motif is plainest.
    """
    dataset = encoder_channels(model, data)
    found = model.motifs(dataset, top=top)
    groups = [group for _, group in found.groupby("motif")][:_MOTIFS_SHOWN]
    if not groups:
        return style.new_figure(8, 1, "No motif", ["No shape recurs more often than by chance."])
    cuts = []
    for group in groups:
        some = group.iloc[:: -(-len(group) // _OCCURRENCES_SHOWN)]
        cut = np.array([dataset.values[s, a : b + 1] for s, a, b in some.iloc[:, 1:4].to_numpy()])
        cuts.append(cut - np.ma.masked_invalid(cut).mean(axis=1, keepdims=True).filled(0))
    means = [np.ma.masked_invalid(cut).mean(axis=0).filled(np.nan) for cut in cuts]
    plainness = np.nansum(means[0] ** 2, axis=0) / Scaling.of(cuts[0]).spread ** 2
    wanted = channels or sorted(np.argsort(-plainness)[:_CHANNELS_SHOWN].tolist())
    shown = choices.pick_channels(dataset, wanted, model)
    notes = [
        f"Up to {_OCCURRENCES_SHOWN} occurrences, each less its own level, and their mean in blue.",
        shown.note,
    ]
    figure = style.new_figure(min(10, 4 + 2 * len(shown)), 1.2 + 1.5 * len(groups), "Motifs", notes)
    panels = figure.subplots(len(groups), len(shown), squeeze=False)
    for motif, (row, cut, mean) in enumerate(zip(panels, cuts, means, strict=True)):
        for axes, channel, name in zip(row, shown.positions, shown.names, strict=True):
            axes.plot(cut[..., channel].T, color=style.FAINT, linewidth=0.6)
            axes.plot(mean[:, channel], color=style.BLUE, linewidth=1.8)
            axes.set(title=style.literal(name) * (motif == 0), xlabel="step" * (cut is cuts[-1]))
            lines.few_ticks(axes)
        row[0].set_ylabel(f"motif {motif}\n{len(groups[motif]):,} times")
    figure.align_ylabels()
    return figure
