import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from prosar_cli.runs import Run
from prosar_cli.runs.configuration import DataSpec
from prosar_cli.runs.prepared import Prepared
from prosar_cli.sweeps import find_sweep
from prosar_eval import PreparedDataset, evaluate_classification, load, published

QUICK = ("--steps", 1)


def rows(file="scores.json"):
    return pd.DataFrame(json.loads(Path(file).read_text()))


def line(printed, start):
    return next(text for text in printed.splitlines() if text.strip().startswith(start))


def test_forecasting_never_reuses_a_run_that_saw_the_test_rows(prosar, ok, own_files, make_plant):
    ok("pretrain", "plant.csv", *QUICK)
    assert prosar("eval", "plant.csv", "--run", "runs/plant").refused("saw the test data")
    printed = ok("eval", "plant.csv", *QUICK, "--json", "scores.json")
    assert "Reusing" not in printed
    scores = rows()
    assert list(scores) == ["dataset", "setting", "method", "seed", "horizon", "metric", "value"]
    assert scores.method.nunique() == 7
    assert set(scores.setting) == {"multivariate"}

    values = make_plant()[["flow", "drift"]].to_numpy()
    test = (values / values[:360].std(axis=0))[480:]
    expected = np.mean([(test[t + 1 : t + 25] - test[t]) ** 2 for t in range(len(test) - 24)])
    ours = scores.query("method == 'last-value' and metric == 'mse' and horizon == 24")
    assert ours.value.item() == pytest.approx(expected, rel=1e-3)
    assert f"{expected:.2f}" in line(printed, "last-value")

    run = Run.open()
    assert run.holdout == "test"
    assert run.folder != Path("runs/plant")
    assert len(run.results()) == len(scores)
    problem = Prepared(DataSpec("plant.csv"), load("plant.csv"), holdout="test", settings={})
    np.testing.assert_allclose(problem.pretraining.train[0], values[:360], rtol=1e-6)


def test_eval_reuses_only_a_matching_run(prosar, ok, named_data):
    ok("pretrain", "libras", *QUICK, "--set", "loss.intra=0.50")
    same = ["eval", "LIBRAS", *QUICK, "--set", "loss.intra=.5", "--json", "scores.json"]
    printed = ok(*same)
    assert "Reusing the run runs/libras" in printed
    assert "Pretraining" not in printed
    assert f"{published('Libras', None, 'accuracy')['ProSAR']:.3f}" in line(
        printed, "probe, as pub"
    )
    direct = evaluate_classification(load("libras"), Run.open("runs/Libras").model(), seed=0)
    scores = rows().set_index("method").value
    assert {result.method: result.value for result in direct} == dict(scores[["prosar", "probe"]])

    assert "Evaluating" not in ok(*same)
    assert "Pretraining runs/libras-" in ok(*same, "--fresh")
    assert "Evaluating runs/libras " in ok("eval", "libras", "--run", "runs/libras")
    assert prosar("eval", "ering", "--run", "runs/libras").refused("other data")
    few = ok(*same, "--labels-per-class", 1)
    assert "Reusing the run" in few
    assert "published" not in few
    for other in (["--seed", 1], ["--set", "loss.inter=0.1"], ["--steps", 2]):
        assert "Pretraining" in ok(*same, *other, "--methods", "probe")


def test_one_labelled_file_holds_its_test_series_out_of_pretraining(ok, own_files):
    assert "30%" in ok("eval", "gestures.csv", *QUICK, "--json", "scores.json")
    assert rows().set_index("method").value["1nn-dtw"] == 1
    prepared = PreparedDataset(load("gestures.csv"), kind="collection", holdout="test")
    assert (len(prepared.pretraining.train), prepared.tested) == (16, 8)


def test_a_suite_lists_the_missing_survives_a_failure_and_resumes(prosar, named_data):
    command = ["eval", "uea", *QUICK, "--seeds", 2, "--json", "scores.json"]
    first = prosar(*command, "--methods", "probe,1nn-dtw")
    assert first.code == 1
    assert "Epilepsy failed" in first.err
    assert "Cricket" in line(first.out, "Not available")
    assert "TS2Vec*" in first.out
    assert "average rank" in first.out
    assert rows().groupby("method").size().to_dict() == {"probe": 4, "1nn-dtw": 2}

    second = prosar(*command, "--methods", "probe,prosar")
    assert "Pretraining" not in second.out
    assert [text[-8:] for text in second.out.splitlines() if "Evaluating" in text] == [
        ": prosar"
    ] * 4


def test_shards_merge_by_copying_into_the_whole(ok, named_data):
    command = [
        "eval",
        "uea",
        "--datasets",
        "Libras,ERing",
        *QUICK,
        "--seeds",
        2,
        "--methods",
        "probe",
    ]
    for shard in (1, 2, 3):
        printed = ok(*command, "--shard", f"{shard}/3", "--results", f"part{shard}")
        assert printed.count("Pretraining") == (2 if shard == 1 else 1)
        shutil.copytree(f"part{shard}", "merged", dirs_exist_ok=True)
    shutil.rmtree("runs")
    assert "Pretraining" not in ok(*command, "--results", "merged", "--json", "scores.json")
    assert len(rows().drop_duplicates(["dataset", "seed"])) == 4


def test_eval_forecast_runs_both_settings_with_the_calendar(prosar, ok, tmp_path, make_plant):
    (tmp_path / "named/forecast").mkdir(parents=True)
    table = make_plant(3700).rename(columns={"flow": "WetBulbCelsius"})
    table.to_csv("named/forecast/WTH.csv", index=False)
    outcome = prosar("eval", "forecast", "--methods", "last-value", "--json", "scores.json")
    assert outcome.refused("not available")
    printed = outcome.out
    assert "ETTh1" in line(printed, "Not available")
    assert set(rows().setting) == {"univariate", "multivariate"}
    assert "ProSAR*" not in printed
    ok("pretrain", "wth", "--univariate", *QUICK)
    run = Run.open()
    assert (run.holdout, run.columns, run.model().covariates) == ("test", ["WetBulbCelsius"], 7)


def test_demo_reports_the_overlap_with_its_motifs(ok):
    printed = ok("eval", "demo", *QUICK, "--methods", "probe")
    assert 0 < float(line(printed, "random masks").split()[-1]) < 0.4
    assert 0 < float(line(printed, "segments").split()[-1]) <= 1


def test_ablate_reuses_the_default_run_and_scores_the_controls_once(ok, named_data):
    ok("eval", "libras", *QUICK)
    printed = ok("ablate", "libras", *QUICK, "--variants", "jitter,GST", "--json", "scores.json")
    assert printed.count("Pretraining") == 2
    assert "view.kind=jitter" in printed
    assert rows().groupby("variant").method.agg(set).to_dict() == {
        "Full": {"prosar", "probe", "untrained", "untrained-probe"},
        "Jitter": {"prosar", "probe"},
        "GST": {"prosar", "probe"},
    }
    assert all(line(printed, name) for name in ("Full", "Jitter", "GST", "untrained"))


def test_a_sweep_picks_by_validation_and_ignores_the_test_rows(ok, make_plant):
    table, sweeps = make_plant(), []
    for _ in range(2):
        table.to_csv("plant.csv", index=False)
        vary = ["--vary", "train.learning_rate=0.0001,0.1", "--methods", "probe"]
        printed = ok("sweep", "plant.csv", "--steps", 2, *vary)
        sweeps.append(find_sweep())
        table.loc[480:, "flow"] *= -3
    assert sweeps[0] == sweeps[1]
    errors = {p.settings["train.learning_rate"]: p.scores["mse"][0] for p in sweeps[0].points}
    assert len(set(errors.values())) == 2
    assert f"--set train.learning_rate={min(errors, key=errors.get)}" in line(printed, "Best")


def test_the_default_sweep_varies_the_two_loss_weights(ok, named_data):
    printed = ok("sweep", "libras", *QUICK, "--shard", "1/5")
    assert "loss.intra=0.1" in printed
    assert "loss.inter=0.1" in printed
    assert printed.count("Evaluating") == 2


def test_a_coarsened_baseline_is_called_so(ok, own_files, monkeypatch):
    command = ["eval", "gestures.csv", "--methods", "1nn-dtw", "--fresh"]
    assert "coarsened" not in ok(*command)
    monkeypatch.setattr("prosar_eval.protocols.classification._DTW_BUDGET", 16 * 8 * 20**2 / 2)
    assert "1nn-dtw was coarsened: it searched 50% of the training series" in ok(*command)
    assert "1nn-dtw was coarsened" in ok("tables")
