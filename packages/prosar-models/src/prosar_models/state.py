"""Everything that describes a model and lets its training go on."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from prosar_models.config import Config
from prosar_models.inputs import Scaling
from prosar_models.plan import Plan
from prosar_models.settings import check_settings

Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Progress:
    """A report from the training loop. Losses are means since the report before."""

    step: int
    steps: int
    losses: dict[str, float]
    latent_in_use: int
    latent_total: int
    time_in_use: int
    time_total: int
    effective_rank: float
    validation_loss: float | None


@dataclass(frozen=True)
class Record:
    """The part of a model that is stored as JSON.

    Attributes
    ----------
    parameters : the estimator's constructor arguments, less the device
    settings : every dotted key, with the preset applied
    fingerprint : a hash of the training and validation data
    """

    parameters: dict[str, Any]
    settings: dict[str, Any]
    plan: Plan
    seed: int
    names: tuple[str, ...] | None
    fingerprint: str
    step: int = 0
    finished: bool = False
    history: tuple[Progress, ...] = ()

    @property
    def config(self) -> Config:
        return check_settings("default", self.settings)

    @property
    def steps(self) -> int:
        """The most steps that training takes."""
        steps: int | None = self.settings["train.steps"]
        return self.plan.auto_steps if steps is None else steps


@dataclass(frozen=True)
class State:
    """A record, the scaling, and groups of tensors on the CPU.

    Groups: "served" is the network that users get, "live" the one being trained, "average" the
    running mean of its encoder, "initial" and "early" snapshots, and "optimiser" AdamW's moments.
    """

    record: Record
    scaling: Scaling
    tensors: dict[str, Tensors]
