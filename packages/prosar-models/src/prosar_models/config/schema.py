"""Every setting, with its range and default. None means: follow from the data's shape."""

import dataclasses
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field
from pydantic.dataclasses import dataclass

from prosar_augment import ViewConfig
from prosar_dtw import SegmentRule
from prosar_proto import BankConfig

_STRICT = ConfigDict(extra="forbid", allow_inf_nan=False)
Kind = Literal["stream", "collection"]
Weight = Annotated[float, Field(ge=0, le=1000)]
Size = Annotated[int, Field(ge=1, le=4096)]


@dataclass(frozen=True, kw_only=True, config=_STRICT)
class DataConfig:
    """What one training instance is: a random window of a stream, or a series of a collection."""

    kind: Kind | Literal["auto"] = "auto"
    window: Annotated[int, Field(ge=2, le=100_000)] | None = None
    covariate_noise: Annotated[float, Field(ge=0, le=10)] = 0.0


@dataclass(frozen=True, kw_only=True, config=_STRICT)
class EncoderConfig:
    """The network. "paper" is "autotcl" for streams and "ts2vec" otherwise, or "swapped"."""

    kind: Literal["compact", "ts2vec", "cost", "autotcl", "paper", "swapped"] = "compact"
    width: Size = 64
    features: Size = 320
    stride: Size | None = None
    dropout: Annotated[float, Field(ge=0, le=0.9)] = 0.0
    pooling: Literal["pyramid", "max"] | None = None


@dataclass(frozen=True, kw_only=True, config=_STRICT)
class PatternConfig:
    """What a collection's vectors hold beside the pooled network; 0 turns a part off."""

    features: Annotated[int, Field(ge=0, le=65_536)] = 2048
    matches: Annotated[int, Field(ge=0, le=65_536)] = 768
    neighbours: Annotated[int, Field(ge=0, le=32)] = 3


@dataclass(frozen=True, kw_only=True, config=_STRICT)
class PrototypeConfig:
    """The sizes of the two banks, and how often they are refined; 0 is never."""

    latent: Size | None = None
    time: Size | None = None
    length: Size | None = None
    refine_every: Annotated[int, Field(ge=0)] = 2
    events: bool = True


@dataclass(frozen=True, kw_only=True, config=_STRICT)
class LossConfig:
    """The weights of the losses: two of the paper's (equation 4) and four of ours."""

    intra: Weight = 0.0
    inter: Weight = 0.5
    steps: Weight = 1.0
    restore: Weight = 10.0
    neighbour: Weight = 1.0
    predict: Weight | None = None
    temperature: Annotated[float, Field(ge=0.01, le=10)] = 0.2
    projection: Annotated[int, Field(ge=0, le=4096)] = 64
    anchors: Annotated[int, Field(ge=1, le=256)] | None = None


@dataclass(frozen=True, kw_only=True, config=_STRICT)
class TrainConfig:
    """The optimiser and the length of training."""

    steps: Annotated[int, Field(ge=0, le=10_000_000)] | None = None
    epochs: Annotated[int, Field(ge=1, le=100_000)] | None = None
    step_cap: Annotated[int, Field(ge=1)] | None = None
    seconds: Annotated[float, Field(gt=0)] | None = None
    batch_size: Annotated[int, Field(ge=2, le=4096)] | None = None
    learning_rate: Annotated[float, Field(gt=0, le=1)] | None = None
    weight_decay: Annotated[float, Field(ge=0, le=1)] = 1e-4
    views: Annotated[int, Field(ge=1, le=2)] = 1
    patience: Annotated[int, Field(ge=1)] = 2
    precision: Literal["auto", "float32", "bfloat16"] = "auto"


@dataclass(frozen=True, kw_only=True, config=_STRICT)
class Config:
    """All settings, one group a component."""

    data: DataConfig = dataclasses.field(default_factory=DataConfig)
    encoder: EncoderConfig = dataclasses.field(default_factory=EncoderConfig)
    patterns: PatternConfig = dataclasses.field(default_factory=PatternConfig)
    prototypes: PrototypeConfig = dataclasses.field(default_factory=PrototypeConfig)
    bank: BankConfig = dataclasses.field(default_factory=BankConfig)
    segments: SegmentRule = dataclasses.field(default_factory=SegmentRule)
    view: ViewConfig = dataclasses.field(default_factory=ViewConfig)
    loss: LossConfig = dataclasses.field(default_factory=LossConfig)
    train: TrainConfig = dataclasses.field(default_factory=TrainConfig)

    def flat(self) -> dict[str, Any]:
        """Return the settings under their dotted keys."""
        groups = dataclasses.asdict(self)
        return {f"{name}.{key}": value for name in groups for key, value in groups[name].items()}
