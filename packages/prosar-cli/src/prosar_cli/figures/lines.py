"""Drawing series of any length, with gaps, against the data's own times."""

import math
from dataclasses import dataclass
from datetime import tzinfo
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from prosar_cli.figures.style import SHADE

Array = NDArray[Any]

# About one for each pixel of a figure's width.
_MAX_POINTS = 1500
# Up to this many steps, each gets a dot.
_FEW_STEPS = 24


@dataclass(frozen=True)
class Clock:
    """Where each step of a series lies on an axis, and how to label that axis."""

    positions: Array
    label: str
    dated: bool = False
    zone: tzinfo | None = None

    @classmethod
    def from_times(cls, times: pd.Index, *, counted: bool) -> Self:
        """For dates or numbers; `counted` says that the numbers only count the steps."""
        if isinstance(times, pd.DatetimeIndex):
            instants = times if times.tz is None else times.tz_convert(None)
            label = "" if times.tz is None else f"time ({times.tz})"
            days = dates.date2num(instants.to_numpy())  # type: ignore[no-untyped-call]
            return cls(days, label, True, times.tz)
        return cls(times.to_numpy(dtype=float), "step" if counted else "time")

    @property
    def edges(self) -> Array:
        """The borders of the steps, (steps + 1,)."""
        at = self.positions
        if len(at) == 1:
            return np.linspace(at[0] - 0.5, at[0] + 0.5, 2)
        ends = np.pad(at, 1, mode="reflect", reflect_type="odd")
        return np.asarray((ends[1:] + ends[:-1]) / 2)

    def mark(self, axes: Axes, *, ticks: int = 6) -> None:
        """Give `axes` this clock's range, ticks and label."""
        axes.set(xlim=self.edges[[0, -1]], xlabel=self.label)
        if self.dated:
            locator = dates.AutoDateLocator(self.zone, minticks=2, maxticks=ticks + 1)  # type: ignore[no-untyped-call]
            axes.xaxis.set_major_locator(locator)
            axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, self.zone))  # type: ignore[no-untyped-call]
        else:
            whole = bool((self.positions % 1 == 0).all())
            axes.xaxis.set_major_locator(MaxNLocator(ticks, integer=whole, steps=[1, 2, 5, 10]))


def outline(values: Array, points: int) -> Array:
    """The steps to draw, by min-max decimation, which loses no spike."""
    if len(values) <= points:
        return np.arange(len(values))
    size = math.ceil(2 * len(values) / points)
    stretches = np.pad(values, (0, -len(values) % size), mode="edge").reshape(-1, size)
    missing = np.isnan(stretches)
    low = np.where(missing, np.inf, stretches).argmin(axis=1)
    high = np.where(missing, -np.inf, stretches).argmax(axis=1)
    steps = np.stack([low, high]) + size * np.arange(len(stretches))
    return np.unique(steps.clip(max=len(values) - 1))


def draw(axes: Axes, positions: Array, values: Array, **style: Any) -> Line2D:
    """A line that breaks at missing values, with a dot where a value has no neighbour."""
    steps = outline(values, _MAX_POINTS)
    present = np.pad(~np.isnan(values[steps]), 1)
    isolated = ~(present[:-2] | present[2:])
    dots = present[1:-1] & (isolated | (len(values) <= _FEW_STEPS))
    if dots.any():
        style = {"marker": "o", "markersize": 2, "markevery": dots.tolist(), **style}
    return axes.plot(positions[steps], values[steps], **style)[0]


def only(values: Array, mask: Array) -> Array:
    return np.where(mask, values, np.nan)


def stretches(mask: Array) -> Array:
    """The (start, stop) of each run of True, (runs, 2)."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def shade(axes: Axes, clock: Clock, mask: Array, *, colour: str = SHADE) -> None:
    """Colour the background of the steps in `mask`."""
    spans = [(start, stop - start) for start, stop in clock.edges[stretches(mask)]]
    axes.broken_barh(
        spans, (0, 1), transform=axes.get_xaxis_transform(), color=colour, linewidth=0, zorder=0
    )


def few_ticks(axes: Axes) -> None:
    axes.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
