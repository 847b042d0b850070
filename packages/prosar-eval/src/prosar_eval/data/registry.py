"""The named datasets: their protocol facts and where they are published."""

import csv
from dataclasses import dataclass
from importlib.resources import files
from typing import Literal

_ETT = "https://raw.githubusercontent.com/zhouhaoyi/ETDataset/main/ETT-small/{name}.csv"
_ELECTRICITY = "https://archive.ics.uci.edu/static/public/321/electricityloaddiagrams20112014.zip"
_WEATHER = "https://bj.bcebos.com/paddlets/WTH.csv"
_SKTIME = "https://github.com/sktime/sktime-datasets/raw/main/TSC/{name}.zip"
_ZENODO = "https://zenodo.org/records/{record}/files/{name}_{split}.ts"
_ARCHIVE_SITE = "https://timeseriesclassification.com/aeon-toolkit/{name}.zip"

SPLITS = ("TRAIN", "TEST")


@dataclass(frozen=True)
class Mirror:
    """The files that one site offers for a dataset, and the hash of a single file if known."""

    urls: tuple[str, ...]
    sha256: str | None = None


@dataclass(frozen=True)
class Benchmark:
    """A named dataset.

    Attributes
    ----------
    splits : (int, int, int) or None
        The rows at which training, validation and test data end; None means 60/20/20.
    horizons, target
        The forecasting protocol's horizons and its univariate column.
    channels_as_series : bool
        Whether each column is a series of its own in the multivariate setting.
    caveat : str or None
        What must be said beside any result.
    shape : (int, int) or None
        Rows and channels that a downloaded table must have.
    mirrors : tuple of Mirror
        Tried in order.
    """

    name: str
    archive: Literal["forecast", "uea", "ucr", "demo"]
    splits: tuple[int, int, int] | None = None
    horizons: tuple[int, ...] = ()
    target: str | None = None
    channels_as_series: bool = False
    caveat: str | None = None
    shape: tuple[int, int] | None = None
    mirrors: tuple[Mirror, ...] = ()


_HOURLY = (24, 48, 168, 336, 720)


def _ett(name: str, sha256: str) -> Benchmark:
    per_hour, horizons = (1, _HOURLY) if name.startswith("ETTh") else (4, (24, 48, 96, 288, 672))
    return Benchmark(
        name,
        "forecast",
        splits=(8640 * per_hour, 11520 * per_hour, 14400 * per_hour),
        horizons=horizons,
        target="OT",
        shape=(17420 * per_hour, 7),
        mirrors=(Mirror((_ETT.format(name=name),), sha256),),
    )


def _classification(row: dict[str, str]) -> Benchmark:
    name, record, sha256 = row["name"], row["zenodo_record"], row["mirror_sha256"]
    hashed = [Mirror((_SKTIME.format(name=name),), sha256)] if sha256 else []
    zenodo = Mirror(tuple(_ZENODO.format(record=record, name=name, split=s) for s in SPLITS))
    # No record: the archive's copy has changed since 2018, and published scores are of the old one.
    mirrors = (*hashed, *([zenodo, Mirror((_ARCHIVE_SITE.format(name=name),))] if record else []))
    return Benchmark(name, "uea" if row["archive"] == "uea" else "ucr", mirrors=mirrors)


_ALL = (
    _ett("ETTh1", "f18de3ad269cef59bb07b5438d79bb3042d3be49bdeecf01c1cd6d29695ee066"),
    _ett("ETTh2", "a3dc2c597b9218c7ce1cd55eb77b283fd459a1d09d753063f944967dd6b9218b"),
    _ett("ETTm1", "6ce1759b1a18e3328421d5d75fadcb316c449fcd7cec32820c8dafda71986c9e"),
    _ett("ETTm2", "db973ca252c6410a30d0469b13d696cf919648d0f3fd588c60f03fdbdbadd1fd"),
    Benchmark(
        "Electricity",
        "forecast",
        horizons=_HOURLY[:-1],
        target="MT_001",
        channels_as_series=True,
        shape=(26304, 321),
        mirrors=(
            Mirror(
                (_ELECTRICITY,), "f6c4d0e0df12ecdb9ea008dd6eef3518adb52c559d04a9bac2e1b81dcfc8d4e1"
            ),
        ),
    ),
    Benchmark(
        "WTH",
        "forecast",
        horizons=_HOURLY,
        target="WetBulbCelsius",
        shape=(35064, 12),
        mirrors=(Mirror((_WEATHER,)),),
    ),
    *map(
        _classification,
        csv.DictReader(files(__package__).joinpath("archives.csv").read_text("ascii").splitlines()),
    ),
    Benchmark("demo", "demo"),
)

BENCHMARKS = {benchmark.name: benchmark for benchmark in _ALL}
FORECASTING = tuple(benchmark.name for benchmark in _ALL if benchmark.archive == "forecast")
UEA = tuple(benchmark.name for benchmark in _ALL if benchmark.archive == "uea")
UCR = tuple(benchmark.name for benchmark in _ALL if benchmark.archive == "ucr")
NINE = (
    "ArticularyWordRecognition",
    "BasicMotions",
    "Cricket",
    "ERing",
    "Epilepsy",
    "Handwriting",
    "JapaneseVowels",
    "Libras",
    "PenDigits",
)


def registered(name: str) -> Benchmark | None:
    """The benchmark of exactly this name, in any letter case."""
    return next((b for key, b in BENCHMARKS.items() if key.lower() == name.lower()), None)
