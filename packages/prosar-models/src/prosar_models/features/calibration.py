"""Fitting the parts of a model that follow from a sample of whole series in closed form."""

import numpy as np
import torch

from prosar_models.io.inference import Runner
from prosar_models.model import Model
from prosar_models.training.sampling import Sampler

_SERIES = (32, 512)
_VALUES = 1 << 25
_LEVEL_POSITIONS = 8192


class Calibration:
    """Fits the random convolutions and the feature scaling, if `model` has them."""

    def __init__(self, model: Model, data: Sampler, seed: int) -> None:
        self.model, self.runner = model, Runner(model, data.scaling, data.device)
        fewest, most = _SERIES
        size = min(most, max(fewest, _VALUES // data.array[0].size)) if model.convolutions else 0
        self.sample = data.array[np.random.default_rng(seed).permutation(data.usable)[:size]]
        self._proportions: torch.Tensor | None = None

    def start(self) -> None:
        """Fit what training leaves alone."""
        if (convolutions := self.model.convolutions) is not None:
            few = self.sample[: max(_SERIES[0], _LEVEL_POSITIONS // convolutions.positions[0])]
            batches = list(self.runner.pieces(few))
            convolutions.whiten(batches)
            convolutions.place_levels(batches)

    def rescale(self, *, neighbours: int) -> None:
        """Fit the feature scaling to the encoder's present weights."""
        convolutions, scaling = self.model.convolutions, self.model.feature_scaling
        if convolutions is None or scaling is None:
            return
        if self._proportions is None:
            self._proportions = self.runner.map(convolutions, self.sample)
        scaling.fit([self.runner.pooled(self.sample), self._proportions], neighbours)
