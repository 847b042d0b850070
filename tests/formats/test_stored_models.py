"""Stored checkpoints, classifiers and clusterers open, and give the answers that they gave."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from prosar_eval import Classifier, Clusterer, read
from prosar_models import ProSAR


@pytest.fixture(scope="module")
def collection(sample):
    return ProSAR.load(sample / "runs/gestures", device="cpu")


@pytest.mark.parametrize(
    ("kind", "run", "file"),
    [("stream", "plant", "today.csv"), ("collection", "gestures", "new.csv")],
)
def test_a_checkpoint_gives_its_vectors(sample, kind, run, file):
    model, data = ProSAR.load(sample / "runs" / run, device="cpu"), read(sample / file)
    then = np.load(sample / f"answers/{kind}.npz")
    assert model.kind_ == kind
    assert_allclose(model.transform(data), then["vectors"], atol=1e-4)
    assert_allclose(model.untrained().transform(data), then["untrained"], atol=1e-4)
    assert_allclose(model.encode(data, causal=True)[:, -8:], then["steps"], atol=1e-4)
    assert_allclose(model.prototypes_, then["prototypes"], rtol=1e-6)


def test_the_classifier_gives_its_probabilities(sample, collection):
    classifier = Classifier.load(sample / "tasks/classifier.npz", collection)
    probabilities, unfamiliar = classifier.assess(sample / "new.csv")
    then = np.load(sample / "answers/classifier.npz")
    assert list(classifier.classes_) == ["down", "up"]
    assert_allclose(probabilities, then["probabilities"], atol=1e-4)
    assert_array_equal(unfamiliar, then["unfamiliar"])


def test_a_classifier_of_format_1_gives_its_labels(first_classifier):
    model = ProSAR.load(first_classifier / "model.safetensors", device="cpu")
    classifier = Classifier.load(first_classifier / "classifier.npz", model)
    then = np.load(first_classifier / "answers.npz")
    assert_array_equal(classifier.predict(then["x"]), then["labels"])
    # That release did not yet even out the probabilities of a series that is far from all known.
    familiar = [0, 2, 3, 4, 5]
    probabilities = classifier.predict_proba(then["x"])
    assert_allclose(probabilities[familiar], then["probabilities"][familiar], atol=1e-4)


def test_the_clusterer_gives_its_clusters(sample, collection):
    clusterer = Clusterer.load(sample / "tasks/clusterer.npz", collection)
    then = np.load(sample / "answers/clusterer.npz")
    assert clusterer.clusters == 2
    assert_array_equal(clusterer.labels_, then["labels"])
    assert_array_equal(clusterer.exemplars_, then["exemplars"])
    assert_allclose(clusterer.silhouette_, then["silhouette"])
    assert_array_equal(clusterer.predict(sample / "new.csv"), then["predicted"])
