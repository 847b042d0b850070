"""t-SNE of the embeddings and the latent prototypes (the paper's Figure 5)."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

from prosar_cli.figures.choices import spell_time
from prosar_cli.figures.lines import Array
from prosar_cli.figures.sample import Sample
from prosar_cli.figures.style import (
    BLUE,
    COLOURS,
    FAINT,
    INK,
    add_legend,
    new_figure,
    short,
    styled,
)
from prosar_models import ProSAR

_MARKERS = "os^DvPX"  # one more than the colours, so that classes differ in both
_MAX_CLASSES = 20  # as many as the legend has room for
_PERPLEXITY = 30  # scikit-learn's default
_ITERATIONS = 500  # half its default: the maps have only a few hundred points


@styled
def plot_latent(model: ProSAR, data: Any) -> Figure:
    """Map the embeddings of `data` and the latent prototypes, early in training and at its end.

    Points are coloured by label; those of one unlabelled recording by time.
    """
    sample = Sample.from_data(model, data)
    labels = _labels(sample)
    notes = [
        "t-SNE keeps neighbours together; the axes and the distances between groups mean nothing, "
        "and each map is laid out on its own.",
        "" if labels is None else "Labels only colour the points: pretraining never saw them.",
        sample.note,
    ]
    figure = new_figure(10.5, 5.3, "Embeddings and latent prototypes", notes)
    panels = figure.subplots(1, 2)
    stages = {"Early in training": model.early(), "At the end of training": model}
    for axes, (title, stage) in zip(panels, stages.items(), strict=True):
        points = _map(np.concatenate([stage.project(sample.x), stage.latent_prototypes_]))
        instances, prototypes = np.split(points, [len(sample)])
        entries: list[tuple[Artist, str]] = []
        if labels is not None:
            entries = _draw_classes(axes, instances, labels)
        elif len(sample.source) == 1 and len(sample) > 1:
            dots = axes.scatter(*instances.T, c=sample.start, s=16, cmap="viridis", linewidths=0)
            if stage is model:
                _add_time_bar(figure, dots, sample)
        else:
            entries = [(axes.scatter(*instances.T, color=BLUE, s=16, linewidths=0), sample.unit)]
        stars = axes.scatter(*prototypes.T, marker="*", s=90, color="none", edgecolors=INK, lw=0.8)
        axes.set(title=title, xticks=[], yticks=[], xmargin=0.05)
        axes.spines[:].set_visible(True)
    add_legend(figure, [(stars, "latent prototype"), *entries], loc="outside right center")
    return figure


def _map(vectors: Array) -> Array:
    from sklearn.manifold import TSNE  # slow to import, and only this figure needs it

    perplexity = min(_PERPLEXITY, (len(vectors) - 1) / 3)
    # The default start, from principal components, fails on a collapsed model's equal vectors.
    tsne = TSNE(perplexity=perplexity, init="random", max_iter=_ITERATIONS, random_state=0)
    return np.asarray(tsne.fit_transform(vectors))


def _labels(sample: Sample) -> Array | None:
    """Each instance's label, or the commonest of its steps' labels; "" where it has none."""
    source = sample.source
    if source.labels is not None:
        return np.asarray(source.labels[sample.series])
    if source.step_labels is None:
        return None
    labels = []
    for series, start in zip(sample.series, sample.start, strict=True):
        steps = pd.Series(source.step_labels[series, start : start + sample.model.window_])
        commonest = next(iter(steps[steps != ""].mode()), "")
        labels.append(commonest if isinstance(commonest, str) else f"{commonest:g}")
    return np.array(labels)


def _draw_classes(axes: Axes, points: Array, labels: Array) -> list[tuple[Artist, str]]:
    x, y = points.T
    names, counts = np.unique(labels[labels != ""], return_counts=True)
    common = names[np.argsort(-counts, kind="stable")[:_MAX_CLASSES]].tolist()
    entries: list[tuple[Artist, str]] = []
    numbers = all(name.isdecimal() for name in common)
    for i, name in enumerate(sorted(common, key=float if numbers else str)):
        colour, marker = COLOURS[i % len(COLOURS)], _MARKERS[i % len(_MARKERS)]
        dots = axes.scatter(x[labels == name], y[labels == name], 20, colour, marker=marker, lw=0)
        entries.append((dots, short(name)))
    if (rest := ~np.isin(labels, common)).any():
        dots = axes.scatter(x[rest], y[rest], 12, FAINT, lw=0, zorder=0)
        entries.append((dots, "other" if len(names) > len(common) else "no label"))
    return entries


def _add_time_bar(figure: Figure, dots: ScalarMappable, sample: Sample) -> None:
    bar = figure.colorbar(dots, label="start of the window", aspect=35)
    ticks = np.unique(np.linspace(0, len(sample) - 1, 5).astype(int))
    bar.set_ticks(sample.start[ticks], labels=[spell_time(sample.times(i)[0]) for i in ticks])
