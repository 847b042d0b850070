"""What training, fine-tuning and transfer do for a collection's vectors."""

import numpy as np
import pytest
import torch
from sklearn.metrics import adjusted_rand_score, silhouette_score

from prosar_eval import Classifier, Clusterer
from prosar_models import ProSAR
from prosar_models.features.sizes import SizeCompression
from prosar_models.features.spectra import Spectra
from prosar_models.features.spikes import SpikeLimit

SMALL = {"patterns.features": 256, "patterns.matches": 96, "encoder.width": 8}


def shapes(count, seed=0, noise=0.2, steps=60):
    """A bump, a step or a burst at a random place."""
    rng, codes = np.random.default_rng(seed), np.arange(count) % 3
    t = np.linspace(0, 1, steps) - rng.uniform(0.3, 0.7, (count, 1))
    bump = np.exp(-((t / 0.08) ** 2))
    x = np.choose(codes[:, None], [2 * bump, np.tanh(40 * t), 2 * bump * np.sin(60 * t)])
    return (x + noise * rng.normal(size=x.shape))[..., None], codes


def fitted(x, steps=None, settings=None, **options):
    return ProSAR(steps, device="cpu", settings=SMALL | (settings or {})).fit(x, **options)


@pytest.fixture(scope="module")
def pretrained():
    return fitted(shapes(300, noise=0.5)[0])


def test_the_neighbour_head_starts_silent_and_learns_the_kinds(pretrained):
    x, y = shapes(90, seed=1, noise=0.5)
    before, after = pretrained.untrained().transform(x), pretrained.transform(x)
    assert np.abs(before[:, -32:]).max() < 0.01 * after[:, -32:].std()
    assert silhouette_score(after[:, -32:], y) > silhouette_score(before, y) + 0.08


def test_a_resumed_run_rebuilds_the_same_pool(pretrained):
    x = shapes(300, noise=0.5)[0]
    resumed = fitted(x, 13).set_params(steps=None).fit(x, resume=True)
    np.testing.assert_array_equal(resumed.transform(x[:9]), pretrained.transform(x[:9]))


def test_a_time_limit_stops_training_and_resuming_ignores_it(pretrained):
    x = shapes(300, noise=0.5)[0]
    model = fitted(x, settings={"train.seconds": 1e-9})
    assert (model.steps_done_, model.finished_) == (10, True)
    model.set_params(settings=SMALL).fit(x, resume=True)
    np.testing.assert_array_equal(model.transform(x[:9]), pretrained.transform(x[:9]))


@pytest.mark.parametrize("labelled", [9, 60])
def test_noise_is_unfamiliar_and_new_shapes_are_not(labelled):
    x, y = shapes(60)
    classifier = Classifier(ProSAR(2, device="cpu").fit(x)).fit(x[:labelled], y[:labelled])
    assert classifier.assess(shapes(90, seed=1)[0])[1].mean() < 0.03
    noise = x.std() * np.random.default_rng(2).normal(size=(40, 60, 1))
    probabilities, unfamiliar = classifier.assess(noise)
    assert probabilities.max(axis=1).mean() < (0.4 if labelled == 60 else 0.6)
    assert labelled < 60 or unfamiliar.mean() > 0.9


def test_fine_tuning_gives_a_copy_that_learns_what_the_labels_ask(pretrained, tmp_path):
    x = shapes(240, seed=3, noise=0.5)[0]
    y = np.arange(240) // 3 % 2
    x[y == 1, :8, 0] += 1  # a detail that the kinds of shape drown
    before = pretrained.transform(x)
    labels = np.where(np.arange(180) < 170, y[:180].astype(str), "")
    tuned = pretrained.fine_tune(x[:180], labels)
    after = tuned.transform(x)
    np.testing.assert_array_equal(pretrained.transform(x), before)
    assert not np.allclose(tuned.encode(x[:1]), pretrained.encode(x[:1]))
    assert silhouette_score(after[180:], y[180:]) > 2 * abs(silhouette_score(before[180:], y[180:]))
    tuned.save(tmp_path / "tuned")
    np.testing.assert_array_equal(ProSAR.load(tmp_path / "tuned").transform(x), after)
    assert not tuned.untrained().transform(x[:2])[:, -32:].any()
    assert tuned.fine_tune(x, y, steps=1).transform(x[:2]).shape == after[:2].shape
    with pytest.raises(ValueError, match="cannot resume a fine-tuned"):
        tuned.fit(x, resume=True)


@pytest.mark.parametrize(
    ("y", "message"),
    [(None, "one label"), ([1] * 9, "needs two"), (np.linspace(0, 1, 9), "regression")],
)
def test_fine_tuning_explains_bad_labels(pretrained, y, message):
    with pytest.raises(ValueError, match=message):
        pretrained.fine_tune(shapes(9)[0], y)


def test_a_new_run_starts_from_the_encoder_of_another(pretrained):
    x = shapes(12, steps=200)[0]
    moved, alone = fitted(x, 1, start=pretrained), fitted(x, 1)
    likeness = [
        np.corrcoef(*(m.encode(x).ravel() for m in (pretrained, model)))[0, 1]
        for model in (moved, moved.untrained(), alone)
    ]
    assert likeness[0] > 0.99 > max(likeness[1:])
    with pytest.raises(ValueError, match="channels was 1 and is now 2"):
        fitted(x.repeat(2, axis=2), 1, start=pretrained)
    with pytest.raises(ValueError, match="encoder settings"):
        fitted(x, 1, {"encoder.width": 4}, start=pretrained)


def test_with_a_window_a_recording_is_a_collection_of_its_windows():
    (x, y), settings = shapes(90), {"data.kind": "collection", "data.window": 60}
    recording = np.full((2, 3600, 1), np.nan)
    recording[0], recording[1, :1790] = x[:60].reshape(-1, 1), x[60:].reshape(-1, 1)[:1790]
    model = fitted(recording, 2, settings)
    vectors = model.transform(x)
    assert np.linalg.norm(vectors.mean(axis=0)) < 0.1 * np.linalg.norm(vectors.std(axis=0))
    assert Classifier(model).fit(x[:9], y[:9]).score(x, y) > 0.9


DISTORTIONS = {
    "sizes": lambda x, rng: (x + 5) * 10 ** rng.uniform(0, 4, (len(x), 1, 1)),
    "one channel's sizes": lambda x, rng: np.dstack(
        [x * 10 ** rng.uniform(0, 4, (len(x), 1, 1)), rng.normal(size=x.shape)]
    ),
    "levels": lambda x, rng: x + rng.normal(0, 100, (len(x), 1, 1)),
    "counts": lambda x, rng: rng.poisson(np.exp(x) * 10 ** rng.uniform(0, 2.5, (len(x), 1, 1))),
}


@pytest.mark.parametrize("distort", DISTORTIONS.values(), ids=DISTORTIONS)
def test_shapes_are_found_among_series_of_any_size(distort):
    x, y = shapes(150)
    x = distort(x, np.random.default_rng(1))
    model = ProSAR(2, device="cpu").fit(x[:90])
    assert Classifier(model).fit(x[:15], y[:15]).score(x[90:], y[90:]) > 0.95
    assert adjusted_rand_score(y, Clusterer(model, 3).fit_predict(x)) > 0.85


@pytest.mark.parametrize("kinds", [lambda e, y: e * 30.0**y, lambda e, y: e + 50 * y])
def test_size_or_level_alone_still_tells_kinds_apart(kinds):
    y = np.arange(90) % 3
    x = kinds(np.random.default_rng(0).normal(size=(90, 60, 1)), y[:, None, None])
    assert Classifier(fitted(x[:45], 2)).fit(x[:15], y[:15]).score(x[45:], y[45:]) == 1


def test_sizes_keep_their_order_and_alike_ones_are_left_alone():
    x = torch.randn(200, 50, 2, generator=torch.Generator().manual_seed(0))
    x[0], x[1, 20:] = 3, torch.nan
    sizes = SizeCompression(channels=1)
    sizes.fit(sizes.spreads(x))
    torch.testing.assert_close(sizes(x), x, rtol=0, atol=0, equal_nan=True)
    x[..., 0] *= torch.logspace(-4, 0, 200)[:, None]
    sizes.fit(before := sizes.spreads(x))
    after = sizes.spreads(sizes(x)).flatten()
    assert after[0] < 1e-3
    assert after[1:].max() < 2 * after[1:].min()
    assert torch.equal(after.argsort(), before.flatten().argsort())
    torch.testing.assert_close(sizes(x)[..., 1], x[..., 1], equal_nan=True)


def spiked(x, size, seed=0):
    x, steps = x.copy(), np.random.default_rng(seed).integers(1, x.shape[1] - 1, len(x))
    x[np.arange(len(x)), steps] += size
    return x


def test_one_bad_reading_in_each_new_series_changes_no_label():
    x, y = shapes(150)
    x[:1] = spiked(x[:1], 60)
    classifier = Classifier(fitted(x[:90], 2)).fit(x[:15], y[:15])
    probabilities, unfamiliar = classifier.assess(spiked(x[90:], -80))
    np.testing.assert_array_equal(probabilities.argmax(axis=1), y[90:])
    assert unfamiliar.mean() < 0.2


def test_only_spikes_beyond_those_of_the_training_series_are_removed():
    x = shapes(200)[0].repeat(2, axis=2)
    x[:3] = spiked(x[:3], 9)  # a rare class
    x[3, 30:] = np.nan
    x, spikes = torch.tensor(x, dtype=torch.float32), SpikeLimit(channels=1)
    spikes.fit(spikes.largest(x))
    torch.testing.assert_close(spikes(x), x, rtol=0, atol=0, equal_nan=True)
    x[4, 20] = x[5, 20:] = 1000  # a lone reading, and a step
    assert (spikes(x) - x).nan_to_num().nonzero().tolist() == [[4, 20, 0]]
    assert abs(spikes(x)[4, 20, 0] - x[4, [19, 21], 0].max()) < 1e-3


def test_the_vectors_of_steady_tones_end_with_their_spectra():
    rng, bands = np.random.default_rng(0), 10 + np.arange(40)
    turns = bands[:, None] / 128 * np.arange(1024) + rng.random((40, 1))
    x = (np.sin(2 * np.pi * turns) + 0.1 * rng.normal(size=turns.shape))[..., None]
    vectors = fitted(x, 0, {"loss.neighbour": 0, "patterns.neighbours": 0}).transform(x)
    np.testing.assert_allclose(vectors[:, -64:].argmax(axis=1) + 1, bands, atol=1)
    assert vectors[:, -64:].var(axis=0).sum() > 0.1 * vectors.var(axis=0).sum()


def test_the_spectrum_has_no_weight_where_it_changes_along_a_series():
    x, spectra = torch.tensor(shapes(90)[0], dtype=torch.float32), Spectra(30, 1, 60)
    spectra.fit(spectra.halves(x))
    assert spectra.weight < 0.02
