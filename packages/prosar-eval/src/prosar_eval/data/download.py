"""Checked downloads."""

from pathlib import Path

from prosar_eval.data.registry import Benchmark


class DatasetUnavailable(OSError):
    """A named dataset is not on this machine and could not be downloaded."""


def download(benchmark: Benchmark, target: Path) -> Path:
    raise DatasetUnavailable(f"{benchmark.name} is not here; put it at {target}")
