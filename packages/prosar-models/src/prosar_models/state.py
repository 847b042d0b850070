"""Everything that describes a model and lets its training go on."""

from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from prosar_models.config import Config, ResolvedConfig, check_settings
from prosar_models.io.scaling import Scaling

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


@dataclass(frozen=True, kw_only=True)
class TrainingState:
    """All that is needed to use a model or to train it on. A checkpoint stores exactly this.

    Attributes
    ----------
    parameters : the estimator's constructor arguments, less the device and the user's own parts
    settings : every dotted key, with the preset applied
    resolved : the sizes that followed from the settings and the data's shape
    names : the channels' names, if they have any
    fingerprint : a hash of the training and validation data
    own_parts : the names of the user's own encoder, augment and losses
    notes : the absurd readings that were taken as missing
    tensors : groups of tensors on the CPU, and none before training is set up
        "final" is the model that users get, "live" the one being trained, and "average" the
        running mean of its encoder. "initial", "early" and "best" are snapshots of the model,
        and "optimiser" holds AdamW's moments.
    """

    parameters: dict[str, Any]
    settings: dict[str, Any]
    resolved: ResolvedConfig
    seed: int
    names: tuple[str, ...] | None
    fingerprint: str
    own_parts: dict[str, str]
    scaling: Scaling
    notes: tuple[str, ...]
    step: int = 0
    finished: bool = False
    history: tuple[Progress, ...] = ()
    tensors: dict[str, Tensors] = field(default_factory=dict)

    @property
    def config(self) -> Config:
        return check_settings("default", self.settings)

    @property
    def best_step(self) -> int:
        """The step whose weights users get: the best on the validation data, or else the last."""
        scores = [
            (r.validation_loss, r.step) for r in self.history if r.validation_loss is not None
        ]
        return min(scores)[1] if scores else self.step

    @property
    def steps(self) -> int:
        """The most steps that training takes."""
        steps: int | None = self.settings["train.steps"]
        return self.resolved.auto_steps if steps is None else steps
