"""Readers, downstream tasks and benchmark protocols for time-series encoders."""

from prosar_eval.data import (
    BENCHMARKS,
    FORECASTING,
    NINE,
    UCR,
    UEA,
    Benchmark,
    Dataset,
    DatasetUnavailable,
    Demo,
    ReadOptions,
    Source,
    calendar,
    fetch,
    load,
    locate,
    make_demo,
    read,
)

__version__ = "0.1.0"

__all__ = [
    "BENCHMARKS",
    "FORECASTING",
    "NINE",
    "UCR",
    "UEA",
    "Benchmark",
    "Dataset",
    "DatasetUnavailable",
    "Demo",
    "ReadOptions",
    "Source",
    "calendar",
    "fetch",
    "load",
    "locate",
    "make_demo",
    "read",
]
