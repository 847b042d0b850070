"""Files, tables, arrays and named benchmarks, all read into one `Dataset`.

The names here are imported on first use, because `prosar_models` needs only the modules that are
plain NumPy (`absurd`, `blocks`, `scaling`) and should not wait for pandas.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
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
_MODULES = ("absurd", "dataset", "options", "reading", "registry", "demo", "download", "sources")

if not TYPE_CHECKING:

    def __getattr__(name):
        for module in _MODULES if name in __all__ else ():
            if name in (members := vars(import_module(f"{__name__}.{module}"))):
                return members[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
