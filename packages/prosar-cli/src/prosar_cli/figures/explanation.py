"""The spans that decided a label, beside the training series that they resemble."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from prosar_cli.figures.choices import Key, Moment, pick_channels, pick_series, pick_step, times_of
from prosar_cli.figures.lines import Array, Clock, draw, few_ticks
from prosar_cli.figures.sample import series_name
from prosar_cli.figures.style import INK, literal, new_figure, note_if, short, styled
from prosar_cli.runs import Run
from prosar_cli.runs.tasks import TaskResult, check_classifier, kept_classifier
from prosar_eval import Classifier, Dataset, encoder_channels
from prosar_eval.tasks.classification.explanation import explain
from prosar_eval.tasks.classification.head import Embedded
from prosar_models import ProSAR


@styled
def plot_explanation(
    classifier: Classifier,
    data: Any,
    *,
    series: Key = 0,
    start: Moment | None = None,
    channels: Sequence[Key] | None = None,
) -> Figure:
    """Shade one series by `Classifier.explain`, above the nearest known series of two classes.

    Of a longer recording, it takes the span from `start` on.
    """
    model: Any = classifier.model_
    head, data = classifier.head_, encoder_channels(model, data)
    number = pick_series(data, series)
    one, chosen = data.take([number]), pick_channels(data, channels, model)
    if start is not None or one.lengths[0] > head.length_range[1]:
        first = 0 if start is None else pick_step(times_of(one, 0), start)
        one = one.rows(first, first + int(np.median(head.landmarks.lengths)))
    (probabilities,), (unfamiliar,) = classifier.assess(one)
    best = np.argsort(-probabilities)[:2]
    names = list(map(short, classifier.classes_))
    own = Embedded.from_data(model, one)
    distances = head.nearest(own)[0]
    known_classes = head.scores(model, head.landmarks)[0].argmax(axis=1)
    # Sorted by class first, so that the nearest series of that class leads.
    nearest = [np.lexsort([distances, known_classes != code])[0] for code in best]
    shown = own + head.landmarks[np.array(nearest)]
    effects = explain(head, model, shown.series)
    titles = [
        f"{series_name(data, number) or 'the series'}: labelled {names[best[0]]}, with probability "
        f"{probabilities[best[0]]:.2f}",
        f"the nearest known series of {names[best[0]]}",
        f"the nearest known series of {names[best[1]]}, the runner-up",
    ]
    notes = [
        "Red spans speak for a series' label and blue ones against it: the shade is how far the "
        "label's lead falls when a straight line replaces the span.",
        note_if(unfamiliar, "This series is unlike all that were learned from."),
        chosen.note,
    ]
    figure = new_figure(9, 5.5, "What decided the label", notes)
    panels = figure.subplots(3, len(chosen), sharey="col", squeeze=False)
    for row, (values, effect, length) in enumerate(
        zip(shown.series, effects, shown.lengths, strict=True)
    ):
        clock = Clock(np.arange(length), "step" if row == 2 else "")
        for axes, position, name in zip(panels[row], chosen.positions, chosen.names, strict=True):
            draw(axes, clock.positions, values[:length, position], color=INK)
            _shade_by_effect(axes, effect[:length])
            axes.set(ylabel=literal(name), ylim=_range(shown.series[..., position]))
            clock.mark(axes, ticks=4)
            few_ticks(axes)
        panels[row, 0].set_title(literal(titles[row], width=90 // len(chosen)), loc="left")
    return figure


def _shade_by_effect(axes: Axes, effect: Array) -> None:
    # Only the paler half of the colours is used, so that the line stays visible.
    limit = 2 * np.abs(effect).max() or 1
    whole_panel: dict[str, Any] = {"extent": (0, 1, 0, 1), "transform": axes.transAxes}
    axes.imshow(effect[None], "RdBu_r", vmin=-limit, vmax=limit, aspect="auto", **whole_panel)


def _range(values: Any) -> tuple[float, float]:
    known = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
    margin = 0.05 * np.ptp(known) or 1
    return known.min() - margin, known.max() + margin


def from_run(run: Run, data: Dataset, result: TaskResult | None, **options: Any) -> Figure:
    """Draw with the classifier that last labelled `data`, or else with the one that is kept."""
    if result is None or not result.saved:
        check_classifier(run)
        classifier = kept_classifier(run, run.model("cpu"))
    else:
        tuned = result.saved.get("fine-tuned")
        model = ProSAR.load(tuned, device="cpu") if tuned else run.model("cpu")
        classifier = Classifier.load(result.saved["classifier"], model)
    return plot_explanation(classifier, data, **options)
