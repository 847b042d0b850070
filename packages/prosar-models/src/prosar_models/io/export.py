"""The encoder with its scaling, as ONNX."""

import copy
import importlib.util
import json
import logging
import warnings

import torch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from prosar_models.estimator import ProSAR
from prosar_models.io.checkpoint import StrPath
from prosar_models.io.inference import Runner


class _Embedder(nn.Module):
    def __init__(self, runner: Runner) -> None:
        super().__init__()
        self.model, self.scaling = copy.deepcopy(runner.model).cpu(), runner.scaling

    def forward(self, x: Tensor) -> Tensor:
        vectors: Tensor = self.model(self.scaling(x))
        return vectors


def export_onnx(model: ProSAR, path: StrPath) -> None:
    """Write `model.transform` as an ONNX graph for any number of series and any length.

    The input `x` is float32 (series, time, channels) in the data's units, with NaN where a value
    is missing. The output is `embedding`. The metadata key `channels` lists their names as JSON.
    """
    check_is_fitted(model)
    if importlib.util.find_spec("onnxscript") is None:
        raise ValueError("exporting needs the onnx extra: pip install onnx onnxscript")
    embedder = _Embedder(model._runner).eval()
    example = torch.zeros(3, max(model.window_, 300), len(embedder.scaling.mean))
    # The exporter warns of its own internals, and that it finds no torchvision.
    logging.getLogger("torch.onnx._internal.exporter._registration").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            embedder,
            (example,),
            input_names=["x"],
            output_names=["embedding"],
            dynamic_shapes=({0: "series", 1: "time"},),
            verbose=False,
        )
    assert program is not None
    program.model.metadata_props["channels"] = json.dumps(
        list(getattr(model, "feature_names_in_", []))
    )
    program.save(path, external_data=False)
