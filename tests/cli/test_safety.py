"""No command loses a file, mixes two runs up, or gives an earlier program's answer."""

import errno
import io
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import prosar_cli
from prosar_cli.app import main
from prosar_cli.runs import Run, configuration
from prosar_cli.sweeps import find_sweep
from prosar_models import ProSAR

QUICK = ("--steps", 1)


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if path.name != ".lock"}


@pytest.mark.parametrize("name", ["results.json", "run.json", "model.safetensors", "notes.txt"])
def test_a_folder_that_is_not_a_run_is_not_touched(prosar, own_files, name):
    Path("proj").mkdir()
    Path("proj", name).write_text('{"mine": 1}')
    for options in (["proj"], ["proj", "--overwrite"], ["nowhere/../proj", "--resume"]):
        assert prosar("pretrain", "plant.csv", *QUICK, "--out", *options).refused("proj")
    assert [path.read_text() for path in Path("proj").iterdir()] == ['{"mine": 1}']


@pytest.mark.parametrize("stop", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
@pytest.mark.parametrize("saved", [False, True])
def test_the_old_run_stays_until_the_new_is_whole(prosar, ok, own_runs, monkeypatch, stop, saved):
    def fit(*arguments, real=ProSAR.fit, **options):
        if saved:
            real(*arguments, **options)
        raise stop

    ok("classify", "runs/gestures", "gestures.csv", "--out", "labels.csv")
    before = contents("runs/gestures")
    with monkeypatch.context() as patch:
        patch.setattr(ProSAR, "fit", fit)
        assert prosar("pretrain", "gestures.csv", *QUICK, "--overwrite").code
    assert before.items() <= contents("runs/gestures").items()
    assert Run.open("runs/gestures").model().steps_done_ == 2
    again = (
        ["--resume"] if saved or isinstance(stop, KeyboardInterrupt) else [*QUICK, "--overwrite"]
    )
    ok("pretrain", "gestures.csv", *again)
    assert Run.open("runs/gestures").model().steps_done_ == 1
    assert {path.name for path in contents("runs/gestures")} == {"run.json", "model.safetensors"}


def test_a_kill_between_the_last_two_renames_leaves_the_new_run(prosar, ok, own_runs, monkeypatch):
    def rename(path, target, real=Path.replace):
        if Path(target) == Path("runs/plant/run.json"):
            raise KeyboardInterrupt
        return real(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", rename)
        assert prosar("pretrain", "plant.csv", *QUICK, "--overwrite").code == 130
    assert Run.open("runs/plant").model().steps_done_ == 1
    assert "already finished" in ok("pretrain", "plant.csv", "--resume")


@pytest.mark.parametrize(
    "arguments",
    [
        "embed runs/plant plant.csv --out nowhere/../plant.csv",
        "embed plant.csv --out nowhere/../plant.csv",
        "eval plant.csv --json runs/gestures/run.json",
        "eval plant.csv --json runs/x/../plant/results.json",
        "eval plant.csv --json runs/plant/model.safetensors",
        "eval plant.csv --json runs/latest.json",
    ],
)
def test_no_output_replaces_an_input_or_a_runs_own_file(prosar, own_runs, arguments):
    before = contents(".")
    assert prosar(*arguments.split()).refused("name another file")
    assert contents(".") == before


def test_a_run_has_one_writer_and_the_second_is_told(prosar, ok, own_files, monkeypatch):
    def fit(*arguments, real=ProSAR.fit, **options):
        monkeypatch.setattr(ProSAR, "fit", real)
        assert prosar("pretrain", "gestures.csv", *QUICK, "--out", "one").refused("is writing")
        return real(*arguments, **options)

    monkeypatch.setattr(ProSAR, "fit", fit)
    ok("pretrain", "plant.csv", *QUICK, "--out", "one")
    assert list(Run.open("one").model().feature_names_in_) == ["flow", "drift"]


def test_another_runs_checkpoint_is_refused(prosar, ok, own_runs, make_plant):
    make_plant(500).to_csv("other.csv", index=False)
    ok("pretrain", "other.csv", "--steps", 2)
    shutil.copy("runs/other/model.safetensors", "runs/plant")
    assert prosar("embed", "runs/plant", "plant.csv", "--out", "e.csv").refused("not this run's")


def test_only_train_replaces_the_kept_classifier(ok, own_runs, make_gestures):
    make_gestures(4, labels=("rise", "fall")).to_csv("few.csv", index=False)
    command = ["classify", "runs/gestures", "gestures.csv", "--out", "labels.csv"]
    ok(*command, "--train", "few.csv")
    before = Path("runs/gestures/classifier.npz").read_bytes()
    ok(*command, "--unlabelled", "gestures.csv")
    assert Path("runs/gestures/classifier.npz").read_bytes() == before


def test_changed_source_trains_and_scores_again(ok, own_files, monkeypatch, tmp_path):
    source = tmp_path / "source" / "prosar_extra" / "__init__.py"
    source.parent.mkdir(parents=True)
    monkeypatch.syspath_prepend(source.parents[1])
    monkeypatch.setattr(configuration, "MEMBERS", (*prosar_cli.MEMBERS, "extra"))
    trained = []
    for text in ("a = 1", "a = 1", "a = 2"):
        source.write_text(text)
        configuration.code_hash.cache_clear()
        printed = ok("eval", "gestures.csv", *QUICK, "--methods", "probe,1nn-dtw")
        trained.append("Pretraining" in printed and "Evaluating" in printed)
    configuration.code_hash.cache_clear()
    assert trained == [True, False, True]
    assert len(list(Path("runs/results").glob("*baselines*"))) == 2


def test_a_name_that_the_terminal_cannot_encode_is_printed(tmp_path, make_plant, monkeypatch):
    make_plant(50).rename(columns={"flow": "Δp"}).to_csv(tmp_path / "a.csv", index=False)
    screen = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    monkeypatch.setattr(sys, "stdout", screen)
    with pytest.raises(SystemExit, match="0"):
        main(["data", "inspect", str(tmp_path / "a.csv")])
    assert rb"\u0394p" in screen.buffer.getvalue()


def test_the_files_of_the_first_release_still_open(prosar, ok, own_runs, tmp_path):
    shutil.copytree(Path(__file__).parent / "format1", tmp_path, dirs_exist_ok=True)
    run = Run.open()
    assert (run.folder, run.training.settings["encoder.width"]) == (Path("runs/ramps"), 8)
    assert {row.method for row in run.results()} == {"prosar", "probe", "1nn-dtw"}
    ok("embed", "runs/ramps", "ramps.csv", "--out", "now.npy")
    np.testing.assert_allclose(np.load("now.npy"), np.load("vectors.npy"), atol=1e-3)
    ok("classify", "runs/ramps", "ramps.csv", "--out", "now.csv")
    then = pd.read_csv("labels.csv")
    pd.testing.assert_frame_equal(pd.read_csv("now.csv")[then.columns], then, atol=1e-2)
    assert "encoder.width=8" in ok("tables")
    assert find_sweep(run.folder).best == {"loss.intra": "0.1"}
    ok("report")
    assert "already finished" in ok("pretrain", "ramps.csv", "--resume")
    record = Path("runs/ramps/run.json")
    record.write_text(record.read_text().replace('"finished": true', '"finished": false'))
    assert "Resuming" in ok("pretrain", "ramps.csv", "--resume", "--holdout", "test")
    ok("eval", "ramps.csv", "--run", "runs/ramps", "--methods", "probe")
    shutil.copy("runs/gestures/model.safetensors", "runs/ramps")
    assert prosar("embed", "runs/ramps", "ramps.csv", "--out", "e.csv").refused("not this run's")


def test_a_first_release_run_finds_its_data_though_the_reader_now_chooses_otherwise(prosar, ok):
    steps = np.arange(100)
    table = pd.DataFrame({"time": 45_000 + steps, "RECORD": steps + 7, "flow": np.sin(steps)})
    table.to_csv("log.csv", index=False)
    ok("pretrain", "log.csv", "--steps", 1, "--columns", "RECORD,flow", "--time-format", "number")
    path = Path("runs/log/run.json")
    record = json.loads(path.read_text())
    del record["code"], record["weights"]
    record["format"], record["data"]["read_options"] = 1, {}  # that reader needed no options
    record["data"]["source"] = str(Path("log.csv").absolute())
    path.write_text(json.dumps(record))
    assert Run.open("runs/log").source().train.columns == ("RECORD", "flow")
    assert "already finished" in ok("pretrain", "log.csv", "--resume")
    table.assign(flow=np.cos(steps)).to_csv("log.csv", index=False)
    assert prosar("viz", "alignment", "runs/log").refused("has changed")
