"""The `.ts` format of the UEA and UCR archives."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from prosar_eval.data.cases import Line, case_labels, content_lines, parse_cases, read_tags
from prosar_eval.data.dataset import Dataset
from prosar_eval.data.limits import all_missing
from prosar_eval.data.messages import quoted
from prosar_eval.data.options import ReadOptions
from prosar_eval.data.tables.cells import TEXT, Table
from prosar_eval.data.tables.placing import place_in_time, spread
from prosar_eval.data.tables.stamps import parse_stamps

_CHANNEL_BREAK = re.compile(r":(?![^()]*\))")
_POINT = re.compile(r"\(([^()]*),([^(),]*)\)")


def read_ts(path: Path, options: ReadOptions) -> Dataset:
    options.refuse_columns()
    labels: list[str] = []
    notes: list[str] = []
    with content_lines(path, options) as lines:
        tags = read_tags(lines)
        if _is_set(tags, "classlabel") or _is_set(tags, "targetlabel"):
            lines = _without_labels(lines, labels)
        if _is_set(tags, "timestamps"):
            dataset = _stamped(lines, options, notes)
        else:
            dataset = Dataset(parse_cases(lines, notes))
    if labels:
        dataset = replace(
            dataset, labels=case_labels(labels), regression=_is_set(tags, "targetlabel")
        )
    _compare_with_tags(dataset, tags, notes)
    return replace(dataset, notes=tuple(notes))


def _is_set(tags: dict[str, list[str]], name: str) -> bool:
    word = (tags.get(name) or ["false"])[0].lower()
    if word not in ("true", "false"):
        raise ValueError(f"@{name} must be true or false, not {quoted(word)}")
    return word == "true"


def _without_labels(lines: Iterator[Line], labels: list[str]) -> Iterator[Line]:
    for number, text in lines:
        case, colon, label = text.rpartition(":")
        if not colon or label.count(",") > 1:
            raise ValueError(f"line {number} does not end in a colon and a label; is it cut short?")
        labels.append(label)
        yield number, case


def _compare_with_tags(dataset: Dataset, tags: dict[str, list[str]], notes: list[str]) -> None:
    channels = dataset.values.shape[2]
    declared = ["1"] if _is_set(tags, "univariate") else tags.get("dimensions", [])
    if declared and declared[0] != str(channels):
        raise ValueError(
            f"the header declares {quoted(declared[0])} channels but the series have {channels}; "
            "check @dimensions, @univariate and @classLabel"
        )
    length = tags.get("serieslength", [])
    if _is_set(tags, "equallength") and length and length[0] != str(dataset.values.shape[1]):
        notes.append(f"@seriesLength says {quoted(length[0])}; the series' own lengths are used")
    classes = tags.get("classlabel", [])[1:]
    if classes and dataset.labels is not None:
        known = {"", *np.strings.lower(case_labels(classes))}
        if odd := [label for label in np.unique(dataset.labels) if label.lower() not in known]:
            notes.append(f"the label {quoted(odd[0])} is not among those that @classLabel lists")


def _stamped(lines: Iterator[Line], options: ReadOptions, notes: list[str]) -> Dataset:
    """Cases of (time, value) pairs, placed on a grid as the rows of a table are."""
    points: list[tuple[int, int, int, str, str]] = []
    channels = 0
    for series, (number, text) in enumerate(lines):
        parts = _CHANNEL_BREAK.split(text)
        channels, before = channels or len(parts), len(points)
        for channel, part in enumerate(parts):
            points += [
                (number, series, channel, t.strip(), v.strip()) for t, v in _POINT.findall(part)
            ]
        if len(parts) != channels or len(points) == before or _POINT.sub("", text).strip(",: \t"):
            raise ValueError(f"line {number} is not {channels} channel(s) of (time,value) pairs")
    if not points:
        raise ValueError("there are no series after @data")
    frame = pd.DataFrame(points, columns=["line", "series", "channel", "time", "value"])
    text_frame = frame.set_index("line")[["time", "value"]].astype(TEXT)
    table = Table(text_frame, replace(options, decimal="."), notes, delimiter=",")
    codes = frame["series"].to_numpy()
    stamps = parse_stamps(table, ["time"], codes)
    # The channels' points at one time make one row. A time that a channel repeats makes another.
    frame["time"] = stamps
    frame["repeat"] = frame.groupby(["series", "channel", "time"]).cumcount()
    row = frame.groupby(["series", "time", "repeat"]).ngroup().to_numpy()
    first = np.unique(row, return_index=True)[1]
    cells = all_missing(1, len(first), channels)[0]
    cells[row, frame["channel"]] = table.numbers("value")
    table, codes = Table(text_frame.iloc[first], options, notes, delimiter=","), codes[first]
    rows, cells, grid = place_in_time(table, stamps[first], codes, cells, channels)
    values = spread(cells, codes[rows], grid.position)
    return Dataset(values, times=grid.times, frequency=grid.frequency)
