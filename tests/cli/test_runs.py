"""A file has one run. Without RUN, it is only a cache; with RUN, the kept task answers."""

import json
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from prosar_cli.commands.workspace import Workspace
from prosar_cli.options import Reading, Task, TrainingOptions
from prosar_cli.output.files import write_json
from prosar_cli.runs import Run
from prosar_cli.runs.configuration import content_key
from prosar_cli.runs.tasks import kept_path
from prosar_eval import read
from prosar_models import ProSAR


@dataclass
class Rows:
    """A task that learns how many rows its data has."""

    count: int

    def save(self, path):
        write_json(path, self.count)

    @classmethod
    def load(cls, path, model):
        return cls(json.loads(path.read_text()))


@pytest.fixture
def fits():
    return []


@pytest.fixture
def answer(prosar, make_plant, fits):
    """Run that task as a command would, on a.csv of 50 rows or b.csv of 60."""
    make_plant(50).to_csv("a.csv", index=False)
    make_plant(60).to_csv("b.csv", index=False)

    def fit(data):
        fits.append(int(data.lengths[0]))
        return Rows(fits[-1])

    def run(*paths, options=None, suits=True, refit=False, pretrained=False):
        task = Task(list(paths), TrainingOptions(), Reading())
        fitted = Workspace(task, pretrained=pretrained).fitted(
            "rows", fit, Rows.load, options=options, suits=lambda *_: suits, refit=refit
        )
        return fitted.task.count

    return run


def test_without_run_a_fit_is_reused_only_for_the_same_data_and_options(answer, fits, make_plant):
    assert [answer("a.csv"), answer("a.csv"), answer("a.csv", options=2)] == [50, 50, 50]
    assert len(fits) == 2
    make_plant(55).to_csv("a.csv", index=False)
    assert answer("a.csv", options=2) == 55
    assert [path.name for path in Path("runs").iterdir() if path.is_dir()] == ["a"]
    assert len(list(Path("runs/a/task-cache").iterdir())) == 2  # one fit and its origin


def test_with_run_the_kept_task_answers_until_refit_replaces_it(answer, make_plant, capsys):
    answer("a.csv")
    assert answer("runs/a", "b.csv") == 50
    assert "fitted on a.csv at 2" in capsys.readouterr().out
    assert [answer("runs/a", "b.csv", suits=False), answer("runs/a", "b.csv")] == [60, 50]
    make_plant(55).to_csv("a.csv", index=False)
    assert answer("runs/a", "a.csv") == 50
    assert "an earlier version of a.csv" in capsys.readouterr().out
    assert [answer("runs/a", "b.csv", refit=True), answer("runs/a", "a.csv")] == [60, 60]


def test_another_files_fit_neither_enters_an_answer_nor_is_lost_to_it(answer):
    answer("a.csv")
    answer("runs/a", "b.csv", refit=True)
    assert [answer("a.csv"), answer("runs/a", "a.csv")] == [50, 60]
    assert [answer("a.csv", refit=True), answer("runs/a", "b.csv")] == [50, 50]


def test_a_kept_task_that_cannot_be_opened_stays_and_another_answers(answer, capsys):
    answer("a.csv")
    (path := kept_path(Run.open(), "rows")).write_text("{")
    assert answer("runs/a", "b.csv") == 60
    assert "--refit" in capsys.readouterr().out
    assert path.read_text() == "{"


@pytest.mark.parametrize("pretrained", [False, True])
def test_new_weights_drop_only_the_fits_that_rest_on_them(answer, ok, pretrained):
    ok("pretrain", "a.csv", "--steps", 1)
    answer("runs/a", "b.csv", pretrained=pretrained)
    ok("pretrain", "a.csv", "--steps", 2, "--overwrite")
    assert answer("runs/a", "a.csv", pretrained=pretrained) == (50 if pretrained else 60)


def test_a_fit_on_other_channels_than_the_runs_does_not_answer_for_it(ok, own_files):
    ok("pretrain", "plant.csv", "--target", "flow", "--steps", 1)
    ok("anomalies", "plant.csv", "--out", "both.csv")
    assert "does not suit" in ok("anomalies", "runs/plant", "plant.csv", "--out", "flow.csv")


def test_files_of_one_name_have_a_run_each(answer, prosar):
    Path("other").mkdir()
    shutil.copy("b.csv", "other/a.csv")
    assert [answer("a.csv"), answer("other/a.csv"), answer("runs/a", "b.csv")] == [50, 60, 50]
    assert answer("runs/a-2", "a.csv") == 60
    assert prosar("pretrain", "other/a.csv", "--steps", 1).refused("--overwrite")


@pytest.mark.parametrize("change", ["text", "ids", "zone", "order"])
def test_the_cache_key_covers_all_of_the_data(change):
    days = pd.date_range("2024-01-01", periods=6, tz="UTC")
    table = pd.DataFrame({"id": "a", "date": days, "y": np.arange(6.0) ** 2, "z": np.ones(6)})
    data = replace(read(table), spare={"offer": np.array([list("aabbab")], dtype=object)})
    changes = {
        "text": {"spare": {"offer": np.array([list("bbaaba")], dtype=object)}},
        "ids": {"ids": ("b",)},
        "zone": {"times": (days.tz_convert("Europe/London"),)},
        "order": {"times": (days[[0, 2, 1, 3, 4, 5]],)},
    }
    assert content_key(replace(data)) == content_key(data)
    assert content_key(replace(data, **changes[change])) != content_key(data)


def test_a_files_run_gets_weights_once_a_command_needs_them(ok, own_files):
    ok("anomalies", "plant.csv", "--out", "first.csv")
    ok("motifs", "plant.csv", "--out", "motifs.csv")
    assert not Run.open().model_path.exists()
    assert "Pretraining runs/plant " in ok(
        "segments", "runs/plant", "plant.csv", "--steps", 1, "--out", "segments.csv"
    )
    for task in ("embed", "cluster"):
        assert "Reusing the run runs/plant," in ok(
            task, "plant.csv", "--steps", 1, "--out", "t.csv"
        )
    assert "fitted on plant.csv" in ok("anomalies", "runs/plant", "plant.csv", "--out", "again.csv")
    assert Path("again.csv").read_text() == Path("first.csv").read_text()
    assert [path.name for path in Path("runs").iterdir() if path.is_dir()] == ["plant"]


def test_a_failed_pretraining_leaves_the_files_run_as_it_was(answer, prosar, monkeypatch):
    def fit(*arguments, **options):
        raise OSError("No space left")

    answer("a.csv")
    before = Run.open()
    monkeypatch.setattr(ProSAR, "fit", fit)
    assert prosar("pretrain", "a.csv").refused("No space")
    assert Run.open() == before


def test_without_run_no_classifier_of_another_file_answers(ok, own_runs, make_gestures):
    make_gestures(4, labels=("rise", "fall")).to_csv("few.csv", index=False)
    ok("classify", "runs/gestures", "gestures.csv", "--train", "few.csv", "--out", "a.csv")
    ok("classify", "gestures.csv", "--steps", 2, "--out", "a.csv")
    assert set(pd.read_csv("a.csv").label) == {"up", "down"}
    ok("viz", "explanation", "--out", "why.svg")  # by the classifier that answered
    assert "labelled up" in Path("why.svg").read_text(encoding="utf-8")
    assert "fitted on few.csv" in ok("classify", "runs/gestures", "gestures.csv", "--out", "a.csv")
    assert set(pd.read_csv("a.csv").label) == {"rise", "fall"}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("forecast plant.csv --horizon 6000", "5000"),
        ("anomalies plant.csv --set nonsense=1", "unknown setting"),
        ("motifs plant.csv --device x", "device"),
        ("cluster gestures.csv --clusters 5000", "1000"),
        ("cluster plant.csv --window 200 --clusters 4", "too few"),
        ("classify plant.csv", "--train"),
        ("search plant.csv --query absent.csv", "absent.csv"),
    ],
)
def test_what_will_be_refused_is_refused_before_any_run_is_made(prosar, own_files, line, words):
    assert prosar(*line.split(), "--out", "out.csv").refused(words)
    assert not Path("runs").exists()


def test_a_project_holds_no_absolute_path_and_can_move(ok, make_plant, tmp_path, monkeypatch):
    (here := tmp_path / "here").mkdir()
    monkeypatch.chdir(here)
    make_plant(200).to_csv("a.csv", index=False)
    ok("pretrain", here / "a.csv", "--steps", 1)
    ok("pretrain", "a.csv", "--from", "runs/a", "--steps", 1, "--out", "runs/b")
    ok("anomalies", here / "a.csv", "--out", here / "scores.csv")
    for path in here.glob("runs/**/*.*"):
        assert tmp_path.name.encode() not in path.read_bytes(), path

    (tmp_path / "far").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.chdir(there := here.rename(tmp_path / "far" / "there"))
    assert Run.open("runs/b").training.start == str(there / "runs" / "a")
    assert Run.open("runs/a").source().train.lengths.tolist() == [200]
    assert "from the same data" in ok("anomalies", "a.csv", "--out", "scores.csv")
