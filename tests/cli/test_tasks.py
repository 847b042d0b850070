import csv
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from prosar_cli.output.frames import write_table
from prosar_cli.runs import Run
from prosar_cli.runs.configuration import DataSpec
from prosar_cli.runs.prepared import Prepared
from prosar_eval import load, read

pytestmark = pytest.mark.usefixtures("own_runs")
TASKS = ["embed", "forecast", "classify", "anomalies", "segments", "search"]


def model(name):
    return Run.open(f"runs/{name}").model()


def test_embed_writes_the_models_vectors_in_each_format(ok):
    expected = model("gestures").transform(read("gestures.csv"))
    for name in ("e.csv", "e.parquet", "e.npy"):
        ok("embed", "runs/gestures", "gestures.csv", "--out", name)
    np.testing.assert_allclose(np.load("e.npy"), expected, atol=1e-5)
    for table in (pd.read_csv("e.csv"), pd.read_parquet("e.parquet")):
        assert table.series.tolist()[:2] == ["g0-00", "g0-01"]
        np.testing.assert_allclose(table.iloc[:, 1:], expected, atol=1e-5)


def test_embed_windows_and_steps_carry_their_times(ok, make_plant, monkeypatch):
    monkeypatch.setattr("prosar_eval.tasks.arrays._CHUNK_CELLS", 4000)
    monkeypatch.setattr("prosar_cli.commands.embed._STEPS_AT_ONCE", 250)
    plant, values = make_plant(), read("plant.csv").values
    ok("embed", "runs/plant", "plant.csv", "--window", 100, "--out", "w.csv")
    table = pd.read_csv("w.csv", parse_dates=["start", "end"])
    assert table.start.tolist() == plant.date[::100].tolist()
    assert table.end.tolist() == plant.date[99::100].tolist()
    expected = model("plant").transform(values.reshape(6, 100, 2))
    np.testing.assert_allclose(table.iloc[:, 3:], expected, atol=1e-4)

    expected = model("plant").encode(values, causal=True)
    for name in ("s.npy", "s.parquet"):
        ok("embed", "runs/plant", "plant.csv", "--per", "step", "--out", name)
    np.testing.assert_allclose(np.load("s.npy"), expected, atol=1e-4)
    table = pd.read_parquet("s.parquet")
    assert table.time.tolist() == plant.date.tolist()
    np.testing.assert_allclose(table.iloc[:, 2:], expected[0], atol=1e-4)


def test_padding_is_no_step(ok, make_gestures):
    make_gestures(2)[:-5].to_csv("uneven.csv", index=False)
    for name in ("s.npy", "s.csv"):
        ok("embed", "runs/gestures", "uneven.csv", "--per", "step", "--out", name)
    assert np.isnan(np.load("s.npy")[..., 0]).sum(axis=1).tolist() == [0, 5]
    assert pd.read_csv("s.csv").groupby("series").size().tolist() == [20, 15]


def test_columns_are_matched_by_name(prosar, ok, make_plant):
    make_plant()[["drift", "date", "flow"]].assign(other=1.5).to_csv("swapped.csv", index=False)
    make_plant()[["date", "flow"]].to_csv("short.csv", index=False)
    ok("embed", "runs/plant", "plant.csv", "--out", "a.npy")
    assert "left out" in ok("embed", "runs/plant", "swapped.csv", "--out", "b.npy")
    np.testing.assert_array_equal(np.load("a.npy"), np.load("b.npy"))
    assert prosar("embed", "runs/plant", "short.csv", "--out", "c.npy").refused("drift")
    np.save("three.npy", np.ones((50, 3)))
    assert prosar("embed", "runs/plant", "three.npy", "--out", "c.npy").refused("channels")


def test_pretraining_leaves_out_the_backtest_only_if_asked(make_plant, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.concat([make_plant(100).assign(id="a"), make_plant(200).assign(id="b")]).to_csv(
        "two.csv", index=False
    )
    for holdout, seen in (("backtest", [80, 160]), (None, [100, 200])):
        values = Prepared(
            DataSpec("two.csv"), load("two.csv"), holdout=holdout, settings={}
        ).pretraining.train
        assert np.isfinite(values[..., 0]).sum(axis=1).tolist() == seen


def test_the_runs_read_options_apply_where_they_fit(ok, make_gestures):
    table = make_gestures().rename(columns={"id": "take", "label": "move"})
    table.to_csv("odd.csv", index=False, encoding="utf-16")
    ok(
        "pretrain",
        "odd.csv",
        "--steps",
        1,
        "--id",
        "take",
        "--label",
        "move",
        "--encoding",
        "utf-16",
    )
    table.drop(columns="move").to_csv("new.csv", index=False, encoding="utf-16")
    table.to_parquet("new.parquet")
    np.save("new.npy", table.x.to_numpy().reshape(24, 20, 1))
    for name in ("new.csv", "new.parquet", "new.npy"):
        ok("classify", "runs/odd", name, "--out", "labels.csv")
        assert pd.read_csv("labels.csv").label.tolist() == ["up", "down"] * 12


@pytest.mark.parametrize("name", ["gestures", "plant"])
def test_segments_spell_out_the_models_masks(ok, name):
    dataset = read(f"{name}.csv")
    length = 20 if name == "gestures" else 200
    found = model(name).segment(dataset.values.reshape(-1, length, dataset.values.shape[2]))
    options = ["--window", length] if name == "plant" else []
    ok("segments", f"runs/{name}", f"{name}.csv", *options, "--out", "s.parquet")
    table = pd.read_parquet("s.parquet")
    mask = np.zeros(dataset.values.shape[:2], dtype=bool)
    for span in table.dropna().itertuples():
        series = dataset.ids.index(span.series) if dataset.ids else span.series
        mask[series] |= (dataset.times[series] >= span.start) & (dataset.times[series] <= span.end)
    np.testing.assert_array_equal(mask.reshape(-1, length), found.mask)
    key = "window_start" if options else "series"
    assert table.groupby(key).prototype.first().tolist() == found.prototype.tolist()


def test_search_finds_where_the_query_came_from(ok, make_plant, make_gestures):
    event = make_plant()[304:368]
    event.to_csv("event.csv", index=False)
    ok("search", "runs/plant", "plant.csv", "--query", "event.csv", "--dtw", "--out", "m.csv")
    best = pd.read_csv("m.csv", parse_dates=["start", "end"]).iloc[0]
    assert (best.start, best.end) == (event.date.iloc[0], event.date.iloc[-1])
    assert best.distance < 1e-2

    make_gestures().query("id == 'g0-07'").to_csv("one.csv", index=False)
    ok("pretrain", "gestures.csv", "--steps", 1, "--out", "here")
    ok("search", "here", "one.csv", "--top", 3, "--out", "m.csv")
    matches = pd.read_csv("m.csv")
    assert (matches.series[0], matches["rank"].tolist()) == ("g0-07", [1, 2, 3])


@pytest.mark.parametrize("task", TASKS)
def test_an_output_never_replaces_an_input(prosar, task):
    before = Path("plant.csv").read_bytes()
    os.link("plant.csv", "alias.csv")
    for out in ("plant.csv", "alias.csv"):
        assert prosar(task, "runs/plant", "plant.csv", "--out", out).refused("input")
    assert prosar(task, "runs/plant", "plant.csv", "--out", "a.xlsx").refused(".parquet")
    assert prosar(task, "runs/plant", "plant.csv", "--out", "plant.csv/a.csv").refused(
        "cannot write"
    )
    assert Path("plant.csv").read_bytes() == before


def test_written_text_is_never_a_formula(tmp_path):
    texts = ["=1+1", "@cmd", "+a", "-a", "\tx", " =2", "a\r=1", "-1.5", "plain"]
    write_table(tmp_path / "t.csv", pd.DataFrame({"=head": texts, "n": -2.5}))
    with (tmp_path / "t.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=head", "n"]
    assert [row[0] for row in rows] == [*(f"'{text}" for text in texts[:6]), *texts[6:]]
    assert {row[1] for row in rows} == {"-2.5"}


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    def vectors():
        yield np.ones((1, 2), dtype=np.float32)
        raise OSError("the disk is full")

    (folder := tmp_path / "out").mkdir()
    (folder / "t.csv").write_text("earlier")
    with pytest.raises(OSError, match="full"):
        write_table(folder / "t.csv", pd.DataFrame({"series": [0, 1]}), vectors())
    assert [path.read_text() for path in folder.iterdir()] == ["earlier"]


def test_with_no_run_named_one_is_pretrained_and_then_reused(prosar, ok, make_plant):
    make_plant(300).to_csv("new.csv", index=False)
    command = ["embed", "new.csv", "--steps", 1, "--out"]
    assert prosar(*command, "new.csv").refused("input")
    assert not Path("runs/new").exists()
    assert "Pretraining runs/new" in ok(*command, "a.npy")
    assert "Reusing the run runs/new" in ok(*command, "b.npy")
    ok("embed", "runs/new", "new.csv", "--out", "c.npy")
    assert Path("a.npy").read_bytes() == Path("b.npy").read_bytes() == Path("c.npy").read_bytes()
    make_plant(301).to_csv("new.csv", index=False)
    assert "Pretraining runs/new-" in ok(*command, "a.npy")
    assert prosar("embed", "runs/new", "--out", "a.npy").refused("RUN and FILE")
    assert prosar("embed", "runs/new", *command[1:], "a.npy").refused("trained already")
