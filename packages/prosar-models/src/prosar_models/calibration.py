"""Fitting the parts of a network that follow from a sample of whole series in closed form."""

import numpy as np
import torch

from prosar_models.inference import Runner
from prosar_models.network import Network
from prosar_models.sampling import Sampler

_SERIES = (32, 512)
_VALUES = 1 << 25
_LEVEL_POSITIONS = 8192


class Calibration:
    """Fits the patterns and the weighting, if `network` has them."""

    def __init__(self, network: Network, data: Sampler, seed: int) -> None:
        self.network, self.runner = network, Runner(network, data.scaling, data.device)
        fewest, most = _SERIES
        size = min(most, max(fewest, _VALUES // data.array[0].size)) if network.patterns else 0
        rows = np.random.default_rng(seed).permutation(data.usable.cpu().numpy())[:size]
        self.sample = data.array[rows]
        self._shares: torch.Tensor | None = None

    def start(self) -> None:
        """Prepare a new network: its features are standardised, and all count the same."""
        if (patterns := self.network.patterns) is not None:
            few = self.sample[: max(_SERIES[0], _LEVEL_POSITIONS // patterns.positions[0])]
            batches = list(self.runner.pieces(few))
            patterns.whiten(batches)
            patterns.place_levels(batches)
            self.weigh(neighbours=0)

    def weigh(self, *, neighbours: int) -> None:
        """Fit the weighting to the encoder's present weights."""
        patterns, weighting = self.network.patterns, self.network.weighting
        if patterns is None or weighting is None:
            return
        if self._shares is None:
            self._shares = self.runner.map(patterns, self.sample)
        weighting.fit([self.runner.pooled(self.sample), self._shares], neighbours)
