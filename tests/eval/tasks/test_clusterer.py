import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score, silhouette_score

from prosar_eval import Clusterer, Dataset, windows
from prosar_eval.tasks import clustering


@pytest.mark.parametrize(("classes", "given"), [(2, None), (3, None), (4, None), (3, 3)])
def test_clusters_are_the_kinds_of_series(waves, encoder, classes, given):
    (x, y), (new, truth) = (waves(seed=seed, noise=0.1, classes=classes) for seed in (0, 1))
    found = Clusterer(encoder(), given).fit(x)
    assert adjusted_rand_score(y, found.labels_) == 1
    assert (found.predict(x) == found.labels_).all()
    assert found.labels_[found.exemplars_].tolist() == list(range(classes))
    assert (y[found.exemplars_][found.predict(new)] == truth).all()


def test_more_series_than_the_sample_are_all_clustered_largest_first(waves, encoder, monkeypatch):
    monkeypatch.setattr(clustering, "_SAMPLE", 20)
    x, y = (part[np.r_[0:60:3, 1:30:3, 2:45:3]] for part in waves(noise=0.1))
    labels = clone(Clusterer(encoder().fit(x), 3)).fit_predict(x)
    assert labels.tolist() == np.array([0, 2, 1])[y].tolist()


def test_the_silhouette_equals_that_of_scikit_learn():
    points = clustering._unit(np.random.default_rng(0).normal(size=(30, 4)))
    labels = np.r_[2, points[1:, 0] > 0]
    expected = silhouette_score(points, labels, metric="cosine")
    assert clustering._silhouette(points, labels) == pytest.approx(expected)


def test_windows_of_a_recording_survive_a_file(waves, encoder, tmp_path):
    (x, y), path = waves(noise=0.1), tmp_path / "clusterer"
    recording = Dataset(x.reshape(1, -1, 2), ("a", "b"))
    fitted = Clusterer(encoder(), window=40).fit(recording)
    assert fitted.start_.tolist() == list(range(0, 2400, 40))
    assert adjusted_rand_score(y, fitted.labels_) == 1
    fitted.save(path)
    loaded = Clusterer.load(path, fitted.model_)
    swapped = Dataset(recording.values[..., ::-1], ("b", "a"))
    assert loaded.predict(swapped).tolist() == fitted.labels_.tolist()
    assert loaded.exemplars_.tolist() == fitted.exemplars_.tolist()
    with pytest.raises(ValueError, match="another model"):
        Clusterer.load(path, encoder(random_state=1).fit(x))
    path.write_bytes(pickle.dumps(fitted.centres_))
    with pytest.raises(ValueError, match="not a clusterer"):
        Clusterer.load(path, fitted.model_)


@pytest.mark.parametrize(("rows", "count"), [([0] * 5, 1), ([0, 1] * 3, 2), ([0, 1, 3], 2)])
def test_copies_and_tiny_sets_are_clustered(waves, encoder, rows, count):
    x = waves()[0]
    assert len(Clusterer(encoder().fit(x)).fit(x[rows]).exemplars_) == count


@pytest.mark.parametrize(("clusters", "message"), [(0, "whole"), (2.5, "whole"), (7, "too few")])
def test_impossible_counts_are_explained(waves, encoder, clusters, message):
    with pytest.raises(ValueError, match=message):
        Clusterer(encoder(), clusters).fit(waves(6)[0])


@pytest.mark.parametrize("names", [np.array([0.0, 1.0]), np.array(["0", "1"])])
def test_a_window_takes_the_label_of_nearly_all_its_steps(names):
    steps = names[(np.arange(40) >= 15) * 1][None]
    cut = windows(Dataset(np.ones((1, 40, 1)), step_labels=steps), length=10, stride=7)
    assert cut.dataset.labels.tolist() == ["0", "0", "1", "1", "1", "1"]
    cut = windows(Dataset(np.ones((1, 40, 1)), step_labels=steps), length=10, stride=10)
    assert cut.dataset.labels.tolist() == ["0", "", "1", "1"]
