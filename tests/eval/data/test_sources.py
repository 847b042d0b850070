"""Names, folders and the places where named data is looked for."""

import subprocess
import sys

import pytest

from prosar_eval import BENCHMARKS, FORECASTING, NINE, UEA, DatasetUnavailable, load, locate

TABLE = "date,OT\n2020-01-01,1\n2020-01-02,2\n"


@pytest.fixture
def data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PROSAR_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("PROSAR_CACHE", str(tmp_path / "cache"))
    for root in ("data", "cache"):
        (tmp_path / root / "forecast").mkdir(parents=True)
    return tmp_path / "data"


def test_registry():
    assert (len(UEA), len(FORECASTING), len(set(NINE) & set(UEA))) == (30, 6, 9)
    assert BENCHMARKS["ETTm2"].splits == (34560, 46080, 57600)
    assert BENCHMARKS["Electricity"].horizons == (24, 48, 168, 336)
    urls = [url for b in BENCHMARKS.values() for mirror in b.mirrors for url in mirror.urls]
    assert all(url.startswith("https://") for url in urls)


@pytest.mark.parametrize("name", ["city.csv", "ETTh1-mine.csv", "ETTh1.csv", "electricity.csv"])
def test_a_file_is_never_a_benchmark(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_text(TABLE)
    source = load(name)
    assert (source.benchmark, source.test, source.train.values.shape) == (None, None, (1, 2, 1))


def test_data_folder_comes_before_the_cache(data_folder):
    assert locate("etth1") is None
    for root in (data_folder.with_name("cache"), data_folder):
        (root / "forecast/ETTh1.csv").write_text(TABLE)
        assert locate("ETTH1") == root / "forecast/ETTh1.csv"
    assert load("etth1").benchmark is BENCHMARKS["ETTh1"]


def test_offline_message_says_where_to_put_the_files(data_folder):
    with pytest.raises(DatasetUnavailable, match=r"LSST_TRAIN\.ts.*\$PROSAR_DATA/uea/LSST"):
        load("lsst")


def test_electricity_stand_in_is_for_univariate_use_and_says_so(data_folder):
    (data_folder / "forecast/electricity_MT_001.csv").write_text(TABLE)
    assert "not the same" in load("electricity", univariate=True).benchmark.caveat
    with pytest.raises(DatasetUnavailable, match=r"put electricityload\w+\.zip"):
        load("electricity")


def test_misspelled_name():
    with pytest.raises(FileNotFoundError, match="did you mean Cricket"):
        load("criket")


def test_folder_with_reordered_columns_and_differently_spelled_labels(tmp_path):
    (tmp_path / "Toy_train.csv").write_text("id,a,b,label\n1,1,2,1.0\n1,3,4,1.0\n")
    with pytest.raises(FileNotFoundError, match="no pair"):
        load(tmp_path)
    (tmp_path / "Toy_TEST.csv").write_text("id,b,a,label\n1,6,5,1\n1,8,7,1\n")
    source = load(tmp_path)
    assert (source.name, source.test.values.tolist()) == ("Toy", [[[5, 6], [7, 8]]])
    assert list(source.train.labels) == list(source.test.labels) == ["1"]
    (tmp_path / "Toy_TEST.csv").write_text("id,c,a,label\n1,6,5,1\n1,8,7,1\n")
    with pytest.raises(ValueError, match="'b', 'c'"):
        load(tmp_path)


def test_reading_imports_nothing_heavy():
    code = (
        "import sys, prosar_eval; prosar_eval.load('demo');"
        "print(sorted({'torch', 'pooch', 'requests'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.parametrize(
    ("name", "shape", "frequency"),
    [
        ("etth1", (1, 17420, 7), "h"),
        ("wth", (1, 35064, 12), "h"),
        ("japanesevowels", (270, 26, 12), None),
        ("gunpoint", (50, 150, 1), None),
    ],
)
def test_public_data(real_data, name, shape, frequency):
    train = load(name).train
    assert (train.values.shape, train.frequency) == (shape, frequency)
