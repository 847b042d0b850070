from .absurd import plausible_limits, without_absurd
from .dataset import Dataset, MissingColumnError, calendar
from .demo import Demo, make_demo
from .download import DatasetUnavailable
from .options import ReadOptions
from .reading import read
from .registry import BENCHMARKS, FORECASTING, NINE, UCR, UEA, Benchmark
from .sources import Source, fetch, load, locate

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
