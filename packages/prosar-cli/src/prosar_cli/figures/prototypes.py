"""The time-domain prototypes beside the real segments that they match (the paper's Figure 4)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from prosar_cli.figures.choices import Key, pick_channels
from prosar_cli.figures.lines import Array, Clock, draw, few_ticks, only, shade
from prosar_cli.figures.sample import Sample, percent, prototype_clock
from prosar_cli.figures.style import BLUE, GREY, INK, literal, new_figure, note_if, styled
from prosar_models import ProSAR

_TOP = 6  # as many as fit on a page
_MAX_TOP = 32  # the whole bank of the paper
_NEAREST = 3
_BLOCKS = 2 + _NEAREST  # a lane has the early and the final prototype, and then its matches
_PITCH = 1.1  # from one block of a lane to the next, in windows


@styled
def plot_prototypes(
    model: ProSAR, data: Any, *, channels: Sequence[Key] | None = None, top: int | None = None
) -> Figure:
    """Draw the most used prototypes, early and final, each with its nearest real segments.

    Parameters
    ----------
    model : a fitted `ProSAR`
    data : anything that `prosar_eval.read` accepts
    channels : names or positions, optional
        By default three in which the prototypes vary most and differ from each other.
    top : int, optional
        How many prototypes to draw; six by default.
    """
    top = _TOP if top is None else top
    if not 1 <= top <= _MAX_TOP:
        raise ValueError(f"a figure has room for 1 to {_MAX_TOP} prototypes, got {top}")
    sample = Sample.from_data(model, data)
    shown = pick_channels(sample.data, channels, model)
    order, early = sample.by_use[:top], model.early()
    notes = [
        f"Each prototype, and the {sample.unit} nearest to it with their semantic segments shaded.",
        note_if(
            model.kind_ == "stream",
            "Windows are matched by shape, so each line is drawn less its own mean.",
        ),
        f"These {len(order)} of {len(model.prototypes_)} prototypes are the best match of "
        f"{percent(sample.shares[order].sum())} of the {sample.unit}.",
        sample.note,
        shown.note,
    ]
    lane = 0.85 if len(shown) == 1 else 0.5
    height = 1.1 + len(order) * (0.35 + lane * len(shown))
    figure = new_figure(11, height, "Time-domain prototypes, by use", notes)
    grid = figure.subplots(len(order) * len(shown), squeeze=False).reshape(len(order), -1)
    starts = np.arange(_BLOCKS) * _PITCH * model.window_
    for lanes, prototype in zip(grid, order, strict=True):
        nearest = sample.nearest(prototype, _NEAREST)
        _name_blocks(lanes[0], starts, sample, prototype, nearest)
        for axes, channel, name in zip(lanes, shown.positions, shown.names, strict=True):
            at = prototype_clock(model).positions
            for start, stage, colour in zip(starts, (early, model), (GREY, INK), strict=False):
                values = _as_matched(model, stage.prototypes_[prototype, :, channel])
                draw(axes, start + at, values, color=colour, linewidth=1.7 if stage is model else 1)
            for start, i in zip(starts[2:], nearest, strict=False):
                values, mask = _as_matched(model, sample.values(i)[:, channel]), sample.mask(i)
                steps = start + np.arange(len(values))
                shade(axes, Clock(steps, ""), mask)
                draw(axes, steps, values, color=GREY, linewidth=0.6)
                draw(axes, steps, only(values, mask), color=BLUE, linewidth=1)
            axes.set_ylabel(literal(name, width=14), rotation=0, ha="right", va="center")
            axes.set(
                xlim=(-0.5 - 0.03 * model.window_, starts[-1] + model.window_),
                xticks=[],
                ymargin=0.1,
            )
            axes.spines["bottom"].set_visible(False)
            few_ticks(axes)
    _count_steps(grid[-1, -1], starts, model.window_)
    figure.align_ylabels()
    return figure


def _as_matched(model: ProSAR, values: Array) -> Array:
    if model.kind_ != "stream" or np.isnan(values).all():
        return values
    return np.asarray(values - np.nanmean(values))


def _name_blocks(
    axes: Axes, starts: Array, sample: Sample, prototype: int, nearest: list[int]
) -> None:
    share = percent(sample.shares[prototype])
    matches = [sample.name(i) for i in nearest] or [f"none of the {sample.unit}"]
    names = ["early in training", f"prototype {prototype}: {share}", *matches]
    for block, (start, name) in enumerate(zip(starts, names, strict=False)):
        look: dict[str, Any] = (
            {"fontweight": "bold"} if block == 1 else {"fontsize": 7.5, "color": GREY}
        )
        place: dict[str, Any] = {
            "xycoords": axes.get_xaxis_transform(),
            "textcoords": "offset points",
        }
        axes.annotate(literal(name, width=32), (start, 1), (0, 3), **place, **look)
    axes.set_title(" ", pad=12)  # room between one prototype and the next


def _count_steps(axes: Axes, starts: Array, window: int) -> None:
    ticks = (starts[:, None] + [0, window - 1]).ravel()
    axes.set_xticks(ticks, ["0", f"{window - 1}"] * len(starts))
    axes.set_xlabel("step")
    for place, label in enumerate(axes.get_xticklabels()):
        label.set_horizontalalignment("right" if place % 2 else "left")
