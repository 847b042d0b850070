"""Assembling a model's parts, as its configuration says or as the user gave them."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor, nn

from prosar_models.config import Config, ResolvedConfig
from prosar_models.encoders import ENCODERS, CompactEncoder, Encoder, as_encoder
from prosar_models.features.convolutions import RandomConvolutions
from prosar_models.features.label_head import LabelHead
from prosar_models.features.matches import PrototypeMatches
from prosar_models.features.preparation import Preparation
from prosar_models.features.scaling import FeatureScaling
from prosar_models.features.spectra import Spectra
from prosar_models.losses import (
    InstanceLoss,
    IntraLoss,
    Loss,
    LossFunction,
    PredictionLoss,
    PrototypeLoss,
    RestorationLoss,
    StepLoss,
)
from prosar_models.losses.base import name_of
from prosar_models.losses.neighbours import NeighbourLoss
from prosar_models.method import Method
from prosar_models.seeding import CPU, seeded_globally
from prosar_models.state import Tensors, TrainingState
from prosar_models.views import SemanticView, ViewFunction
from prosar_proto import EventFinder, PrototypeBank

_WEIGHTS_OF = {"augment": "method.view.", "losses": "method.losses."}
_SETTINGS_OF = {
    "encoder": (
        "encoder.kind",
        "encoder.width",
        "encoder.features",
        "encoder.stride",
        "encoder.dropout",
    ),
    "augment": ("view.",),
    "losses": (
        "loss.intra",
        "loss.inter",
        "loss.steps",
        "loss.restore",
        "loss.neighbour",
        "loss.predict",
        "loss.temperature",
    ),
}


@dataclass(frozen=True)
class OwnParts:
    """The parts that a user gave in place of the configured ones. They are never changed."""

    encoder: nn.Module | None = None
    augment: ViewFunction | None = None
    losses: Sequence[LossFunction] | None = None

    def __post_init__(self) -> None:
        if self.augment is not None and not callable(self.augment):
            raise ValueError(f"augment must be a function or a module, got {self.augment!r}")
        if self.losses is not None and not (
            isinstance(self.losses, list | tuple) and all(map(callable, self.losses))
        ):
            raise ValueError("losses must be a list of modules or functions of a Batch")

    def refuse_unused(self, settings: Mapping[str, Any]) -> None:
        """Refuse `settings` of a built-in part that one of these replaces."""
        for role in self.names():
            for key, value in settings.items():
                turns_off_a_loss = role == "losses" and value == 0
                if key.startswith(_SETTINGS_OF[role]) and not turns_off_a_loss:
                    raise ValueError(
                        f"the setting {key} has no effect beside your own {role}=: "
                        "leave it out, and configure the part that you pass"
                    )

    def names(self) -> dict[str, str]:
        """Describe the given parts, for a record that cannot hold their code."""
        return {
            role: ", ".join(map(name_of, part if isinstance(part, list | tuple) else [part]))
            for role, part in vars(self).items()
            if part is not None
        }


class Model(nn.Module):
    """The method, and what turns its encoder's features into the vectors that users get."""

    def __init__(self, config: Config, resolved: ResolvedConfig, seed: int, own: OwnParts) -> None:
        super().__init__()
        self.resolved = resolved
        with seeded_globally(CPU, seed):
            self.method = _method(config, resolved, own)
            self.preparation = Preparation(resolved.channels) if resolved.prepares_series else None
            self.convolutions: RandomConvolutions | None = None
            self.matches: PrototypeMatches | None = None
            self.spectra: Spectra | None = None
            self.feature_scaling: FeatureScaling | None = None
            if resolved.convolution_positions:
                self._add_features(config, contrast=own.losses is None)
            self.label_head = LabelHead(self.features) if resolved.fine_tuned else None

    def _add_features(self, config: Config, *, contrast: bool) -> None:
        resolved, counts = self.resolved, config.patterns
        positions, channels = resolved.convolution_positions, resolved.channels
        self.convolutions = RandomConvolutions(counts.features, channels, positions)
        self.fixed_counts = [self.convolutions.features]
        if resolved.matched_steps:
            self.matches = PrototypeMatches(counts.matches, channels, resolved.matched_steps)
            self.fixed_counts.append(self.matches.features)
        if self.preparation is not None:
            self.fixed_counts.append(self.preparation.sizes.features)
        if resolved.spectral_frame:
            self.spectra = Spectra(resolved.spectral_frame, channels, resolved.window)
            self.fixed_counts.append(self.spectra.features)
        fixed = sum(self.fixed_counts)
        self.feature_scaling = FeatureScaling(self.encoder.pooled_features + fixed)
        if contrast and resolved.head_width:
            loss = NeighbourLoss(config.loss.neighbour, features=fixed, width=resolved.head_width)
            self.method.losses[loss.name] = loss

    @classmethod
    def stored(cls, state: TrainingState, own: OwnParts) -> Self:
        """Make a trained model to use. Only training needs a user's own view and losses."""
        if (name := state.own_parts.get("encoder")) and own.encoder is None:
            raise ValueError(
                f"the model was trained with its own encoder, a {name}: "
                "pass one like it to ProSAR.load as encoder="
            )
        if extra := own.names().keys() - state.own_parts.keys():
            raise ValueError(f"the model was not trained with its own {min(extra)}: leave it out")
        absent = state.own_parts.keys() - own.names().keys()
        unused = tuple(_WEIGHTS_OF[role] for role in absent)
        parts = replace(own, losses=[]) if "losses" in absent else own
        model = cls(state.config, state.resolved, state.seed, parts)
        weights = state.tensors["final"]
        model.load_weights({k: v for k, v in weights.items() if not k.startswith(unused)})
        return model.eval().requires_grad_(False)

    @property
    def encoder(self) -> Encoder:
        return self.method.encoder

    def load_weights(self, weights: Tensors) -> None:
        """Take stored weights, saying in one line if the parts are not those that they are of."""
        try:
            self.load_state_dict(weights)
        except RuntimeError as error:
            cause = str(error).splitlines()[1].strip()
            raise ValueError(
                f"the parts given are not those of the stored model: {cause}"
            ) from None

    @property
    def neighbour_loss(self) -> NeighbourLoss | None:
        losses = self.method.losses.values()
        return next((loss for loss in losses if isinstance(loss, NeighbourLoss)), None)

    @property
    def neighbour_features(self) -> slice | None:
        """Where the neighbour head's outputs stand in a series' vector."""
        if self.feature_scaling is None or self.neighbour_loss is None:
            return None
        first = len(self.feature_scaling.mean)
        return slice(first, first + self.neighbour_loss.head.output.out_features)

    @property
    def features(self) -> int:
        """The size of a series' vector before any fine-tuning."""
        if self.neighbour_features is not None:
            return int(self.neighbour_features.stop)
        scaling = self.feature_scaling
        return self.encoder.pooled_features if scaling is None else len(scaling.mean)

    @property
    def output_features(self) -> int:
        """The size of the vectors that `forward` returns."""
        from_labels = 0 if self.label_head is None else self.label_head.output.out_features
        return self.features + from_labels

    def served_parameters(self) -> dict[str, nn.Parameter]:
        """Return the trained weights that users' embeddings depend on."""
        served = ("method.encoder.", f"method.losses.{NeighbourLoss.name}.head.")
        return {name: value for name, value in self.named_parameters() if name.startswith(served)}

    def prepared(self, x: Tensor) -> Tensor:
        """Treat the gaps, spikes and sizes of scaled series, before they are described whole."""
        return x if self.preparation is None else self.preparation(x)

    def fixed_features(self, x: Tensor) -> Tensor:
        """Return the features of a collection's series that training leaves alone."""
        ramps = self.preparation and self.preparation.sizes.ramps
        parts = self.convolutions, self.matches, ramps, self.spectra
        return torch.cat([part(x) for part in parts if part], dim=1)

    def forward(self, x: Tensor, fixed: Tensor | None = None) -> Tensor:
        """Return the vector of each scaled series, whose `fixed_features` may be at hand."""
        vectors = self.encoder.embed(x)
        if self.feature_scaling is not None:
            fixed = self.fixed_features(x) if fixed is None else fixed
            vectors = self.feature_scaling([vectors, fixed])
            if self.neighbour_loss is not None:
                head = self.neighbour_loss.head
                learned = head(head.reduce(fixed)) * head.share.sqrt() * self.feature_scaling.size
                vectors = torch.cat([vectors, learned], dim=1)
        if self.label_head is not None:
            vectors = torch.cat([vectors, self.label_head(vectors)], dim=1)
        return vectors


def _method(config: Config, resolved: ResolvedConfig, own: OwnParts) -> Method:
    encoder = _encoder(config, resolved, own.encoder)
    bank = PrototypeBank(
        torch.randn(resolved.latent_prototypes, config.loss.projection or encoder.pooled_features),
        torch.zeros(resolved.time_prototypes, resolved.prototype_length, resolved.channels),
        config=config.bank,
    )
    return Method(
        encoder,
        SemanticView(config.view) if own.augment is None else _copy(own.augment),
        _losses(config, resolved) if own.losses is None else map(_copy, own.losses),
        bank,
        covariate_noise=config.data.covariate_noise,
        project=bool(config.loss.projection),
        centre=resolved.kind == "stream",
        rule=config.segments,
        events=EventFinder(resolved.event_span, resolved.channels) if resolved.event_span else None,
        anchors=resolved.anchors,
        views=config.train.views,
        refine_every=config.prototypes.refine_every,
    )


def _encoder(config: Config, resolved: ResolvedConfig, own: nn.Module | None) -> Encoder:
    settings, inputs = config.encoder, resolved.channels + resolved.covariates
    pooling = settings.pooling or ("max" if resolved.convolution_positions else "pyramid")
    if own is not None:
        return as_encoder(_copy(own), (resolved.window, inputs), pooling=pooling)
    if resolved.encoder == "compact":
        return CompactEncoder(
            resolved.channels,
            window=resolved.window,
            stride=resolved.stride,
            width=settings.width,
            stream=resolved.kind == "stream",
            memory=bool(resolved.horizon),
            dropout=settings.dropout,
            pooling=pooling,
        )
    build: Callable[..., Encoder] = ENCODERS[resolved.encoder]
    return build(
        inputs,
        width=settings.width,
        features=settings.features,
        dropout=settings.dropout,
        pooling=pooling,
    )


def _losses(config: Config, resolved: ResolvedConfig) -> list[Loss]:
    weights, temperature = config.loss, config.loss.temperature
    losses = [
        IntraLoss(weights.intra, temperature=temperature),
        InstanceLoss(weights.inter, temperature=temperature),
        PrototypeLoss(weights.inter, temperature=temperature),
        StepLoss(weights.steps, temperature=temperature),
        RestorationLoss(weights.restore),
        PredictionLoss(resolved.predict_weight, horizon=resolved.horizon),
    ]
    return [loss for loss in losses if loss.weight]


def _copy(part: Any) -> Any:
    """Training changes a module's weights, so it gets a copy."""
    return copy.deepcopy(part).to("cpu", torch.float32) if isinstance(part, nn.Module) else part
