import numpy as np
import pandas as pd
import pytest

from prosar_cli.runs import Run
from prosar_eval import read

pytestmark = pytest.mark.usefixtures("own_runs")


def model(name):
    return Run.open(f"runs/{name}").model()


def test_export_agrees_with_transform(ok):
    onnxruntime = pytest.importorskip(
        "onnxruntime", reason="onnxruntime has no build for Python 3.15"
    )
    assert "channels: flow, drift" in ok("export", "runs/plant", "--out", "m.onnx")
    x = read("plant.csv").values.astype(np.float32)
    (vectors,) = onnxruntime.InferenceSession("m.onnx").run(None, {"x": x})
    np.testing.assert_allclose(vectors, model("plant").transform(x), atol=1e-3)


def test_the_exported_classifier_needs_only_onnxruntime(prosar, ok):
    onnxruntime = pytest.importorskip(
        "onnxruntime", reason="onnxruntime has no build for Python 3.15"
    )
    export = ["export", "runs/gestures", "--classifier", "--out", "m.onnx"]
    assert prosar(*export).refused("no classifier")
    x = read("gestures.csv").values.astype(np.float32)
    x[:6] = (
        np.random.default_rng(0).normal(size=x[:6].shape) * np.linspace(0.05, 2, 6)[:, None, None]
        + x[:6]
    )
    x[6, 8:], x[7, 4:7] = np.nan, np.nan
    np.save("new.npy", x)
    ok("classify", "runs/gestures", "new.npy", "--fine-tune", "--out", "labels.csv")
    ok(*export)
    session, table = onnxruntime.InferenceSession("m.onnx"), pd.read_csv("labels.csv")
    labels, probabilities, unfamiliar = session.run(
        ["label", "probabilities", "unfamiliar"], {"x": x}
    )
    assert labels.tolist() == table.label.tolist()
    np.testing.assert_allclose(probabilities, table[["p_down", "p_up"]], atol=1e-3)
    assert unfamiliar.tolist() == table.unfamiliar.tolist()
    assert 0 < unfamiliar.sum() < 8
