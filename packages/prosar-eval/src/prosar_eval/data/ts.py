"""The `.ts` format of the UEA and UCR archives."""

from collections.abc import Iterator
from pathlib import Path

from prosar_eval.data.cases import Line, case_labels, content_lines, parse_cases
from prosar_eval.data.dataset import Dataset
from prosar_eval.data.options import ReadOptions


def read_ts(path: Path, options: ReadOptions) -> Dataset:
    notes: list[str] = []
    labels: list[str] = []
    with content_lines(path, options) as lines:
        for _, text in lines:
            if text.lower() == "@data":
                break

        def cases() -> Iterator[Line]:
            for n, text in lines:
                body, _, label = text.rpartition(":")
                labels.append(label)
                yield n, body

        values = parse_cases(cases(), notes)
    return Dataset(values, labels=case_labels(labels), notes=tuple(notes))
