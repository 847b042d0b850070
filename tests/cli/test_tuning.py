import json
from pathlib import Path
from statistics import fmean

import pytest

from prosar_cli.experiments.records import Record
from prosar_cli.runs import Run
from prosar_eval.protocols.tuning import RANGES, candidates

TINY = (
    "--preset",
    "paper",
    "--steps",
    2,
    "--set",
    "encoder.width=4",
    "--set",
    "encoder.features=8",
)
PROBE = (*TINY, "--set", "data.window=16", "--methods", "probe")


def stored(folder="runs/results"):
    return [Record.read(file) for file in sorted(Path(folder).glob("*-model-*.json"))]


def test_candidates_cover_the_ranges_and_grow_by_appending():
    untuned, *points = candidates(32)
    assert untuned == {}
    assert candidates(5) == candidates(32)[:5]
    for key, values in RANGES.items():
        assert {float(point[key]) for point in points} == set(values)
    assert candidates(2, ["loss.intra"])[1].keys() == RANGES.keys() - {"loss.intra"}


def test_tuning_picks_by_validation_and_tests_only_the_best(ok, make_plant):
    table, picks = make_plant(), []
    for folder in ("first", "second"):
        table.to_csv("plant.csv", index=False)
        ok(
            "eval",
            "plant.csv",
            *PROBE,
            "--set",
            "loss.intra=0.35",
            "--tune",
            3,
            "--results",
            folder,
        )
        (test,), trials = stored(folder), stored(f"{folder}/trials")
        errors = {t.variant: fmean(r.value for r in t.rows if r.metric == "mse") for t in trials}
        assert (test.split, test.tuned, len(set(errors.values()))) == ("test", 3, 3)
        assert {trial.split for trial in trials} == {"validation"}
        assert min(errors, key=errors.get) == " ".join(map("=".join, test.chosen.items()))
        config = Run.open(None).config
        assert config["loss.intra"] == 0.35
        assert all(config[key] == float(value) for key, value in test.chosen.items())
        picks.append(errors)
        table.loc[480:, "flow"] *= -3
    assert picks[0] == picks[1]
    assert test.chosen["loss.inter"] in ok("tables", folder).split("Settings chosen")[1]


def test_shards_share_the_trials_and_the_last_command_tests(ok, named_data):
    command = ("eval", "uea", "--datasets", "Libras,ERing", *PROBE, "--tune", 2)
    for shard in ("1/2", "2/2"):
        assert ok(*command, "--shard", shard).count("Pretraining") == 2
    assert stored() == []
    printed = ok(*command, "--json", "scores.json")
    assert (printed.count("Pretraining"), printed.count("Evaluating")) == (0, 2)
    assert len(json.loads(Path("scores.json").read_text())) == 2
    assert "Evaluating" not in ok(*command)
    ok("eval", "libras", *PROBE)
    assert ok("tables").count("## Paper preset") == 2


@pytest.mark.parametrize("options", [("--split", "validation"), ("--methods", "1nn-dtw")])
def test_tuning_refuses_what_it_cannot_pick_or_test(prosar, named_data, options):
    assert prosar("eval", "libras", "--tune", 2, *options).refused("--tune")


def test_reproduce_ablates_univariate_streams_and_keeps_what_is_there(
    prosar, named_data, make_plant, tmp_path
):
    (tmp_path / "named/forecast").mkdir()
    weather = make_plant(3700).rename(columns={"flow": "WetBulbCelsius"})
    weather.to_csv(tmp_path / "named/forecast/WTH.csv", index=False)
    outcome = prosar("reproduce", "--datasets", "WTH,Libras,Cricket", *PROBE[2:], "--tune", 1)
    assert outcome.refused("1 not available")
    assert "ProSAR*" in outcome.out
    jobs = [(record.rows[0].setting, record.training.preset) for record in stored()]
    assert sorted(jobs, key=str) == sorted(
        [(None, "paper"), ("multivariate", "paper"), *[("univariate", "paper")] * 8], key=str
    )
    assert prosar("reproduce", "--datasets", "ETTm2").refused("no figures")
