"""The encoder with its scaling, and optionally a classifier on top of it, as ONNX."""

import copy
import importlib.util
import json
import logging
import warnings
from typing import Any

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn
from torch.nn import functional as F

from prosar_dtw import series_lengths, without_autocast
from prosar_models.estimator import ProSAR
from prosar_models.inference import Runner
from prosar_models.storage.checkpoint import StrPath

_UNREACHED = 1e9  # stands for infinity, which times zero would give NaN


class _Labeller(nn.Module):
    """What the head of a `prosar_eval.Classifier` computes, in operations that ONNX has."""

    def __init__(self, runner: Runner, head: Any) -> None:
        super().__init__()
        outlines, of_landmarks = runner.outlines(head.landmarks.series)
        self.outlines = copy.deepcopy(outlines).cpu()
        self.landmark_outlines = of_landmarks.permute(1, 2, 0).clone()
        self.mean, self.spread = _float64(head.scaling.mean), _float64(head.scaling.spread)
        self.landmarks = _float64(head.scaling.apply(head.landmarks.vectors))
        self.weights, self.bias = _float64(head.weights), _float64(head.bias)
        self.widths, self.shares = head.widths.tolist(), head.shares.tolist()
        self.novelty_range = head.novelty_range.tolist()
        self.length_range = tuple(map(float, head.length_range))
        self.max_uniform_share = head.MAX_UNIFORM_SHARE

    def forward(self, x: Tensor, vectors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return each series' class number, its probabilities, and whether it is unfamiliar."""
        z, landmarks = (vectors.double() - self.mean) / self.spread, self.landmarks
        squares = (z * z).sum(1, keepdim=True) + (landmarks * landmarks).sum(1)
        euclidean = squares - 2 * z @ landmarks.T
        distances = euclidean, self._dtw(self.outlines(x)).double()
        kinds = zip(distances, self.widths, self.shares, strict=True)
        kernel = torch.add(*(share * (kind / -width).exp() for kind, width, share in kinds))
        probabilities = (kernel @ self.weights + self.bias).float().softmax(dim=1)

        novelty = self._novelty(euclidean.float().amin(dim=1), series_lengths(x).float())
        uniform_share = self.max_uniform_share * novelty[:, None]
        mixed = (1 - uniform_share) * probabilities + uniform_share / probabilities.shape[1]
        return probabilities.argmax(dim=1), mixed, novelty > 0.5

    def _novelty(self, nearest: Tensor, lengths: Tensor) -> Tensor:
        near, far = self.novelty_range
        shortest, longest = self.length_range
        novelty: Tensor = ((nearest - near) / (far - near)).clamp(0, 1)
        return novelty.masked_fill((lengths < shortest) | (lengths > longest), 1)

    def _dtw(self, ours: Tensor) -> Tensor:
        """Squared DTW distances (series, landmarks), an anti-diagonal of cells at a time."""
        ours, theirs = ours.transpose(0, 1), self.landmark_outlines
        steps = len(theirs)

        def advance(diagonal: Tensor, before: Tensor, last: Tensor) -> tuple[Tensor, ...]:
            columns = diagonal - torch.arange(steps)
            inside = columns.clamp(0, steps - 1)
            costs = 2 - 2 * ours @ theirs[inside] + _UNREACHED * (columns != inside)[:, None, None]
            cells = costs + last[:-1].minimum(last[1:]).minimum(before[:-1])
            return diagonal + 1, last.clone(), F.pad(cells, (0, 0, 0, 0, 1, 0), value=_UNREACHED)

        # Row 0 lies outside the table, and only the start of all paths is in it.
        outside = ours.new_full((steps + 1, ours.shape[1], theirs.shape[2]), _UNREACHED)
        start = torch.tensor(0), outside * (torch.arange(steps + 1) > 0)[:, None, None], outside
        ends: Tensor = torch.while_loop(lambda d, *_: d < 2 * steps - 1, advance, start)[2]
        return ends[-1]


def _float64(array: Any) -> Tensor:
    return torch.tensor(array, dtype=torch.float64)


class _Embedder(nn.Module):
    def __init__(self, runner: Runner, labeller: _Labeller | None) -> None:
        super().__init__()
        self.model, self.scaling = copy.deepcopy(runner.model).cpu(), runner.scaling
        self.labeller = labeller

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        scaled = self.model.prepared(self.scaling(x))
        vectors = self.model(scaled)
        return vectors, *(() if self.labeller is None else self.labeller(scaled, vectors))


@without_autocast()
def export_onnx(model: ProSAR, path: StrPath, *, classifier: Any = None) -> None:
    """Write `model.transform` as an ONNX graph for any number of series and any length.

    The input `x` is float32 (series, time, channels) in the data's units, with NaN where a value
    is missing. The output is `embedding`. The metadata key `channels` lists their names as JSON.

    A `prosar_eval.Classifier` fitted with `model` adds the outputs `label`, `probabilities` and
    `unfamiliar`. The metadata key `classes` then names the columns of `probabilities`.
    """
    check_is_fitted(model)
    if importlib.util.find_spec("onnxscript") is None:
        raise ValueError("exporting needs the onnx extra: pip install onnx onnxscript")
    outputs, labeller = ["embedding"], None
    if classifier is not None:
        check_is_fitted(classifier)
        series = classifier.head_.landmarks.series[:1]
        if not np.array_equal(model.transform(series), classifier.model_.transform(series)):
            raise ValueError("the classifier was fitted with another model: export its `model_`")
        outputs += ["class_number", "probabilities", "unfamiliar"]
        labeller = _Labeller(model._runner, classifier.head_)
    embedder = _Embedder(model._runner, labeller).eval()
    example = torch.zeros(3, max(model.window_, 300), len(embedder.scaling.mean))
    # The exporter warns of its own internals, and that it finds no torchvision.
    logging.getLogger("torch.onnx._internal.exporter._registration").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            embedder,
            (example,),
            input_names=["x"],
            output_names=outputs,
            dynamic_shapes=({0: "series", 1: "time"},),
            verbose=False,
        )
    assert program is not None
    metadata = program.model.metadata_props
    metadata["channels"] = json.dumps(list(getattr(model, "feature_names_in_", [])))
    if classifier is not None:
        metadata["classes"] = json.dumps(classifier.classes_.tolist(), default=str)
        _name_classes(program.model.graph, classifier.classes_)
    _drop_debug_metadata(program.model)
    program.save(path, external_data=False)


def _drop_debug_metadata(model: Any) -> None:
    """The exporter notes each node's stack trace, which holds the paths of the user's files."""
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    ClearMetadataAndDocStringPass()(model)


def _name_classes(graph: Any, classes: Any) -> None:
    """Turn the class numbers into labels. Torch has no tensors of text, so this comes after it."""
    from onnxscript import ir

    names = classes if classes.dtype.kind in "iufb" else np.strings.encode(classes.astype(str))
    table = ir.tensor(names) if classes.dtype.kind in "iufb" else ir.StringTensor(names)
    constant = ir.node("Constant", [], {"value": table})
    gather = ir.node("Gather", [constant.outputs[0], graph.outputs[1]])
    graph.extend([constant, gather])
    label = gather.outputs[0]
    label.name, label.dtype, label.shape = "label", table.dtype, graph.outputs[1].shape
    graph.outputs[1] = label
