"""Training the window network on for one forecasting task. NumPy goes in and comes out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from prosar_models.devices import uses_bfloat16
from prosar_models.encoders import CompactEncoder, Encoder
from prosar_models.forecasting.network import HorizonNetwork, WindowNetwork, pinball
from prosar_models.seeding import CPU, seeded_globally
from prosar_models.state import TrainingState

Arrays = Mapping[str, NDArray[Any]]

_BATCH = 256
_STEPS_A_HORIZON, _SHORTEST_HORIZON, _FEWEST_STEPS = 0.4, 8, 100
_STEPS_A_PRETRAINING_STEP = 1.5
_MOST_STEPS = 3000
_WARM_UP = 0.1
_RATE_SHARE = 0.7
_WEIGHT_DECAY = 0.5


@dataclass(frozen=True)
class QuantileNetwork:
    """What `ProSAR.quantile_network` returns. It keeps no state: the caller holds the weights.

    Attributes
    ----------
    pretrained : the encoder's window network, if it has one
    steps, learning_rate, seed, device, bfloat16 : those of the model, which adaptation follows
    """

    pretrained: WindowNetwork | None
    steps: int
    learning_rate: float
    seed: int
    device: torch.device
    bfloat16: bool = False

    @classmethod
    def of(cls, encoder: Encoder, record: TrainingState, device: torch.device) -> Self:
        # Another encoder's learning rate says nothing about this network's.
        own = record.resolved.learning_rate if isinstance(encoder, CompactEncoder) else None
        rate = own or CompactEncoder.defaults.learning_rate
        bfloat16 = uses_bfloat16(record.config.train.precision, device)
        return cls(None, record.steps, rate, record.seed, device, bfloat16)

    def adapt(
        self,
        draw: Callable[[int, np.random.Generator], Arrays],
        windows: int,
        *,
        start: Arrays | None = None,
        pretrained: bool = True,
    ) -> dict[str, NDArray[Any]]:
        """Train, and return the weights.

        Parameters
        ----------
        draw : gives a batch of some size, as `HorizonNetwork` takes it, with the true values
            "truth" (n, leads) and their weights in the loss, "weight" (n, 1)
        windows : how many different windows there are to draw
        start : earlier weights to go on from
        pretrained : without `start`, whether to begin from pretraining or from random weights
        """
        rng = np.random.default_rng([self.seed, windows])
        network = self._network(draw(1, rng), start)
        if start is None and pretrained and self.pretrained is not None:
            network.window.inherit(self.pretrained)
        # Windows within one horizon of each other share their future, so they count as one.
        separate = windows / max(network.window.horizon, _SHORTEST_HORIZON)
        enough = max(_FEWEST_STEPS, round(_STEPS_A_HORIZON * separate))
        steps = min(round(_STEPS_A_PRETRAINING_STEP * self.steps), enough, _MOST_STEPS)
        optimiser = torch.optim.AdamW(network.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
        with torch.enable_grad():
            for step in range(steps):
                rate = min((step + 1) / (_WARM_UP * steps), 1 - step / steps)
                optimiser.param_groups[0]["lr"] = _RATE_SHARE * self.learning_rate * rate
                batch = self._tensors(draw(_BATCH, rng))
                optimiser.zero_grad()
                with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16):
                    quantiles = network(batch)
                pinball(quantiles, batch["truth"], batch["weight"]).backward()
                torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
                optimiser.step()
        return {name: value.cpu().numpy() for name, value in network.state_dict().items()}

    def predictor(self, weights: Arrays, example: Arrays) -> Callable[[Arrays], NDArray[Any]]:
        """Return a function from batches like `example` to the 5%, 50% and 95% quantiles:
        (n, 3, leads)."""
        network = self._network(example, weights).requires_grad_(False)
        return lambda batch: network(self._tensors(batch)).cpu().numpy()

    def _network(self, example: Arrays, weights: Arrays | None) -> HorizonNetwork:
        with seeded_globally(CPU, self.seed):
            network = HorizonNetwork(self._tensors(example))
        if weights is not None:
            network.load_state_dict(self._tensors(weights))
        return network.to(self.device)

    def _tensors(self, arrays: Arrays) -> dict[str, Tensor]:
        return {
            name: torch.as_tensor(array, dtype=torch.float32, device=self.device)
            for name, array in arrays.items()
        }
