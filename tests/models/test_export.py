import json
from pathlib import Path

import numpy as np
import pytest

import prosar_models
from prosar_eval import Classifier
from prosar_models import ProSAR, export_onnx

onnxruntime = pytest.importorskip("onnxruntime", reason="onnxruntime has no build for Python 3.15")


@pytest.mark.parametrize("kind", ["compact", "autotcl"])
def test_onnx_agrees_with_transform_for_any_batch_and_length(kind, stream, tmp_path):
    settings = {"encoder.kind": kind, "encoder.width": 8, "encoder.features": 8}
    model = ProSAR(2, device="cpu", settings=settings).fit(stream * 50 + 300, names=["a", "b"])
    export_onnx(model, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["channels"]) == ["a", "b"]
    for folder in (Path(prosar_models.__file__).parent, Path(np.__file__).parents[1]):
        assert bytes(folder) not in (tmp_path / "model.onnx").read_bytes()
    for shape in [(1, 1, 2), (1, 7, 2), (5, 201, 2), (2, 1500, 2)]:
        x = np.random.default_rng(0).normal(300, 50, shape).astype(np.float32)
        x[0, 0, 1] = x[-1, 1 + shape[1] // 2 :] = np.nan
        np.testing.assert_allclose(session.run(None, {"x": x})[0], model.transform(x), atol=1e-4)


def test_onnx_prepares_a_collections_series_as_transform_does(tmp_path):
    rng = np.random.default_rng(0)
    tones = np.sin(rng.uniform(0.5, 2.5, (30, 1, 2)) * np.arange(300)[:, None])
    x = (tones + 0.1 * rng.normal(size=tones.shape)) * np.geomspace(1, 200, 30)[:, None, None]
    model = ProSAR(2, device="cpu", settings={"patterns.features": 128}).fit(x)
    export_onnx(model, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    x[0, 9, 0], x[1, 5:8], x[2, 20:] = 90, np.nan, np.nan
    for part in (x, x[:1, :40], x[3:5].repeat(2, axis=1)):
        exported = session.run(None, {"x": part.astype(np.float32)})[0]
        np.testing.assert_allclose(exported, model.transform(part), atol=0.02)


def test_the_exported_classifier_weighs_a_rare_class_as_the_classifier_does(series, tmp_path):
    model = ProSAR(0, device="cpu", settings={"patterns.features": 0}).fit(series)
    classifier = Classifier(model, class_weight="balanced").fit(series, [1] * 3 + [0] * 13)
    assert np.ptp(classifier.head_.bias) > 1
    export_onnx(model, tmp_path / "model.onnx", classifier=classifier)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    x = (series + series[::-1]).astype(np.float32) / 2
    labels, probabilities = session.run(["label", "probabilities"], {"x": x})
    np.testing.assert_array_equal(labels, classifier.predict(x))
    np.testing.assert_allclose(probabilities, classifier.predict_proba(x), atol=1e-3)
