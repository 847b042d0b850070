import numpy as np
import pytest
from benchmarks.planted import BACKGROUNDS, iou, planted

from prosar_models import ProSAR
from prosar_models.training.trainer import Trainer


def fitted(x, **settings):
    return ProSAR(2, device="cpu", settings={"patterns.features": 0, **settings}).fit(x)


@pytest.fixture(scope="module")
def sparse():
    x, _, truth = planted("white", series=32, seed=1)
    return x, truth, fitted(x)


@pytest.mark.parametrize("background", BACKGROUNDS)
def test_segments_find_a_short_event_on_any_background(background):
    x, _, truth = planted(background, series=32, channels=2, seed=1)
    assert iou(fitted(x).segment(x).mask, truth) > 0.65


def test_prototypes_of_whole_series_miss_it(sparse):
    x, truth, _ = sparse
    assert iou(fitted(x, **{"prototypes.events": False}).segment(x).mask, truth) < 0.35


def test_the_view_keeps_the_event_in_its_place(sparse):
    x, truth, model = sparse
    assert np.corrcoef(model.explain(x).view[truth].ravel(), x[truth].ravel())[0, 1] > 0.6


def test_padding_gaps_and_saving_do_not_move_an_event(sparse, tmp_path):
    x, truth, model = sparse
    model.save(tmp_path)
    short = x[truth[:, 700:].sum(axis=1).argmin(), :700].copy()
    short[::50] = np.nan
    together = ProSAR.load(tmp_path).segment([short, x[0]]).mask
    assert together[0].any()
    assert not together[0, 700:].any()
    assert iou(together[0, :700], model.segment([short]).mask[0]) > 0.85
    np.testing.assert_array_equal(together[1], model.segment(x[:1]).mask[0])


def test_series_that_mean_their_whole_shape_keep_the_aligned_segments():
    rng, t = np.random.default_rng(0), np.linspace(0, 1, 200)[:, None]
    x = np.tanh(20 * np.sin(np.pi * t) - rng.uniform(8, 12, (24, 1, 1)))
    x += rng.normal(0, 0.02, x.shape)
    with_events, without = fitted(x), fitted(x, **{"prototypes.events": False})
    assert with_events.segment(x).mask.mean() == pytest.approx(
        without.segment(x).mask.mean(), abs=0.05
    )
    assert with_events.segment(x).mask.mean() > 0.4


def test_marking_all_events_once_trains_as_marking_each_batch_does(sparse, monkeypatch):
    x, _, model = sparse
    monkeypatch.setattr(Trainer, "_event_masks", lambda _: None)
    np.testing.assert_array_equal(fitted(x).transform(x), model.transform(x))
