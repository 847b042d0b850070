"""Stored run folders open whole: their models, kept tasks, results and sweep."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from prosar_cli.app import main
from prosar_cli.runs import Run

pytestmark = pytest.mark.usefixtures("project")


@pytest.fixture
def prosar(capsys):
    def run(line):
        with pytest.raises(SystemExit) as end:
            main(line.split())
        printed = capsys.readouterr()
        assert (end.value.code, printed.err) == (0, "")
        return printed.out

    return run


def assert_same_answer(name):
    then, now = pd.read_csv(f"answers/{name}.csv"), pd.read_csv("now.csv")
    pd.testing.assert_frame_equal(now[then.columns], then, rtol=1e-3, atol=1e-3)


def test_the_model_and_the_kept_classifier_answer_as_they_did(prosar):
    prosar("embed runs/plant today.csv --out now.npy")
    np.testing.assert_allclose(np.load("now.npy"), np.load("answers/embed.npy"), atol=1e-4)
    assert "kept in" in prosar("classify runs/gestures new.csv --out now.csv")
    assert_same_answer("classify")
    prosar("cluster runs/plant plant.csv --window 24 --clusters 2 --out now.csv")
    assert_same_answer("cluster")


def test_a_forecast_goes_on_and_leaves_the_kept_forecaster_whole(prosar):
    (kept,) = Path("runs/plant/task-cache").glob("forecaster-*.npz")
    before = kept.read_bytes()
    # Format 1 stored nothing by which a series without an id is recognised, so it is fitted anew.
    printed = prosar("forecast runs/plant plant.csv --horizon 12 --out now.csv")
    assert "kept in runs/plant does not suit" in printed
    assert pd.read_csv("now.csv").time.equals(pd.read_csv("answers/forecast.csv").time)
    assert kept.read_bytes() == before


def test_the_kept_detector_answers_without_the_normal_file(prosar):
    kept = "kept in runs/plant, fitted by an earlier release"
    Path("plant.csv").unlink()
    assert kept in prosar("anomalies runs/plant today.csv --out now.csv")
    assert pd.read_csv("now.csv").alarm[90:96].all()  # the planted fault


def test_the_runs_know_their_data(prosar):
    assert "already finished" in prosar("pretrain plant.csv --resume")
    assert "already finished" in prosar("pretrain gestures.csv --resume")


def test_the_report_shows_what_each_task_found(prosar):
    records = [
        json.loads(path.read_text()) for path in Path("runs/plant").glob("task-cache/*.json")
    ]
    assert len(records) == 4
    prosar("report runs/plant --out report.html")
    page = Path("report.html").read_text()
    assert "There is no picture" not in page
    for record in records:
        assert record["tables"][0]["notes"][0] in page


def test_the_results_and_the_sweep_open(prosar):
    then = json.loads(Path("answers/eval.json").read_text())
    results = Run.open("runs/gestures").results()
    assert {row.method: row.value for row in results} == {r["method"]: r["value"] for r in then}
    assert "gestures" in prosar("tables")
    prosar("viz sensitivity runs/gestures --out sweep.svg")
    assert "loss.intra" in Path("sweep.svg").read_text()


def test_format_3_answers_from_its_kept_tasks_in_another_folder(
    prosar, latest, tmp_path, monkeypatch
):
    monkeypatch.chdir(shutil.copytree(latest, tmp_path / "moved"))
    commands = {
        "forecast": "forecast runs/plant plant.csv --horizon 12",
        "anomalies": "anomalies runs/plant today.csv",
        "classify": "classify runs/gestures new.csv",
    }
    for name, command in commands.items():
        assert "kept in" in prosar(f"{command} --out now.csv")
        assert_same_answer(name)
    assert "already finished" in prosar("pretrain plant.csv --resume")
    prosar("report runs/plant --out report.html")
    assert "There is no picture" not in Path("report.html").read_text()
