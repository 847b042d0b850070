import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from prosar_eval import Classifier, Dataset
from prosar_eval.tasks.classification import head, kernel_ridge


def test_weights_start_from_those_of_kernel_ridge(monkeypatch):
    monkeypatch.setattr(kernel_ridge, "_HINGE_ROUNDS", 0)
    monkeypatch.setattr(kernel_ridge, "_PENALTIES", (0.1,))
    monkeypatch.setattr(kernel_ridge, "_INVERSE_TEMPERATURES", [1.0])
    x, codes = np.random.default_rng(0).normal(size=(30, 4)), np.arange(30) % 3
    kernel, targets, left_out = rbf_kernel(x), np.eye(3)[codes], []
    monkeypatch.setattr(kernel_ridge, "_calibrate", lambda s, _: left_out.append(s) or (0, 1))
    weights = kernel_ridge.fit_ridge(kernel, np.arange(30), codes, 3).weights
    peer = KernelRidge(alpha=0.1, kernel="rbf")
    np.testing.assert_allclose(weights, peer.fit(x, targets).dual_coef_, atol=1e-8)
    np.testing.assert_allclose(left_out[0][:1], peer.fit(x[1:], targets[1:]).predict(x[:1]))


def test_refitting_reaches_the_optimum_of_the_squared_hinge_loss():
    rng, codes = np.random.default_rng(0), np.arange(80) % 2
    x = rng.normal(size=(80, 4)) + 2 * codes[:, None] - 0.5
    inverse = np.linalg.inv(x.T @ x + np.eye(4))
    weights = kernel_ridge._fit_squared_hinge(x, inverse, np.eye(2)[codes])[:, 1]

    def loss(w):
        scores = x @ w
        misses = np.where(codes, 1 - scores, scores).clip(min=0)
        return misses @ misses + w @ w

    assert loss(weights) == pytest.approx(minimize(loss, np.zeros(4)).fun, rel=1e-4)
    assert loss(weights) < 0.95 * loss(inverse @ x.T @ codes)


def blobs(sizes, seed):
    """Series whose classes are clusters among many noisy steps."""
    codes = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(seed).normal(size=(len(codes), 60))
    return (3.5 * np.eye(60)[codes] + noise)[..., None], codes


def as_they_are():
    encoder = FunctionTransformer(np.ravel)
    encoder.transform, encoder.standardised_ = lambda x: x[..., 0], True
    return encoder


@pytest.mark.parametrize("sizes", [(80, 80, 80), (200, 25, 25)])
def test_unlabelled_series_help_few_labels_whatever_their_class_shares(sizes):
    (pool, _), test = blobs(sizes, 10), blobs(sizes, 11)
    gains = []
    for seed in range(5):
        x, y = blobs((3, 3, 3), seed)
        helped = Classifier(as_they_are()).fit(x, y, unlabelled=pool)
        gains.append(helped.score(*test) - Classifier(as_they_are()).fit(x, y).score(*test))
    assert np.mean(gains) > 0.02


def test_series_with_an_empty_label_count_as_unlabelled(waves, encoder, tmp_path):
    x, y = waves(noise=1)
    x[9:, 35:] = np.nan
    model, labels = encoder().fit(x), np.where(np.arange(60) < 9, y.astype(str), "")
    mixed = Classifier(model).fit(Dataset(x, ("a", "b"), labels=labels))
    known, others = Dataset(x[:9], ("a", "b")), Dataset(x[9:, :35, ::-1], ("b", "a"))
    Classifier(model).fit(known, labels[:9], unlabelled=others).save(tmp_path / "apart")
    apart, alone = Classifier.load(tmp_path / "apart", model), Classifier(model).fit(x[:9], y[:9])
    np.testing.assert_allclose(mixed.predict_proba(x), apart.predict_proba(x), atol=1e-6)
    assert np.abs(mixed.predict_proba(x) - alone.predict_proba(x)).max() > 0.05


def test_a_standardised_encoder_keeps_the_scales_of_its_features():
    (x, y), (test_x, test_y) = blobs((4, 4, 4), 0), blobs((50, 50, 50), 1)
    scales, encoder = np.where(np.arange(60) < 3, 1, 0.01)[:, None], as_they_are()
    kept = Classifier(encoder).fit(x * scales, y).score(test_x * scales, test_y)
    encoder.standardised_ = False
    assert kept > Classifier(encoder).fit(x * scales, y).score(test_x * scales, test_y) + 0.15


@pytest.mark.parametrize("count", [3, 6, 60])
def test_learns_from_one_label_a_class_upwards(waves, encoder, count):
    (x, y), (test_x, test_y) = waves(count), waves(seed=1)
    assert Classifier(encoder().fit(test_x)).fit(x, y).score(test_x, test_y) > 0.9


@pytest.mark.parametrize("landmarks", [40, 1024])
def test_confidence_matches_accuracy(waves, encoder, monkeypatch, landmarks):
    monkeypatch.setattr(head, "MAX_LANDMARKS", landmarks)
    (x, y), (test_x, test_y) = waves(300, noise=1.5), waves(900, seed=1, noise=1.5)
    probabilities = Classifier(encoder().fit(x)).fit(x, y).predict_proba(test_x)
    accuracy = np.mean(probabilities.argmax(axis=1) == test_y)
    assert 0.55 < accuracy < 0.95
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.07)


def test_the_encoders_own_distance_is_used(waves, encoder):
    x, y = waves(noise=0.1)
    model = encoder().fit(x)
    model.transform = lambda x: np.ones((len(x), 2))
    model.distance = lambda a, b: cdist(*(abs(np.fft.rfft(v[..., 0])) for v in (a, b)))
    assert Classifier(model).fit(x, y).score(*waves(seed=1, noise=0.1)) == 1


def test_the_left_out_loss_equals_that_of_a_loop_of_fits():
    x, codes = np.random.default_rng(0).normal(size=(13, 4)), np.r_[np.arange(12) % 2, 2]
    peer, targets = KernelRidge(alpha=kernel_ridge._USUAL_PENALTY, kernel="rbf"), np.eye(3)[codes]
    scores = [
        peer.fit(np.delete(x, i, 0), np.delete(targets, i, 0)).predict(x[[i]])[0] for i in range(12)
    ]
    expected, _ = kernel_ridge._calibrate(np.array(scores), codes[:12])
    assert kernel_ridge.left_out_loss(rbf_kernel(x), codes) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("telling", "count", "low", "high"), [(0, 30, 0, 0.05), (1, 30, 0.2, 2), (1, 1, 0.09, 0.11)]
)
def test_the_labels_weigh_the_distance_against_the_vectors(telling, count, low, high):
    x, y = blobs((count,) * 3, 0)
    views = np.random.default_rng(1).normal(size=(len(x), 2, 8))
    views[:, telling] = x[:, :8, 0]
    encoder = as_they_are()
    encoder.distance = lambda a, b: cdist(a[..., 1], b[..., 1])
    of_vectors, of_distance = Classifier(encoder).fit(views.transpose(0, 2, 1), y).head_.shares
    assert low < of_distance / of_vectors < high


@pytest.mark.parametrize(
    "classes", [["b", "=a", "c"], [7, -1, 3], [0.5, 1.5, 2], np.array(["x", 2, 1], dtype=object)]
)
def test_labels_keep_their_type_through_a_file(waves, encoder, tmp_path, classes):
    x, codes = waves()
    y, model = np.asarray(classes)[codes], encoder().fit(x)
    fitted = Classifier(model).fit(x, y)
    fitted.save(tmp_path / "labels.bin")
    loaded = Classifier.load(tmp_path / "labels.bin", model)
    assert loaded.predict(x).tolist() == y.tolist()
    np.testing.assert_array_equal(loaded.predict_proba(x), fitted.predict_proba(x))
    assert [path.name for path in tmp_path.iterdir()] == ["labels.bin"]


def test_a_file_of_format_1_weighs_its_kernels_equally(waves, encoder, tmp_path, monkeypatch):
    (x, y), path = waves(), tmp_path / "classifier.npz"
    model = encoder().fit(x)
    model.distance = lambda a, b: cdist(a[..., 0], b[..., 0])
    monkeypatch.setattr(head, "_RATIOS", (1,))
    fitted = Classifier(model).fit(x, y)
    fitted.save(path)
    stored = {name: value for name, value in np.load(path).items() if name != "shares"}
    np.savez(path, **stored | {"header": '{"format": 1, "columns": null, "classes": null}'})
    np.testing.assert_array_equal(
        Classifier.load(path, model).predict_proba(x), fitted.predict_proba(x)
    )
    np.savez(path, **stored | {"header": '{"format": 4, "columns": null, "classes": null}'})
    with pytest.raises(ValueError, match="format 4: upgrade"):
        Classifier.load(path, model)


def test_loading_refuses_other_models_damage_and_pickles(waves, encoder, tmp_path):
    (x, y), path = waves(), tmp_path / "classifier.npz"
    model = encoder().fit(x)
    Classifier(model).fit(x, y).save(path)
    with pytest.raises(ValueError, match="another model"):
        Classifier.load(path, encoder(random_state=1).fit(x))
    for content in (path.read_bytes()[:900], b"", pickle.dumps(model.weights_)):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"classifier\.npz is damaged"):
            Classifier.load(path, model)


def test_scikit_learn_tools_keep_a_fitted_model_frozen(waves, encoder):
    x, y = waves()
    model = encoder().fit(x[:, :30])
    assert clone(Classifier(model)).fit(x, y).model_.weights_ is model.weights_
    unfitted = encoder()
    pipeline = make_pipeline(FunctionTransformer(np.negative), Classifier(unfitted))
    grid = GridSearchCV(pipeline, {"classifier__model__lags": [1, 6]}, cv=3).fit(x, y)
    assert grid.best_params_ == {"classifier__model__lags": 6}
    assert (unfitted.lags, hasattr(unfitted, "weights_")) == (6, False)


def test_pickle_keeps_predictions(waves):
    x, y = waves()
    fitted = Classifier(FunctionTransformer(np.ptp, kw_args={"axis": 1})).fit(x, y)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict(x), fitted.predict(x))


def test_channels_match_by_name_and_lengths_may_differ(waves, encoder):
    x, y = waves()
    x[::2, 30:] = np.nan
    fitted = Classifier(encoder().fit(x)).fit(Dataset(x, ("a", "b"), labels=y.astype(str)))
    swapped = Dataset(x[..., ::-1], ("b", "a"))
    np.testing.assert_allclose(fitted.predict_proba(swapped), fitted.predict_proba(x))
    with pytest.raises(ValueError, match=r"no column .?a"):
        fitted.predict(Dataset(x, ("b", "c")))


def test_a_files_unlabelled_series_form_no_class(waves, encoder):
    x, y = waves()
    fitted = Classifier(encoder()).fit(
        Dataset(x, labels=np.where(np.arange(60) < 9, y.astype(str), ""))
    )
    assert fitted.classes_.tolist() == ["0", "1", "2"]
    assert fitted.score(x, y.astype(str)) > 0.9


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "no labels"),
        ([0, 1], "each of 3 series"),
        ([1, 1, 1], "1 class"),
        ([0, np.nan, None], "1 class"),
    ],
)
def test_bad_labels_are_explained(waves, encoder, y, message):
    with pytest.raises(ValueError, match=message):
        Classifier(encoder()).fit(waves(3)[0], y)


def test_labels_indexed_by_id_are_paired_by_id(waves, encoder):
    x, y = waves()
    data = Dataset(x, ids=tuple(f"s{i}" for i in range(len(x))))
    shuffled = pd.Series(y, index=data.ids).sample(frac=1, random_state=0)
    fitted = Classifier(encoder()).fit(data, shuffled)
    assert fitted.predict(data).tolist() == y.tolist()
    assert fitted.score(data, shuffled) == 1


def test_quantities_are_refused_as_regression(waves, encoder):
    x, y = waves()[0], np.random.default_rng(0).normal(size=60)
    with pytest.raises(ValueError, match="regression"):
        Classifier(encoder()).fit(x, y)
    with pytest.raises(ValueError, match="regression"):
        Classifier(encoder()).fit(Dataset(x, labels=y.astype(str)))


def test_far_other_lengths_are_refused_if_usual_and_flagged_if_rare(waves, encoder):
    x, y = waves()
    fitted = Classifier(encoder()).fit(x, y)
    with pytest.raises(ValueError, match=r"length 40 and these have 20 steps: resample"):
        fitted.predict(x[:, ::2])
    with pytest.raises(ValueError, match=r"2,400 steps: cut a recording with --window 40"):
        fitted.predict(x.reshape(1, -1, 2))
    x[0, 12:] = np.nan
    probabilities, unfamiliar = fitted.assess(x)
    assert np.flatnonzero(unfamiliar).tolist() == [0]
    assert probabilities[0].max() < 0.35


def test_an_explanation_finds_the_span_that_sets_the_classes_apart():
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    x = 0.2 * rng.normal(size=(40, 100, 1))
    x[:, 60:70, 0] += np.where(y, 2, -2)[:, None] * np.hanning(10)
    x[0, 90:], x[1, 20:23] = np.nan, np.nan
    encoder = as_they_are()
    encoder.transform = lambda x: np.nan_to_num(x[..., 0])
    effect = Classifier(encoder).fit(x, y).explain(x[:6])
    assert effect.shape == (6, 100)
    assert (np.abs(effect.argmax(axis=1) - 64.5) < 6).all()
    assert (effect[:, 60:70].mean(axis=1) > 5 * np.abs(effect[:, :45]).mean(axis=1)).all()
    assert not effect[0, 90:].any()
    assert np.isfinite(Classifier(encoder).fit(x[:, 64:66], y).explain(x[:2, 64:66])).all()


@pytest.mark.parametrize("misleading", [True, False])
def test_the_labels_mute_features_from_neighbours_of_other_kinds(misleading):
    x, y = blobs((20, 20, 20), 0)
    learned = 8 * np.random.default_rng(1).normal(size=(60, 30)) if misleading else np.eye(30)[y]
    encoder = as_they_are()
    encoder.neighbour_features_ = slice(60, 90)
    fitted = Classifier(encoder).fit(np.hstack([x, learned[..., None]]), y)
    assert fitted.head_.scaling.spread.tolist() == [1] * 60 + [4 if misleading else 1] * 30


@pytest.mark.parametrize("empty", ["", None, np.nan, pd.NA, " "])
def test_an_empty_label_in_y_is_no_class(waves, encoder, empty):
    x, codes = waves()
    names = np.array(["a", "b", "c"])[codes]
    y = [name if number < 9 else empty for number, name in enumerate(names)]
    model = encoder().fit(x)
    fitted = Classifier(model).fit(x, y)
    expected = Classifier(model).fit(x[:9], names[:9], unlabelled=x[9:])
    assert fitted.classes_.tolist() == ["a", "b", "c"]
    np.testing.assert_allclose(fitted.predict_proba(x), expected.predict_proba(x))
    assert fitted.score(x, y) == 1


def test_a_table_of_cases_is_told_its_layout(encoder):
    x = np.random.default_rng(0).normal(size=(40, 30))
    with pytest.raises(ValueError, match='layout="series"'):
        Classifier(encoder()).fit(x, np.arange(40) % 2)


def test_a_rare_class_is_found_by_default():
    (x, y), (test_x, test_y) = blobs((150, 4), 0), blobs((200, 200), 1)
    default, unweighted = Classifier(as_they_are()), Classifier(as_they_are(), class_weight=None)
    assert default.fit(x, y).score(test_x, test_y) > 0.9
    assert unweighted.fit(x, y).score(test_x, test_y) < 0.8


@pytest.mark.parametrize(
    ("class_weight", "factors"),
    [("balanced", [0.5, 1, 4, 4 / 3]), ("rare", [1, 1, 4, 4 / 3]), ({1: 3}, [1, 3, 1, 1])],
)
def test_class_weights_multiply_the_odds_also_after_loading(class_weight, factors, tmp_path):
    (x, y), model = blobs((24, 12, 3, 9), 0), as_they_are()
    Classifier(model, class_weight=class_weight).fit(x, y.astype(str)).save(tmp_path / "saved")
    loaded = Classifier.load(tmp_path / "saved", model)
    expected = Classifier(model, class_weight=None).fit(x, y).predict_proba(x) * factors
    for weighted in (loaded, clone(loaded).fit(x, y)):
        np.testing.assert_allclose(weighted.predict_proba(x), expected / expected.sum(1)[:, None])


@pytest.mark.parametrize("class_weight", ["even", {7: 2}, {0: 0}, {0: np.nan}])
def test_bad_class_weights_are_refused(class_weight):
    with pytest.raises(ValueError, match=r"class.weight"):
        Classifier(as_they_are(), class_weight=class_weight).fit(*blobs((3, 3), 0))
