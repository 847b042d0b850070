"""From a name, a file or a folder to training and test data."""

import difflib
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import platformdirs

from prosar_eval.data.dataset import Dataset, unshared
from prosar_eval.data.demo import make_demo
from prosar_eval.data.download import Progress, download, store
from prosar_eval.data.electricity import ZIP_NAMES
from prosar_eval.data.folders import split_files
from prosar_eval.data.messages import listed
from prosar_eval.data.reading import read
from prosar_eval.data.registry import BENCHMARKS, Benchmark, registered

_STAND_IN = "electricity_MT_001.csv"
_STAND_IN_CAVEAT = (
    f"{_STAND_IN} is the first client of LSTNet's version of Electricity: "
    "close to the paper's univariate series, not the same"
)


@dataclass(frozen=True)
class Source:
    """Loaded data. A forecasting table or a single file is all `train`, with no `test`."""

    name: str
    train: Dataset
    test: Dataset | None = None
    benchmark: Benchmark | None = None


def load(
    name_or_path: str | os.PathLike[str],
    *,
    univariate: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> Source:
    """Load a named dataset, a file, or a folder with `<Name>_TRAIN.*` and `<Name>_TEST.*`.

    Parameters
    ----------
    name_or_path
        A string that is exactly a registered name, in any case, means that dataset and may
        download it. Anything else is a path.
    univariate
        Whether only the benchmark's target is needed, so that a stand-in for Electricity will do.
        No channel is removed.
    progress
        Called during a download with the file's name, the bytes so far, and its size or 0.
    **options
        See `ReadOptions`.
    """
    benchmark = registered(name_or_path) if isinstance(name_or_path, str) else None
    if benchmark is None:
        return _load_path(_existing(name_or_path), options)
    if benchmark.archive == "demo":
        demo = make_demo()
        return Source("demo", read(demo.train, **options), read(demo.test, **options), benchmark)
    path = locate(benchmark.name)
    if path is None and univariate and benchmark.name == "Electricity":
        path = _forecast_file(_STAND_IN)
        benchmark = replace(benchmark, caveat=_STAND_IN_CAVEAT) if path else benchmark
    source = _load_path(path or fetch(benchmark.name, progress=progress), options)
    return replace(source, name=benchmark.name, benchmark=benchmark)


def locate(name: str) -> Path | None:
    """A named dataset's file or folder under `$PROSAR_DATA` or in the cache. Never downloads."""
    benchmark = _benchmark(name)
    places = (_place(root, benchmark) for root in _roots())
    return next((p for p in places if p.is_file() or len(split_files(p)) == 2), None)


def fetch(name: str, *, progress: Progress | None = None) -> Path:
    """A named dataset's file or folder, downloaded into the cache if it is not found.

    `progress` is as in `load`.

    Raises
    ------
    DatasetUnavailable
        If no mirror gives a sound copy. The message says where to put one.
    """
    benchmark = _benchmark(name)
    if benchmark.archive == "demo":
        raise ValueError("demo is generated when it is used; there is nothing to fetch")
    if found := locate(name):
        return found
    target = _place(_roots()[-1], benchmark)
    if benchmark.name == "Electricity" and (archive := _forecast_file(*ZIP_NAMES)):
        return store(benchmark, lambda _: [archive], target)
    return download(benchmark, target, progress)


def _forecast_file(*names: str) -> Path | None:
    paths = (root / "forecast" / name for root in _roots() for name in names)
    return next(filter(Path.is_file, paths), None)


def _roots() -> list[Path]:
    """The folders to look in; the last is the cache."""
    given = os.environ.get("PROSAR_DATA")
    cache = os.environ.get("PROSAR_CACHE") or platformdirs.user_cache_dir("prosar", False)
    return [Path(folder).expanduser() for folder in (given, cache) if folder]


def _place(root: Path, benchmark: Benchmark) -> Path:
    suffix = ".csv" if benchmark.archive == "forecast" else ""
    return root / benchmark.archive / (benchmark.name + suffix)


def _benchmark(name: str) -> Benchmark:
    if benchmark := registered(name):
        return benchmark
    raise ValueError(f"no dataset is named {name!r}{_suggestion(name)}")


def _existing(given: str | os.PathLike[str]) -> Path:
    path = Path(given).expanduser()
    if not os.fspath(given) or not path.exists():
        text = os.fspath(given)
        raise FileNotFoundError(f"{text!r} is no file, folder or named dataset{_suggestion(text)}")
    return path


def _suggestion(name: str) -> str:
    names = {key.lower(): key for key in BENCHMARKS}
    close = difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.7)
    return f"; did you mean {names[close[0]]}?" if close else ""


def _load_path(path: Path, options: dict[str, Any]) -> Source:
    if not path.is_dir():
        return Source(path.stem, read(path, **options))
    files = split_files(path)
    if len(files) < 2:
        raise FileNotFoundError(
            f"{path} holds no pair of <Name>_TRAIN.* and <Name>_TEST.* files; name a file instead"
        )
    train, test = (read(file, **options) for file in files)
    if train.columns and test.columns:
        if odd := unshared(train, test):
            raise ValueError(f"{path}: only one of the TRAIN and TEST files has {listed(odd)}")
        test = test.select(train.columns)
    if train.values.shape[2] != test.values.shape[2]:
        counts = f"{train.values.shape[2]} and {test.values.shape[2]}"
        raise ValueError(f"{path}: the TRAIN and TEST files have {counts} channels")
    return Source(files[0].stem[: -len("_TRAIN")], train, test)
