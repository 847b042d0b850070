"""The gallery's small charts, as SVG paths in whole numbers, which keeps the page small."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from prosar_cli.figures.choices import Channels, spell_time
from prosar_cli.figures.lines import Array, outline, stretches
from prosar_cli.figures.sample import Sample, percent
from prosar_cli.figures.style import note_if, short

# A chart's coordinates, which are whole numbers. It is shown about 250 pixels wide.
WIDTH = 600
HEIGHT = 90
_POINTS = 200
# These keep the page under a megabyte. A prototype and its matches fill two rows of four charts.
_MAX_PROTOTYPES = 24
_MATCHES = 7
_CLASSES_NAMED = 3


@dataclass(frozen=True)
class Lane:
    """One channel's line, and its lowest and highest value."""

    name: str
    path: str
    low: str
    high: str


@dataclass(frozen=True)
class Chart:
    """A prototype or a series. `segments` is the path of the shading, and empty for a prototype."""

    title: str
    detail: str
    lanes: list[Lane]
    first: str
    last: str
    segments: str = ""


@dataclass(frozen=True)
class Entry:
    """A prototype, and the nearest of the `count` instances that it matches best.

    `classes` are the shares of the labels among all of those, if they have any.
    """

    prototype: int
    share: str
    count: int
    classes: list[str]
    chart: Chart
    matches: list[Chart]


@dataclass(frozen=True)
class Gallery:
    entries: list[Entry]
    unit: str
    notes: list[str]


def make_gallery(sample: Sample, shown: Channels) -> Gallery:
    """The prototypes in use, the most used first."""
    used, total = int(np.count_nonzero(sample.shares)), len(sample.shares)
    order = sample.by_use[: min(used, _MAX_PROTOTYPES)]
    is_stream = sample.model.kind_ == "stream"
    notes = [
        sample.note,
        f"{used} of {total} prototypes are the best match of any.",
        note_if(len(order) < used, f"Showing the {len(order)} most used."),
        note_if(is_stream, "A window is matched by its shape, whatever its level."),
        shown.note,
    ]
    return Gallery([_entry(sample, k, shown) for k in order], sample.unit, [n for n in notes if n])


def _entry(sample: Sample, prototype: int, shown: Channels) -> Entry:
    model = sample.model
    # Prototypes are magnified alike, so that a flat one looks flat.
    spans = np.ptp(model.prototypes_[..., shown.positions], axis=1).max(axis=0)
    lanes = _lanes(model.prototypes_[prototype], shown, spans)
    chart = Chart(f"prototype {prototype}", "as learned", lanes, "step 0", str(model.window_ - 1))
    matches = [_match(sample, i, shown) for i in sample.nearest(prototype, _MATCHES)]
    members, labels = sample.members(prototype), sample.source.labels
    classes = [] if labels is None else _class_shares(labels[sample.series[members]])
    return Entry(
        prototype, percent(sample.shares[prototype]), len(members), classes, chart, matches
    )


def _class_shares(labels: Array) -> list[str]:
    """Such as ["running: 53%", "walking: 47%"]."""
    counts = Counter(labels[labels != ""].tolist())
    named = [(short(label), count) for label, count in counts.most_common(_CLASSES_NAMED)]
    if rest := counts.total() - sum(count for _, count in named):
        named.append(("others", rest))
    return [f"{name}: {percent(count / counts.total())}" for name, count in named]


def _match(sample: Sample, i: int, shown: Channels) -> Chart:
    values, mask, times = sample.values(i), sample.mask(i), sample.times(i)
    spans = np.rint(stretches(mask) * WIDTH / len(mask)).astype(int)
    step = "step " if sample.source.times is None else ""
    return Chart(
        sample.name(i).removeprefix("the "),
        f"distance {sample.found.distance[i]:.3g}, {percent(mask.mean())} in segments",
        _lanes(values, shown, np.zeros(len(shown))),
        first=step + spell_time(times[0]),
        last=spell_time(times[-1]),
        segments="".join(f"M{start} 0H{stop}V{HEIGHT}H{start}z" for start, stop in spans),
    )


def _lanes(values: Array, shown: Channels, least_spans: Array) -> list[Lane]:
    lanes = []
    for channel, name, least in zip(shown.positions, shown.names, least_spans, strict=True):
        column = values[:, channel]
        if np.isnan(column).all():
            lanes.append(Lane(name, "", "", "no values"))
            continue
        low, high = float(np.nanmin(column)), float(np.nanmax(column))
        heights = 0.5 + (column - (low + high) / 2) / (max(high - low, least) or 1)
        lanes.append(Lane(name, line_path(heights), *_apart(low, high)))
    return lanes


def line_path(heights: Array) -> str:
    """The path through `heights`, from 0 at the bottom to 1 at the top, broken where NaN."""
    steps = outline(heights, _POINTS)
    points = np.rint([(steps + 0.5) * WIDTH / len(heights), (1 - heights[steps]) * HEIGHT]).T
    pieces = []
    for start, stop in stretches(~np.isnan(heights[steps])):
        piece = points[start:stop].astype(int)
        # A line of no length has round ends, and so shows a lone value as a dot.
        moves = " ".join(map(str, np.diff(piece, axis=0).ravel())) or "0 0"
        pieces.append(f"M{piece[0, 0]} {piece[0, 1]}l{moves}")
    return "".join(pieces).replace(" -", "-")


def _apart(low: float, high: float) -> tuple[str, str]:
    """Both numbers, with enough digits to show the distance between them."""
    size = max(abs(low), abs(high))
    digits = 3 + int(np.log10(size / (high - low)).clip(0)) if high > low else 4
    digits = max(digits, len(str(int(size)))) if size < 1e7 else digits
    return f"{low:.{digits}g}", f"{high:.{digits}g}"
