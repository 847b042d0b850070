"""Going on from a pretrained model: with labels, or on other data."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from prosar_models.features.label_head import OUTPUTS, LabelHead
from prosar_models.inference import Runner
from prosar_models.io.inputs import Array
from prosar_models.losses.neighbours import NeighbourLoss
from prosar_models.model import Model, OwnParts
from prosar_models.seeding import CPU, seeded_globally
from prosar_models.state import Tensors, TrainingState

_MOST_SERIES = 20_000  # their fixed features are held in memory
_SCALING_SERIES = 512  # enough for the mean and spread of the head's inputs
_SERIES_PER_STEP = 14  # about nine epochs at a full batch
_FEWEST_STEPS = 50
_MOST_STEPS = 800
_BATCH = 128
_BATCH_VALUES = 1 << 19  # long or wide series get a smaller batch
_HEAD_LEARNING_RATE = 1e-3
_ENCODER_RATE_SHARE = 0.1  # of pretraining's rate, so that a few labels do not undo it
_WEIGHT_DECAY = 0.05
_LABEL_SMOOTHING = 0.1
_TEMPERATURE = 0.15  # of the cosine classifier
_MOST_FRACTIONAL_CLASSES = 20  # more distinct fractions than this are taken for a quantity
_INHERITED = ("method.encoder.", "method.project_", "method.losses.")


def class_numbers(x: Any, y: Any, series: int) -> Array:
    """Number the classes of `y`, or else of a dataset's own labels; -1 where there is none."""
    if y is None:
        y = getattr(x, "labels", None)
    elif hasattr(x, "paired"):
        y = x.paired(y)
    labels = np.asarray(y.cpu() if isinstance(y, torch.Tensor) else y)
    if labels.shape != (series,):
        raise ValueError(f"fine-tuning needs one label for each of {series} series: pass them as y")
    names = labels.astype(str)
    known = ~np.isin(names, ["", "nan", "None", "<NA>"])
    classes, codes = np.unique(names[known], return_inverse=True)
    fractions = labels.dtype.kind == "f" and (labels[known] % 1).any()
    if fractions and len(classes) > min(_MOST_FRACTIONAL_CLASSES, max(4, series / 3)):
        raise ValueError("the labels are quantities, so this is regression: fit one to `transform`")
    if len(classes) < 2:
        raise ValueError(f"the labels name {len(classes)} class(es), and fine-tuning needs two")
    numbers = np.full(series, -1)
    numbers[known] = codes
    return numbers


def fine_tuned(
    state: TrainingState,
    own: OwnParts,
    device: torch.device,
    array: Array,
    codes: Array,
    steps: int | None,
) -> TrainingState:
    """Train the encoder and a new `LabelHead` on the series of `array` whose `codes` are known."""
    rows = np.random.default_rng(state.seed).permutation(np.flatnonzero(codes >= 0))[:_MOST_SERIES]
    if steps is None:
        steps = int(np.clip(len(rows) // _SERIES_PER_STEP, _FEWEST_STEPS, _MOST_STEPS))
    if steps < 1:
        raise ValueError(f"fine-tuning needs at least one step, got {steps}")
    model = Model.stored(state, own).to(device)
    model.label_head = None
    scaling = state.scaling.for_training(array)
    runner, array = Runner(model, scaling, device), array[rows]
    labels = torch.from_numpy(codes[rows]).to(device)
    fixed = None
    if model.convolutions:  # half of each batch is views, which makes the head robust to them
        plain = runner.fixed(array).to(device)
        fixed = torch.cat([plain[None], runner.fixed_of_views(array, plain, seed=state.seed)])
    size = max(2, min(_BATCH, _BATCH_VALUES // array[0].size))

    with seeded_globally(CPU, state.seed), seeded_globally(device, state.seed):
        head = LabelHead(model.features)
        head.standardise_by(runner.vectors(array[:_SCALING_SERIES]))
        classes = nn.Parameter(torch.randn(codes.max() + 1, OUTPUTS).to(device))
        encoder = model.encoder.train().requires_grad_()
        groups = [[classes, *head.to(device).parameters()], list(encoder.parameters())]
        rates = [_HEAD_LEARNING_RATE, _ENCODER_RATE_SHARE * state.resolved.learning_rate]
        optimiser = torch.optim.AdamW([{"params": g} for g in groups], weight_decay=_WEIGHT_DECAY)
        for step in range(steps):
            # The rate rises for a tenth of the steps, and then falls linearly to zero.
            for group, rate in zip(optimiser.param_groups, rates, strict=True):
                group["lr"] = rate * min(10 * (step + 1), steps - step) / steps
            batch = torch.randperm(len(array))[:size]
            x = model.prepared(scaling.apply(array[batch.numpy()], device))
            features = None if fixed is None else fixed[torch.randint_like(batch, 2), batch]
            directions = F.normalize(head(model(x, features)))
            logits = directions @ F.normalize(classes).T / _TEMPERATURE
            optimiser.zero_grad()
            F.cross_entropy(logits, labels[batch], label_smoothing=_LABEL_SMOOTHING).backward()
            optimiser.step()

    model.label_head = head
    final = {name: value.detach().cpu() for name, value in model.state_dict().items()}
    # The snapshots from before any labels get a head that gives zeros.
    blank = {
        name: value * (".output." not in name)
        for name, value in final.items()
        if "label_head" in name
    }
    tensors = {name: state.tensors[name] | blank for name in ("initial", "early", "live")}
    resolved = replace(state.resolved, fine_tuned=True)
    return replace(state, resolved=resolved, tensors=state.tensors | tensors | {"final": final})


def inheriting(state: TrainingState, source: TrainingState) -> TrainingState:
    """Give a new run the sizes of the encoder that it starts from."""
    new, old = state.resolved, source.resolved
    for name in ("kind", "channels", "covariates", "encoder"):
        if (ours := getattr(new, name)) != (theirs := getattr(old, name)):
            raise ValueError(f"cannot start from that model: {name} was {theirs} and is now {ours}")
    if state.names != source.names and sorted(state.names or ()) == sorted(source.names or ()):
        raise ValueError(f"give the channels in the model's order: {', '.join(source.names or ())}")
    return replace(state, resolved=replace(new, stride=old.stride))


def inherited_weights(fresh: Tensors, source: Tensors) -> Tensors:
    """Take the trained weights from `source`. All that follows from the data stays `fresh`."""
    taken = {
        name: source[name]
        for name, value in fresh.items()
        if name.startswith(_INHERITED) and f".{NeighbourLoss.name}." not in name
        if name in source and source[name].shape == value.shape
    }
    if not any(name.startswith(_INHERITED[0]) for name in taken):
        raise ValueError("cannot start from that model: give the encoder settings that it had")
    return fresh | taken
