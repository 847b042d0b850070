import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from prosar_eval import Source, read
from prosar_eval.protocols.classification import Trial
from prosar_eval.protocols.recordings import split_by_group

EVAL = ("eval", "wear.csv", "--methods", "1nn-dtw", "--json", "scores.json")


def wearable(subjects=6, trials=1, rows=400):
    """Each recording rests for 150 rows and then runs for 50, in turn. `who` is the subject."""
    rng, time = np.random.default_rng(0), np.arange(rows)
    running = time % 200 >= 150
    return pd.concat(
        pd.DataFrame(
            {
                "subject": subject,
                "trial": f"t{trial}",
                "time": time,
                "x": np.sin(time) * running + rng.normal(0, 0.05, rows),
                "who": subject + rng.uniform(0, 0.01, rows),
                "activity": np.where(running, "run", "rest"),
            }
        )
        for subject in range(1, subjects + 1)
        for trial in range(trials)
    )


def subjects(dataset):
    return set(dataset.select(["who"]).values.astype(int).ravel().tolist())


def scores():
    rows = json.loads(Path("scores.json").read_text())
    return {(row["method"], row["metric"]): row["value"] for row in rows}


def test_no_subject_is_on_both_sides_of_the_test_or_of_a_validation_fold():
    source = split_by_group(Source("wear", read(wearable(trials=2))), window=30, group="subject")
    assert (len(subjects(source.train)), len(subjects(source.test))) == (4, 2)
    assert subjects(source.train).isdisjoint(subjects(source.test))
    assert len(source.train) + len(source.test) == 12 * (400 // 30)
    trial = Trial(source, "validation", None)
    assert len(trial.rounds) == 4
    for train, held in trial.rounds:
        assert subjects(trial.known.take(train)).isdisjoint(subjects(trial.known.take(held)))


def test_a_lone_recording_is_tested_on_the_last_windows_of_each_class():
    table = wearable(subjects=1, rows=2000).drop(columns=["subject", "trial"])
    source = split_by_group(Source("wear", read(table)), window=25)
    for label, count in (("run", 6), ("rest", 18)):
        train, test = (
            [time[0] for time in part.take(part.labels == label).times]
            for part in (source.train, source.test)
        )
        assert max(train) < min(test)
        assert len(test) == count


@pytest.mark.parametrize("names", [{}, {"rest": 0, "run": 1}])
def test_lost_rows_do_not_shorten_the_default_window(names):
    table = wearable().replace(names).query("time % 25 != 7")
    source = split_by_group(Source("wear", read(table, label="activity")))
    assert source.train.values.shape[1] == 48 // 3


def test_macro_f1_weighs_each_class_alike():
    source = split_by_group(Source("wear", read(wearable())), window=50)
    always_rest = Trial(source, "test", None).scores(lambda _, held: np.zeros_like(held))
    assert always_rest == pytest.approx({"accuracy": 3 / 4, "macro-f1": (6 / 7 + 0) / 2})


def test_labels_are_scored_with_whole_subjects_held_out(ok):
    wearable(trials=2).drop(columns="who").to_csv("wear.csv", index=False)
    every = "probe,untrained-probe,1nn-dtw"
    printed = ok(*EVAL, "--window", 50, "--group", "subject", "--steps", 1, "--methods", every)
    assert "windows of 50 steps" in printed
    assert scores() == {
        (m, metric): 1 for m in every.split(",") for metric in ("accuracy", "macro-f1")
    }
    assert "Classification: macro-f1" in ok("tables")


def test_a_label_that_only_the_subject_tells_is_not_learned(ok):
    table = wearable(subjects=12, trials=4, rows=40).drop(columns="x")
    table.assign(activity=np.where(table.subject % 2, "odd", "even")).to_csv(
        "wear.csv", index=False
    )
    ok(*EVAL, "--group", "subject")
    assert scores()["1nn-dtw", "accuracy"] <= 0.5


def test_a_group_that_looks_like_a_measurement_is_no_channel(ok):
    table = wearable().rename(columns={"subject": "wearer"})
    table[["wearer", "x", "activity"]].to_csv("wear.csv", index=False)
    printed = ok(*EVAL, "--window", 50, "--group", "Wearer")
    assert "6 series, told apart by 'wearer'" in printed
    assert scores()["1nn-dtw", "macro-f1"] == 1


def test_row_labels_are_scored_unless_a_forecast_is_asked_for(ok):
    wearable().drop(columns=["who", "trial"]).to_csv("wear.csv", index=False)
    assert "windows of 16 steps" in ok(*EVAL)
    assert scores()["1nn-dtw", "accuracy"] == 1
    ok(*EVAL, "--horizon", 5, "--methods", "last-value")
    assert ("last-value", "mse") in scores()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name the subjects' column with --group"),
        (["--group", "person"], "person"),
        (["--group", "subject", "--window", 400], "shorter --window"),
        (["--group", "subject", "--label", "none"], "need labels"),
        (["--group", "subject", "--horizon", 3], "--horizon is for forecasts"),
    ],
)
def test_what_cannot_be_split_safely_is_refused(prosar, arguments, message):
    wearable(trials=2).to_csv("wear.csv", index=False)
    assert prosar(*EVAL, *arguments).refused(message)
