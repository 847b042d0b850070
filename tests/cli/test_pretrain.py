import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from prosar_cli.runs import Run, writing
from prosar_eval import read
from prosar_models import ProSAR


def embeddings(folder, file):
    return Run.open(folder).model("cpu").transform(read(file))


def test_a_run_records_what_made_it(ok, own_files):
    Path("mine.toml").write_text("[loss]\nintra = 0.3\ninter = 0.2\n")
    options = ["--steps", 2, "--seed", 7, "--device", "cpu", "--config", "mine.toml", "--verbose"]
    printed = ok("pretrain", "plant.csv", *options, "--set", "loss.inter=0.4")
    assert "device cpu" in printed
    assert "prototypes in use" in printed
    run = Run.open()
    assert (run.folder, run.finished, run.holdout) == (Path("runs/plant"), True, "none")
    assert (run.columns, run.frequency) == (["flow", "drift"], "h")
    assert run.training.settings == {"loss.inter": 0.4, "loss.intra": 0.3}
    model = run.model()
    assert (model.config_.loss.intra, model.config_.loss.inter) == (0.3, 0.4)
    assert (model.random_state, model.steps_done_, model.covariates) == (7, 2, 0)
    np.testing.assert_array_equal(run.source().train.values, read("plant.csv").values)


def test_many_long_recordings_are_a_stream_and_labelled_series_a_collection(
    ok, own_runs, make_plant
):
    pd.concat(make_plant(100).assign(id=f"s{i}") for i in range(9)).to_csv("many.csv", index=False)
    ok("pretrain", "many.csv", "--steps", 1)
    assert Run.open("runs/many").model().kind_ == "stream"
    assert Run.open("runs/gestures").model().kind_ == "collection"


def test_a_file_named_like_a_benchmark_is_the_users_own(ok, make_plant):
    make_plant().to_csv("ETTh1.csv", index=False)
    printed = ok("eval", "ETTh1.csv", "--steps", 1, "--methods", "probe")
    assert "published" not in printed
    assert Run.open().model().covariates == 0


def test_a_finished_run_is_replaced_only_when_asked(prosar, ok, own_runs):
    weights = Path("runs/plant/model.safetensors")
    before = weights.read_bytes()
    Path("runs/plant/results.json").write_text("[]")
    assert prosar("pretrain", "plant.csv", "--steps", 1).refused("--overwrite")
    assert "already finished" in ok("pretrain", "plant.csv", "--resume")
    assert prosar("pretrain", "plant.csv", "--resume", "--seed", 1).refused("seed = 0, not 1")
    assert prosar("pretrain", "gestures.csv", "--resume", "--out", "runs/plant").refused(
        "other data"
    )
    assert prosar("pretrain", "plant.csv", "--overwrite", "--device", "x").refused("device")
    np.save("short.npy", np.ones((5, 1, 2)))
    assert prosar("pretrain", "short.npy", "--overwrite", "--out", "runs/plant").refused("steps")
    assert weights.read_bytes() == before
    assert "loss" not in ok("pretrain", "plant.csv", "--steps", 1, "--overwrite")
    assert Run.open("runs/plant").model().steps_done_ == 1
    assert not Path("runs/plant/results.json").exists()


def test_moved_or_changed_data_is_named(ok, own_files, make_plant):
    ok("pretrain", "plant.csv", "--steps", 1, "--out", "elsewhere")
    run = Run.open()
    assert run.folder == Path("elsewhere")
    make_plant(601).to_csv("plant.csv", index=False)
    with pytest.raises(ValueError, match=r"plant\.csv has changed"):
        run.source()
    Path("plant.csv").unlink()
    with pytest.raises(OSError, match=r"plant\.csv, which can no longer be read"):
        run.source()


@pytest.mark.parametrize(
    ("file", "content", "word"),
    [
        ("run.json", "{", "damaged"),
        ("run.json", '{"format": 1}', "damaged"),
        ("run.json", '{"format": 99}', "upgrade"),
        ("model.safetensors", "nonsense", "model.safetensors"),
    ],
)
def test_a_damaged_run_is_refused_by_name(prosar, own_runs, file, content, word):
    Path("runs/plant", file).write_text(content)
    assert prosar("embed", "runs/plant", "plant.csv", "--out", "e.csv").refused(file, word)


@pytest.mark.parametrize("moment", ["before any checkpoint", "after the last checkpoint"])
def test_resume_after_ctrl_c_at_either_end(prosar, ok, own_runs, monkeypatch, moment):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(
            *((ProSAR, "fit") if "before" in moment else (writing, "weights_hash")), interrupt
        )
        outcome = prosar("pretrain", "gestures.csv", "--steps", 2, "--out", "broken")
    assert outcome.code == 130
    assert outcome.refused("--resume")
    ok("pretrain", "gestures.csv", "--resume", "--out", "broken")
    np.testing.assert_array_equal(
        embeddings("broken", "gestures.csv"), embeddings("runs/gestures", "gestures.csv")
    )


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_resume_after_kill_9_gives_the_same_weights(prosar, ok, own_files):
    arguments = ["pretrain", "gestures.csv", "--steps", "40", "--device", "cpu"]
    with subprocess.Popen([sys.executable, "-m", "prosar_cli", *arguments]) as process:
        while process.poll() is None and not Path("runs/gestures/model.safetensors").exists():
            time.sleep(0.005)
        process.send_signal(signal.SIGKILL)
    assert 0 < Run.open("runs/gestures").model().steps_done_ < 40
    assert prosar(*arguments).refused("--resume")
    assert "Resuming" in ok("pretrain", "gestures.csv", "--resume", "--device", "cpu")
    ok(*arguments, "--out", "unbroken")
    np.testing.assert_array_equal(
        embeddings("runs/gestures", "gestures.csv"), embeddings("unbroken", "gestures.csv")
    )


def test_under_torchrun_one_process_prints_and_writes(prosar, own_files):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    loopback = [
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    ]
    command = ["-m", "prosar_cli", "pretrain", "gestures.csv", "--steps", "2", "--device", "cpu"]
    interface = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    done = subprocess.run(
        [*launcher, *loopback, *command],
        capture_output=True,
        text=True,
        env=os.environ | interface,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    assert (done.stdout.count("Pretraining"), done.stdout.count("Finished")) == (1, 1)
    assert json.loads(Path("runs/gestures/run.json").read_text())["finished"]


def test_other_commands_are_left_to_the_first_of_torchruns_processes(ok, own_runs, monkeypatch):
    for name, value in {"RANK": "1", "LOCAL_RANK": "1", "WORLD_SIZE": "2"}.items():
        monkeypatch.setenv(name, value)
    assert ok("embed", "runs/plant", "plant.csv", "--out", "e.csv") == ""
    assert not Path("e.csv").exists()


def test_a_run_remembers_the_known_columns_for_its_forecasts(ok, make_plant):
    table = make_plant(200)
    table.loc[195:, "flow"] = None
    table.to_csv("plant.csv.gz", index=False)
    ok("pretrain", "plant.csv.gz", "--known", "drift", "--steps", 1)
    assert Run.open("runs/plant").data.known == ["drift"]
    ok("forecast", "runs/plant", "plant.csv.gz", "--out", "next.csv")
    forecast = pd.read_csv("next.csv")
    assert (len(forecast), "flow" in forecast, "drift" in forecast) == (5, True, False)


@pytest.mark.usefixtures("own_runs")
def test_a_run_starts_from_another_whatever_the_order_of_its_columns(prosar, ok, make_plant):
    make_plant(700)[["date", "drift", "flow"]].to_csv("site.csv", index=False)
    options = ["--steps", 1, "--seed", 1]
    assert "from plant" in ok("pretrain", "site.csv", "--from", "runs/plant", *options)
    old, new = (Run.open(f"runs/{name}").model() for name in ("plant", "site"))
    x = make_plant(50)[["flow", "drift"]]
    assert np.corrcoef(old.encode(x).ravel(), new.encode(x).ravel())[0, 1] > 0.99
    assert prosar("pretrain", "gestures.csv", "--from", "runs/plant", "--out", "g").refused("was")
    leaky = ["--from", "runs/plant", "--holdout", "test", "--out", "g"]
    assert prosar("pretrain", "plant.csv", *leaky).refused("held-out")


def test_a_run_stopped_by_the_clock_goes_on_when_given_longer(ok, own_files):
    ok("pretrain", "gestures.csv", "--steps", 12, "--seconds", 1e-6, "--set", "loss.intra=0.3")
    assert Run.open().model().steps_done_ < 12
    ok("pretrain", "gestures.csv", "--resume", "--seconds", 1e6)
    assert Run.open().model().steps_done_ == 12
