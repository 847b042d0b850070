import json
import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.usefixtures("named_data")

MINE = """
import numpy as np
import torch
from prosar import ProSAR

def linear(channels):
    from layers.width import WIDTH
    module = torch.nn.Linear(channels, WIDTH)
    print("first weight", module.weight[0, 0].item())
    return ProSAR(steps=1, encoder=module, settings={"patterns.features": 0})

class Raw:
    def fit(self, x):
        print("fitted on", x.shape)
    def transform(self, x):
        return x.reshape(len(x), -1)
    def encode(self, x, *, causal):
        return np.nan_to_num(x)

def raw(channels):
    return Raw()

def bare(channels):
    return torch.nn.Linear(channels, 2)

def misspelt(channels):
    return Rwa()
"""
LINEAR = ("eval", "libras", "--model", "code/mine.py:linear")


@pytest.fixture(autouse=True)
def _code(tmp_path):
    (tmp_path / "code/layers").mkdir(parents=True)
    (tmp_path / "code/mine.py").write_text(MINE)
    (tmp_path / "code/layers/width.py").write_text("from .base import BASE\nWIDTH = 2 * BASE")
    (tmp_path / "code/layers/base.py").write_text("BASE = 2")


def rows():
    return pd.DataFrame(json.loads(Path("scores.json").read_text()))


def test_seeds_set_the_first_weights_and_results_are_stored_with_controls(ok):
    printed = ok(*LINEAR, "--seeds", 2, "--json", "scores.json")
    assert len(set(re.findall("first weight .*", printed))) == 2
    assert "the probe scores the encoder alone" in printed
    assert "Did pretraining help?" in printed
    assert rows().fillna({"model": ""}).groupby(["model", "method"]).size().to_dict() == {
        ("", "1nn-dtw"): 1,
        ("mine:linear", "probe"): 2,
        ("mine:linear", "untrained-probe"): 2,
    }
    assert "Evaluating" not in ok(*LINEAR, "--seeds", 2)
    assert [path.name for path in Path("runs").iterdir()] == ["results"]
    assert "## mine:linear\n" in ok("tables")


@pytest.mark.parametrize("file", ["code/mine.py", "code/layers/base.py"])
def test_an_edit_to_the_source_is_scored_anew_and_moving_it_is_not(ok, file):
    ok(*LINEAR)
    Path("code/unrelated.py").write_text("x = 1")
    shutil.copytree("code", "moved")
    assert "Evaluating" not in ok("eval", "libras", "--model", "moved/mine.py:linear")
    Path(file).write_text(Path(file).read_text() + "\nBASE = 3")
    assert "Evaluating" in ok(*LINEAR)


def test_tables_show_only_the_version_that_was_last_scored(ok):
    ok(*LINEAR)
    Path("code/layers/base.py").write_text("BASE = 3")
    ok("eval", "ering", *LINEAR[2:], "--methods", "probe")
    own = ok("tables").split("paper's protocol")[1]
    assert ("ERing" in own, "Libras" in own) == (True, False)
    Path("code/layers/base.py").write_text("BASE = 2")
    assert "Evaluating" not in ok(*LINEAR)
    own = ok("tables").split("paper's protocol")[1]
    assert ("ERing" in own, "Libras" in own) == (False, True)


def test_fixed_features_are_named_where_a_score_includes_them(ok):
    ok(*LINEAR)
    printed = ok(*LINEAR, "--set", "patterns.features=64")
    assert "the probe scores the encoder together with fixed features" in printed
    page = ok("tables")
    assert "for mine:linear, the probe scores the encoder alone" in page
    assert "for mine:linear (patterns.features=64), the probe scores the encoder together" in page


def test_any_encoder_can_be_scored_and_never_sees_the_test_data(ok, own_files):
    printed = ok("eval", "gestures.csv", "--model", "code/mine.py:raw", "--json", "scores.json")
    assert "fitted on (16, 20, 1)" in printed
    assert "without that control" in printed
    assert rows().set_index("method").value.to_dict() == {"1nn-dtw": 1, "probe": 1}
    printed = ok("eval", "plant.csv", "--model", "code/mine.py:raw", "--methods", "probe")
    assert "fitted on (1, 360, 2)" in printed


@pytest.mark.parametrize("function", ["linear", "raw"])
def test_a_benchmarks_calendar_counts_among_the_channels(ok, make_plant, tmp_path, function):
    (tmp_path / "named/forecast").mkdir()
    weather = make_plant(1000).rename(columns={"flow": "WetBulbCelsius"})
    weather.to_csv("named/forecast/WTH.csv", index=False)
    model = f"code/mine.py:{function}"
    printed = ok("eval", "wth", "--univariate", "--horizon", 4, "--model", model)
    assert "In forecasting, the probe scores the encoder alone" in printed
    assert function == "linear" or "fitted on (1, 600, 8)" in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["code/mine.py"], "FILE.py:FUNCTION"),
        (["absent.py:f"], "no such file"),
        (["code/mine.py:absent"], "no function named absent"),
        (["code/mine.py:misspelt"], "mine.py, line 27: NameError"),
        (["broken.py:f"], "broken.py, line 1"),
        (["code/mine.py:bare"], "ProSAR(encoder=module)"),
        (["code/mine.py:raw", "--steps", 3], "no ProSAR"),
        (["code/mine.py:raw", "--tune", 3], "--model"),
        (["code/mine.py:raw", "--json", "code/mine.py"], "overwritten"),
    ],
)
def test_a_model_that_cannot_work_is_refused_before_any_job(prosar, arguments, message):
    Path("broken.py").write_text("def f(:")
    assert prosar("eval", "libras", "--model", *arguments).refused(message)
    assert not Path("runs").exists()


def test_the_manuals_example_ends_in_a_table_beside_ours_and_the_published(ok):
    shutil.copytree(ROOT / "examples", "examples")
    manual = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
    for line in re.search(r"```sh\n(.*?)```", manual, flags=re.S)[1].splitlines():
        _, *arguments = shlex.split(line)
        ok(*arguments, *(["--steps", 1, "--seeds", 1] if arguments[0] == "eval" else []))
    table = Path("comparison.tex").read_text(encoding="utf-8").split("paper's protocol")[1]
    header = table.split("\\toprule\n")[1].splitlines()[0].split(" & ")
    assert {"probe", "ProSAR{*}", "TS2Vec{*}"} < set(header)
    assert {f"own\\_encoder:{name} (1 steps) probe" for name in ("gru", "simclr")} < set(header)
