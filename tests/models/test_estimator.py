import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from prosar_models import ABLATIONS, ProSAR
from prosar_models.training import sampling

NARROW = {"encoder.width": 8, "encoder.features": 8}
ENCODERS = ["compact", "ts2vec", "cost", "autotcl"]


def quick(kind="compact", steps=2, **settings):
    return ProSAR(steps, device="cpu", settings={"encoder.kind": kind, **NARROW, **settings})


def finite(model):
    return all(np.isfinite(list(report.losses.values())).all() for report in model.history_)


@pytest.mark.parametrize("kind", ENCODERS)
@pytest.mark.parametrize("lengths", [(4, 3, 6), (150, 97, 1, 33)])
def test_each_embedding_in_an_unequal_batch_equals_that_of_the_series_alone(kind, lengths):
    x = [np.random.default_rng(n).normal(size=(n, 2)) for n in lengths]
    model = quick(kind, **{"data.kind": "collection"}).fit(x)
    assert finite(model)
    alone = np.concatenate([model.transform([one]) for one in x])
    # Products round differently in each batch shape, and the features' steep ramps magnify that.
    np.testing.assert_allclose(model.transform(x), alone, atol=2e-3)


@pytest.mark.parametrize("kind", ENCODERS)
def test_later_rows_do_not_change_a_causal_embedding(kind, stream):
    model = quick(kind, **{"train.batch_size": 4, "data.window": 40}).fit(stream)
    x = stream[:, :60]
    changed = x + 5 * (np.arange(60) > 30)[:, None]
    before, after = model.encode(x, causal=True), model.encode(changed, causal=True)
    np.testing.assert_allclose(before[:, :31], after[:, :31], atol=1e-6)
    assert not np.allclose(before[:, 31], after[:, 31], atol=1e-6)


def test_one_pass_over_a_long_stream_equals_one_window_a_step(stream):
    model = ProSAR(2, device="cpu").fit(stream)
    long = np.tile(stream, (1, 13, 1))
    steps = [200, 8191, 8192, 8250, 9099]
    windows = np.stack([long[0, t - 200 : t + 1] for t in steps])
    expected = model.encode(windows, causal=True)[:, -1]
    np.testing.assert_allclose(model.encode(long, causal=True)[0, steps], expected, atol=1e-5)


@pytest.mark.parametrize("kind", ENCODERS)
def test_the_other_channels_count_where_one_is_missing(kind, series):
    model = quick(kind).fit(series)
    x = series[:2].copy()
    x[1] = x[0]
    x[:, 10, 0] = np.nan
    x[1, 10, 1] += 10
    assert not np.allclose(*model.encode(x)[:, 10], atol=1e-4)


@pytest.mark.parametrize(
    "x",
    [
        np.ones((5, 20, 2)),
        np.arange(2.0)[None, :, None],
        np.stack([np.sin(np.arange(300)), np.full(300, 0.1)], axis=1)[None],
        np.stack([np.arange(300.0), np.full(300, np.nan)], axis=1)[None],
        np.where(np.abs(np.arange(900) - 450) < 400, np.nan, np.arange(900))[None, :, None],
    ],
    ids=["all constant", "two steps", "a constant channel", "an empty channel", "a long gap"],
)
def test_awkward_data_trains_and_gives_finite_output(x):
    model = quick(steps=12).fit(x)
    assert finite(model)
    assert np.isfinite(model.transform(x)).all()
    assert np.isfinite(model.prototypes_).all()


def test_units_and_offsets_change_nothing(series):
    plain, moved = (quick(steps=1).fit_transform(x) for x in (series, series * 1e-3 + 1e6))
    np.testing.assert_allclose(moved, plain, atol=1e-2)


def test_fitting_twice_trains_afresh_and_leaves_the_global_stream_alone(series, model):
    before = torch.get_rng_state()
    again = clone(model).fit(series[:5] + 1).fit(series)
    np.testing.assert_array_equal(again.transform(series), model.transform(series))
    assert torch.equal(before, torch.get_rng_state())
    other = clone(model).set_params(random_state=1).fit(series)
    assert not np.allclose(other.transform(series), model.transform(series))


def test_the_untrained_control_is_the_model_at_step_zero(series, model):
    initial = clone(model).set_params(steps=0).fit_transform(series)
    np.testing.assert_array_equal(model.untrained().transform(series), initial)
    assert not np.allclose(model.transform(series), initial)


def test_the_untrained_control_lacks_nothing_but_learning(series, model):
    idle = clone(model).set_params(steps=1, settings={"train.learning_rate": 1e-12}).fit(series)
    np.testing.assert_allclose(
        idle.transform(series), model.untrained().transform(series), atol=1e-3
    )


def test_a_memory_map_trains_like_an_array(series, model, tmp_path, monkeypatch):
    np.save(tmp_path / "x.npy", series)
    monkeypatch.setattr(sampling, "_RESIDENT_VALUES", 0)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    np.testing.assert_array_equal(clone(model).fit_transform(mapped), model.transform(series))


def test_tensors_give_tensors(series, model):
    out = model.transform(torch.tensor(series))
    torch.testing.assert_close(out, torch.from_numpy(model.transform(series)))
    assert isinstance(model.segment(torch.tensor(series)).mask, torch.Tensor)


def test_columns_are_matched_by_name(stream):
    frame = pd.DataFrame(stream[0], columns=["flow", "heat"])
    model = quick().fit(frame)
    np.testing.assert_array_equal(model.transform(frame[["heat", "flow"]]), model.transform(stream))
    with pytest.raises(ValueError, match="heat"):
        model.transform(frame[["flow"]])
    with pytest.raises(ValueError, match=r"'label'.*not channels"):
        quick().fit(frame.assign(label=1))
    for resume in (False, True):  # with nothing stored, resuming starts afresh
        with pytest.raises(ValueError, match="'RECORD' counts the rows"):
            quick().fit(frame.assign(RECORD=np.arange(17, 717)), resume=resume)
    with pytest.raises(ValueError, match="order of time"):
        model.transform(frame.set_index(pd.date_range("2020", periods=700)[::-1]))


def test_covariates_are_encoded_but_not_matched(stream):
    model = quick().set_params(covariates=1).fit(stream)
    x = stream[:, :201]
    other = x * [1, -3]
    assert model.prototypes_.shape[2] == model.explain(x).view.shape[2] == 1
    np.testing.assert_array_equal(model.segment(x).distance, model.segment(other).distance)
    assert not np.allclose(model.encode(x), model.encode(other))


def test_it_works_in_pipelines_searches_and_pickles(series, model):
    labels = series.mean(axis=(1, 2)) > np.median(series.mean(axis=(1, 2)))
    pipeline = make_pipeline(quick(), RidgeClassifier())
    search = GridSearchCV(pipeline, {"prosar__steps": [0, 1]}, cv=2).fit(series, labels)
    assert search.score(series, labels) > 0.7
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copy.transform(series), model.transform(series))


@pytest.mark.parametrize("name", list(ABLATIONS)[1:])
def test_every_ablation_changes_what_is_learned(name, series):
    full, variant = (
        ProSAR(4, device="cpu", settings=NARROW | extra).fit_transform(series)
        for extra in ({}, ABLATIONS[name])
    )
    assert np.isfinite(variant).all()
    assert not np.array_equal(full, variant)


@pytest.mark.parametrize(
    ("parameters", "x", "message"),
    [
        ({}, np.ones((4, 9)), r"shape \(4, 9\)"),
        ({}, np.ones((0, 9, 1)), "shape"),
        ({}, np.ones((4, 1, 1)), "2 steps or more"),
        ({}, np.full((4, 9, 1), np.nan), "2 steps or more"),
        ({}, np.full((4, 9, 1), np.inf), "series 0 is infinite at step 0"),
        ({}, np.full((4, 9, 1), "a"), "real numbers"),
        ({}, np.ones((1, 2, 20_001)), "more than 20,000 channels"),
        ({"steps": -1}, np.ones((4, 9, 1)), "train.steps = -1"),
        ({"preset": "best"}, np.ones((4, 9, 1)), "unknown preset"),
        ({"settings": {"loss.intr": 1}}, np.ones((4, 9, 1)), "did you mean loss.intra"),
        ({"settings": {"view.mask_ratio": "2"}}, np.ones((4, 9, 1)), "view.mask_ratio = '2'"),
        ({"settings": {"segments.min_share": 2}}, np.ones((4, 9, 1)), "min_share"),
        ({"device": "tpu"}, np.ones((4, 9, 1)), "unknown device"),
    ],
)
def test_bad_input_is_refused_in_one_line(parameters, x, message):
    with pytest.raises(ValueError, match=message) as caught:
        ProSAR(**parameters).fit(x)
    assert "\n" not in str(caught.value)


def test_a_model_refuses_what_it_cannot_encode(model):
    with pytest.raises(ValueError, match=r"takes 2 channels.*\(1, 9, 3\)"):
        model.transform(np.ones((1, 9, 3)))
    with pytest.raises(ValueError, match="series 0 has no values"):
        model.transform(np.full((1, 9, 2), np.nan))
    with pytest.raises(NotFittedError):
        ProSAR().transform(np.ones((1, 9, 2)))


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_asking_for_a_missing_gpu_is_an_error(series):
    with pytest.raises(ValueError, match="finds no CUDA device"):
        ProSAR(device="cuda").fit(series)
