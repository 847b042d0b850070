"""Files, tables, arrays and named benchmarks, all read into one `Dataset`."""

from prosar_eval.data.absurd import plausible_limits, without_absurd
from prosar_eval.data.dataset import Dataset, MissingColumnError, calendar
from prosar_eval.data.demo import Demo, make_demo
from prosar_eval.data.download import DatasetUnavailable
from prosar_eval.data.options import ReadOptions
from prosar_eval.data.reading import read
from prosar_eval.data.registry import BENCHMARKS, FORECASTING, NINE, UCR, UEA, Benchmark
from prosar_eval.data.sources import Source, fetch, load, locate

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
    "MissingColumnError",
    "ReadOptions",
    "Source",
    "calendar",
    "fetch",
    "load",
    "locate",
    "make_demo",
    "plausible_limits",
    "read",
    "without_absurd",
]
