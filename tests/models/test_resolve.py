import numpy as np
import pandas as pd
import pytest

from prosar_eval import read
from prosar_models import CompactEncoder, Config, ProSAR, check_settings, data_kind
from prosar_models.config import resolve
from prosar_models.encoders import Defaults


@pytest.mark.parametrize(
    ("channels", "asked", "size"), [(6, None, 33), (500, None, 15), (5000, None, 8), (5000, 40, 40)]
)
def test_the_batch_shrinks_with_very_many_channels_unless_it_is_set(channels, asked, size):
    config = check_settings("default", {"train.batch_size": asked})
    made = resolve(config, "collection", series=100, time=270, channels=channels)
    assert made.batch_size == size


@pytest.mark.parametrize(
    ("kind", "series", "time", "settings", "steps"),
    [
        ("collection", 20, 30, {}, 50),
        ("collection", 64, 1200, {}, 100),
        ("collection", 64, 6000, {}, 200),
        ("collection", 3200, 30, {}, 600),
        ("collection", 3200, 30, {"train.step_cap": "none"}, 5000),
        ("stream", 1, 201 * 64, {"train.epochs": 200}, 400),
    ],
)
def test_an_epoch_draws_as_many_rows_as_the_data_has(kind, series, time, settings, steps):
    made = resolve(check_settings("paper", settings), kind, series=series, time=time, channels=1)
    assert made.auto_steps == steps


def test_steps_by_rule_can_be_extended_but_not_undone(series):
    model = ProSAR(device="cpu", settings={"train.epochs": 50, "encoder.width": 2})
    assert model.fit(series).steps_done_ == model.history_[-1].steps == 50
    assert model.set_params(steps=52).fit(series, resume=True).steps_done_ == 52
    with pytest.raises(ValueError, match="resume to step 50: 52 are done"):
        model.set_params(steps=None).fit(series, resume=True)


def test_a_resumed_run_keeps_what_the_rules_gave_it(series, model, monkeypatch):
    begun = ProSAR(steps=7, device="cpu").fit(series)
    monkeypatch.setattr(CompactEncoder, "defaults", Defaults(anchors=2, learning_rate=0.1))
    resumed = begun.set_params(steps=12).fit(series, resume=True)
    assert (resumed.transform(series) == model.transform(series)).all()


def dated(series, steps, frequency):
    times = pd.date_range("2020", periods=steps, freq=frequency)
    values = np.random.default_rng(0).normal(size=series * steps)
    ids = np.arange(series).repeat(steps)
    return read(pd.DataFrame({"id": ids, "time": np.tile(times, series), "flow": values}))


@pytest.mark.parametrize(
    ("x", "y", "kind"),
    [
        (np.ones((7, 100, 1)), None, "stream"),
        (np.ones((7, 100, 1)), list("aaaabbb"), "collection"),
        (np.ones((7, 100, 1)), list("aaaaaaa"), "stream"),
        (np.ones((7, 63, 1)), None, "collection"),
        (np.ones((8, 2000, 1)), None, "collection"),
        (dated(8, 100, "h"), None, "stream"),
        (dated(8, 24, "h"), None, "collection"),
        (dated(30, 20, "QS"), None, "stream"),
    ],
)
def test_one_rule_tells_a_stream_from_a_collection(x, y, kind):
    assert data_kind(x, y=y) == ProSAR(0, device="cpu").fit(x, y).kind_ == kind
    assert data_kind(x, {"data.kind": "stream"}, y=y) == "stream"


@pytest.mark.parametrize(
    ("series", "channels", "steps"),
    [(40, 1, 30), (2400, 1, 200), (10**6, 1, 500), (40, 6, 80), (1000, 6, 300), (4800, 6, 400)],
)
def test_a_collections_steps_follow_its_size(series, channels, steps):
    made = resolve(Config(), "collection", series=series, time=100, channels=channels)
    assert made.auto_steps == steps
