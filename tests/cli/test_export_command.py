import numpy as np
import pytest

from prosar_cli.runs import Run
from prosar_eval import read

pytestmark = pytest.mark.usefixtures("own_runs")


def model(name):
    return Run.open(f"runs/{name}").model()


def test_export_agrees_with_transform(ok):
    onnxruntime = pytest.importorskip("onnxruntime")
    assert "channels: x" in ok("export", "runs/gestures", "--out", "m.onnx")
    x = read("gestures.csv").values.astype(np.float32)
    (vectors,) = onnxruntime.InferenceSession("m.onnx").run(None, {"x": x})
    np.testing.assert_allclose(vectors, model("gestures").transform(x), atol=1e-3)
