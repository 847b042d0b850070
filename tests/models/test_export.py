import json

import numpy as np
import pytest

from prosar_models import ProSAR, export_onnx

onnxruntime = pytest.importorskip("onnxruntime")


@pytest.mark.parametrize("kind", ["compact", "autotcl"])
def test_onnx_agrees_with_transform_for_any_batch_and_length(kind, stream, tmp_path):
    settings = {"encoder.kind": kind, "encoder.width": 8, "encoder.features": 8}
    model = ProSAR(2, device="cpu", settings=settings).fit(stream * 50 + 300, names=["a", "b"])
    export_onnx(model, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["channels"]) == ["a", "b"]
    for shape in [(1, 1, 2), (1, 7, 2), (5, 201, 2), (2, 1500, 2)]:
        x = np.random.default_rng(0).normal(300, 50, shape).astype(np.float32)
        x[0, 0, 1] = x[-1, 1 + shape[1] // 2 :] = np.nan
        np.testing.assert_allclose(session.run(None, {"x": x})[0], model.transform(x), atol=1e-4)
