from pathlib import Path

import pytest

from prosar_cli.experiments.sweeps import SWEEPS, Point, Sweep

pytestmark = pytest.mark.usefixtures("own_runs")


@pytest.mark.parametrize(
    ("kind", "options", "expected"),
    [
        ("prototypes", ["--top", 1, "--channels", "drift"], "Showing 1 of 2 channels"),
        ("latent", [], "start of the window"),
        ("alignment", ["--start", "2024-01-05 06:00"], "the window from 2024-01-05 06:00"),
        ("augmentation", ["--start", "2024-01-05", "--seed", 1], "the window from 2024-01-05"),
        ("losses", [], "plant: Training health"),
        ("forecast", ["--horizon", 6], "Forecast from 2024-01-25 18:00"),
    ],
)
def test_each_kind_is_drawn_from_a_run(kind, options, expected, ok):
    assert "a.svg" in ok("viz", kind, "runs/plant", "--out", "a.svg", *options)
    assert expected in Path("a.svg").read_text(encoding="utf-8")


def test_the_latest_run_is_drawn_into_its_folder_and_the_suffix_picks_the_format(ok):
    ok("viz", "alignment", "--series", "g0-03")
    ok("viz", "losses", "--out", "new/losses.PDF")
    assert Path("runs/gestures/alignment.png").read_bytes().startswith(b"\x89PNG")
    assert Path("new/losses.PDF").read_bytes().startswith(b"%PDF")


def test_sensitivity_needs_a_sweep_of_the_runs_data(prosar, ok):
    points = [Point({"loss.intra": value}, {"mse": [1.0]}) for value in "01"]
    Sweep("plant", None, "mse", "prosar", {"loss.intra": ["0", "1"]}, points).write(
        SWEEPS / "a.json"
    )
    ok("viz", "sensitivity", "runs/plant", "--out", "a.svg")
    assert "loss.intra" in Path("a.svg").read_text(encoding="utf-8")
    assert prosar("viz", "sensitivity", "runs/gestures").refused("prosar sweep")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["viz", "losses", "--out", "a.gif"], ".png or .svg or .pdf"),
        (["viz", "alignment", "--series", "nobody", "--out", "a.png"], "no series 'nobody'"),
        (["viz", "forecast", "--horizon", 99, "--out", "a.png"], "shorter horizon"),
        (["viz", "latent", "nowhere"], "not a run folder"),
        (["report", "--out", "a.txt"], ".html"),
    ],
)
def test_bad_input_gives_one_line_and_no_file(arguments, words, prosar):
    assert prosar(*arguments).refused(words)
    assert not list(Path().glob("a.*"))
