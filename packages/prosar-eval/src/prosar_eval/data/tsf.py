"""The `.tsf` format of the Monash forecasting archive."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import pandas as pd

from prosar_eval.data.cases import Line, case_labels, content_lines, parse_cases, read_tags
from prosar_eval.data.dataset import Dataset
from prosar_eval.data.messages import quoted
from prosar_eval.data.options import ReadOptions

_STEPS = {"seconds": "s", "minutes": "min", "minutely": "min", "half_hourly": "30min"}
_STEPS |= {"hours": "h", "hourly": "h", "daily": "D", "weekly": "7D"}
_STEPS |= {"monthly": "MS", "quarterly": "3MS", "yearly": "12MS"}


def read_tsf(path: Path, options: ReadOptions) -> Dataset:
    options.refuse_columns()
    heads: list[tuple[int, list[str], int]] = []

    def cases(lines: Iterator[Line]) -> Iterator[Line]:
        for number, text in lines:
            *head, case = text.split(":")
            if len(head) != len(kinds):
                raise ValueError(f"line {number} is not {len(kinds)} attribute(s) and a series")
            heads.append((number, head, case.count(",") + 1))
            yield number, case

    with content_lines(path, options) as lines:
        tags = read_tags(lines)
        kinds = tags.get("attribute", [])[1::2]
        values = parse_cases(cases(lines), [])
    names = [at for at, kind in enumerate(kinds) if kind != "date"]
    ids = tuple(map(str, case_labels(["/".join(h[at] for at in names) for _, h, _ in heads])))
    times, step = None, None
    if "date" in kinds and tags.get("frequency"):
        count, unit = re.findall(r"^(\d*)_?(.*)", word := tags["frequency"][0].lower())[0]
        if unit not in _STEPS:
            raise ValueError(f"@frequency {quoted(word)} is none of {', '.join(_STEPS)}")
        step, dates = count + _STEPS[unit], cache(_dates)
        times = []
        for number, head, length in heads:
            try:
                times.append(dates(start := head[kinds.index("date")], length, step))
            except ValueError:
                raise ValueError(f"line {number}: {quoted(start)} is no start date") from None
    return Dataset(
        values, ids=ids if names else None, times=tuple(times or ()) or None, frequency=step
    )


def _dates(start: str, length: int, step: str) -> pd.DatetimeIndex:
    first = pd.Timestamp(re.sub(r" (\d\d)-(\d\d)-", r" \1:\2:", start))
    first = first.replace(day=1) if step.endswith("MS") else first
    return pd.date_range(first, periods=length, freq=step, unit="s")
