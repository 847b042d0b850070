from pathlib import Path

import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.usefixtures("own_runs")


def test_classify_learns_from_the_runs_data_and_keeps_the_classifier(prosar, ok, make_gestures):
    new = make_gestures(6, seed=1)
    new.drop(columns="label").to_csv("new.csv", index=False)
    command = ["classify", "runs/gestures", "new.csv", "--out", "labels.csv"]
    assert "Learned 2 classes" in ok(*command)
    first = pd.read_csv("labels.csv")
    assert first.label.tolist() == ["up", "down"] * 3
    np.testing.assert_allclose(first.p_up + first.p_down, 1, atol=1e-5)

    make_gestures(2, labels=("rise", "fall")).to_csv("few.csv", index=False)
    ok(*command, "--train", "few.csv")
    Path("few.csv").unlink()
    assert "kept" in ok(*command)
    assert pd.read_csv("labels.csv").label.tolist() == ["rise", "fall"] * 3
    assert prosar("classify", "runs/plant", "plant.csv", "--out", "x.csv").refused("--train")


def test_classify_learns_afresh_from_unlabelled_series(prosar, ok, make_gestures):
    make_gestures(2).to_csv("few.csv", index=False)
    make_gestures(10, seed=1).drop(columns="label").to_csv("new.csv", index=False)
    command = ["classify", "runs/gestures", "new.csv", "--train", "few.csv", "--out"]
    ok(*command, "alone.csv")
    ok(*command, "helped.csv", "--unlabelled", "new.csv")
    alone, helped = pd.read_csv("alone.csv"), pd.read_csv("helped.csv")
    assert helped.label.tolist() == ["up", "down"] * 5
    assert not np.allclose(helped.p_up, alone.p_up)
    assert prosar(*command, "alone.csv", "--unlabelled", "alone.csv").refused("alone.csv")


def test_a_named_label_column_need_only_be_in_the_labelled_file(prosar, ok, make_gestures):
    make_gestures(4).rename(columns={"label": "move"}).to_csv("few.csv", index=False)
    make_gestures(2, seed=1).drop(columns="label").to_csv("new.csv", index=False)
    command = ["classify", "runs/gestures", "new.csv", "--label", "move", "--out", "labels.csv"]
    assert prosar(*command).refused("move")
    ok(*command, "--train", "few.csv")
    assert pd.read_csv("labels.csv").label.tolist() == ["up", "down"]


def test_only_train_replaces_the_kept_classifier(ok, make_gestures):
    make_gestures(4, labels=("rise", "fall")).to_csv("few.csv", index=False)
    command = ["classify", "runs/gestures", "gestures.csv", "--out", "labels.csv"]
    ok(*command, "--train", "few.csv", "--fine-tune")
    first = Path("labels.csv").read_bytes()
    for option in (["--unlabelled", "few.csv"], ["--fine-tune"]):
        assert "only --train replaces it" in ok(*command, *option)
        assert set(pd.read_csv("labels.csv").label) == {"up", "down"}
    ok(*command)
    assert Path("labels.csv").read_bytes() == first
    ok("viz", "explanation", "runs/gestures", "--series", 1, "--out", "why.svg")
    assert "labelled fall" in Path("why.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize("train", [[], ["--train", "day.csv"]])
def test_a_recording_is_labelled_span_by_span(prosar, ok, make_gestures, train):
    day = make_gestures(10, seed=1).drop(columns="id").assign(time=np.arange(200))
    day.to_csv("day.csv", index=False)
    command = ["classify", "runs/gestures", "day.csv", "--out", "spans.csv", *train]
    assert prosar(*command).refused("--window")
    assert "own 10 labels: 1.000" in ok(*command, "--window", 20)
    spans = pd.read_csv("spans.csv")
    assert spans.label.tolist() == ["up", "down"] * 5
    assert (spans.start.tolist(), spans.end[0]) == (list(range(0, 200, 20)), 19)
