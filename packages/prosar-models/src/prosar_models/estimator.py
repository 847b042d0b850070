"""The scikit-learn estimator."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, check_random_state
from torch import nn

from prosar_augment import Stages
from prosar_dtw import Segmentation, like, without_autocast
from prosar_models import distributed, monitoring
from prosar_models.config import data_kind
from prosar_models.devices import explained_memory_errors, resolve_device
from prosar_models.encoders.plain import unwrapped
from prosar_models.inference import Runner
from prosar_models.io.inputs import (
    Array,
    as_array,
    check_channels,
    check_training_input,
    checked_lengths,
    column_names,
)
from prosar_models.losses import LossFunction
from prosar_models.model import Model, OwnParts
from prosar_models.seeding import seeded_generator
from prosar_models.state import Tensors, TrainingState
from prosar_models.storage.checkpoint import StrPath, checkpoint_file, read_state, write_state
from prosar_models.training import fitting, transfer
from prosar_models.training.sampling import Sampler
from prosar_models.training.trainer import Trainer
from prosar_models.views import ViewFunction

if TYPE_CHECKING:
    import pandas as pd

    from prosar_models.forecasting.pretrained import QuantileNetwork


class ProSAR(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Learn representations of time series without labels.

    Data is (series, time, channels) in its own units, with NaN where a value is missing: an
    array, a memory map, a tensor, a list of (time, channels) arrays, a numeric DataFrame (one
    series) or a `prosar_eval.Dataset`. Tensors give tensors, and all else gives arrays.

    Parameters
    ----------
    steps : int, optional
        The most training steps; by default the preset's.
    random_state : int, RandomState or None
    device : str
        "auto", "cpu", "cuda", "cuda:N" or "mps".
    preset : str
        "default" or "paper".
    settings : dict, optional
        Dotted keys laid over the preset, such as ``{"loss.intra": 0.5}``. In a grid, one
        of them is named as in ``"settings__loss.intra"``.
    covariates : int
        How many trailing channels are context, such as a calendar: never matched, warped or
        noised. The default encoder appends them to each step of `encode` and does not pool them.
    encoder, augment, losses : optional
        Your own parts in place of the preset's, as `Method` takes them. Modules are copied.

    Attributes
    ----------
    prototypes_ : (prototypes, length, channels)
        In the data's units. Those of a stream lie around the training mean.
    latent_prototypes_ : (prototypes, features)
        Unit vectors, in the space of `project`.
    encoder_ : torch.nn.Module
        The trained encoder, or the trained copy of your own, frozen and in evaluation mode.
        It takes standardised values, ``(x - mean_) / scale_``.
    mean_, scale_ : (channels,)
        The mean and the spread by which each channel is standardised.
    history_ : list of Progress
    notes_ : tuple of str
        The absurd readings in the training data, such as -9999, that were taken as missing.
    config_ : Config
    kind_ : "stream" or "collection"
    window_ : int
        The steps in one training instance.
    reach_ : int
        The steps that a causal embedding sees, its own included.
    best_step_ : int
        The step whose weights are in use: the best in validation, or else the last.
    standardised_ : bool
        Whether `transform` gives centred and weighted features, which need no further scaling.
    neighbour_features_ : slice or None
        The part of `transform` that was learned from each series' neighbours.
    feature_names_in_ : array of str
        Present if the training data named its channels.
    n_features_in_ : int
        The channels, with the covariates.
    device_, steps_done_, finished_
    """

    def __init__(
        self,
        steps: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
        device: str = "auto",
        preset: str = "default",
        settings: Mapping[str, Any] | None = None,
        covariates: int = 0,
        *,
        encoder: nn.Module | None = None,
        augment: ViewFunction | None = None,
        losses: Sequence[LossFunction] | None = None,
    ) -> None:
        self.steps = steps
        self.random_state = random_state
        self.device = device
        self.preset = preset
        self.settings = settings
        self.covariates = covariates
        self.encoder = encoder
        self.augment = augment
        self.losses = losses

    def set_params(self, **params: Any) -> Self:
        """Set parameters as scikit-learn does. ``settings__KEY`` sets one of the settings."""
        nested = [name for name in params if name.startswith("settings__")]
        changed = {name.removeprefix("settings__"): params.pop(name) for name in nested}
        super().set_params(**params)
        if changed:
            self.settings = {**(self.settings or {}), **changed}
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    @without_autocast()
    @torch.inference_mode(False)  # which also undoes a caller's no_grad
    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        validation: Any = None,
        names: Sequence[str] | None = None,
        callbacks: Iterable[fitting.Callback] = (),
        checkpoint: StrPath | None = None,
        resume: bool = False,
        start: ProSAR | None = None,
    ) -> Self:
        """Pretrain on `X`, afresh unless `resume` is set. `y` only tells that it is a collection.

        Parameters
        ----------
        validation : optional
            Data like `X`. Training stops when its loss stops falling, and keeps the best weights.
        names : sequence of str, optional
            The channels' names, without the covariates; by default those that `X` carries.
        callbacks : iterable of callables
            Each gets a `Progress` every ten steps.
        checkpoint : path, optional
            Saved to every few seconds, and at the end.
        resume : bool
            Go on from `checkpoint` if it exists, or else from this model's own state.
        start : ProSAR, optional
            A fitted model with as many channels, whose encoder this one starts from.
        """
        device, own = resolve_device(self.device), OwnParts(self.encoder, self.augment, self.losses)
        arrays = [as_array(X)]
        if validation is not None:
            arrays.append(as_array(validation, column_names(X)))
        distributed.join(device)
        state = fitting.new_state(
            self.get_params(deep=False),
            arrays,
            kind=data_kind(X, self.settings, y=y),
            names=column_names(X) if names is None else names,
            own=own,
        )
        source = None
        if start is not None:
            check_is_fitted(start)
            state = transfer.inheriting(state, start._state)
            source = start._state.tensors["final"]
        stored = self._state_to_resume(checkpoint) if resume else None
        if stored is None:
            check_training_input(X)
            own.refuse_unused(self.settings or {})
        else:
            state = fitting.resumed_state(stored, state)
        with explained_memory_errors():
            data, *held = (Sampler(a, state.scaling, state.resolved, device) for a in arrays)
            trainer = Trainer(state, own, data, held[0] if held else None, source)
            return self._adopt(fitting.train(trainer, callbacks, checkpoint), own)

    def _state_to_resume(self, checkpoint: StrPath | None) -> TrainingState | None:
        stored: TrainingState | None = getattr(self, "_state", None)
        is_main = distributed.is_main_process()
        if is_main and checkpoint is not None and checkpoint_file(checkpoint).exists():
            stored = read_state(checkpoint)
        return distributed.from_main(stored)

    def _adopt(self, state: TrainingState, own: OwnParts) -> Self:
        """Become the fitted model that `state` describes."""
        resolved, device = state.resolved, resolve_device(self.device)
        self.config_ = state.config
        model = Model.stored(state, own)
        self._state, self._own = state, own
        self.prototypes_ = state.scaling.undo(model.method.bank.time).numpy()
        self.latent_prototypes_ = model.method.bank.latent.numpy().copy()
        self._runner = Runner(model.to(device), state.scaling, device)
        self.encoder_ = unwrapped(model.encoder)
        self.n_features_in_ = resolved.channels + resolved.covariates
        self._n_features_out = model.output_features
        self.mean_ = state.scaling.mean[: resolved.channels]
        self.scale_ = state.scaling.spread[: resolved.channels]
        self.history_ = list(state.history)
        self.kind_, self.window_, self.device_ = resolved.kind, resolved.window, str(device)
        self.reach_ = model.encoder.reach or resolved.window
        self.standardised_ = model.feature_scaling is not None
        self.neighbour_features_ = model.neighbour_features
        self.steps_done_, self.finished_ = state.step, state.finished
        self.best_step_, self.notes_ = state.best_step, state.notes
        self.__dict__.pop("feature_names_in_", None)
        if state.names is not None:
            self.feature_names_in_ = np.array(state.names[: resolved.channels], dtype=object)
        return self

    @without_autocast()
    def transform(self, X: Any) -> Any:
        """Return one vector a series, (series, features)."""
        array = self._checked(X)
        vectors = like(self._runner.vectors(array), X)
        chosen = getattr(self, "_sklearn_output_config", {})
        output = chosen.get("transform", get_config()["transform_output"])
        if output == "pandas" and hasattr(X, "iloc"):
            # A frame is one series, and `set_output` would index the result by its time steps.
            return type(X)(vectors)
        return vectors

    @without_autocast()
    def encode(self, x: Any, *, causal: bool = False) -> Any:
        """Return one vector a time step, (series, time, features).

        With `causal`, no step sees a later one. The default encoder never does, and needs one
        pass; the paper's encoders then need a pass for every step, over `window_` steps each.
        """
        array = self._checked(x, allow_empty=True)
        return like(self._runner.every_step(array, causal=causal), x)

    @without_autocast()
    def project(self, x: Any) -> Any:
        """Return unit vectors (series, features) in the space of `latent_prototypes_`."""
        array = self._checked(x)
        runner = self._runner
        z = runner.model.method.project_series(runner.pooled(array).to(runner.device))
        return like(torch.nn.functional.normalize(z, dim=1), x)

    @without_autocast()
    def distance(self, x: Any, y: Any) -> Any:
        """Return the DTW distances (len(x), len(y)) between sequences of step embeddings.

        `y` is the reference, such as the labelled series: it sets the embeddings' scaling, so
        only distances to the same `y` can be compared.
        """
        array = self._checked(x)
        return like(self._runner.distance(array, array if y is x else self._checked(y)), x)

    @without_autocast()
    def segment(self, x: Any) -> Segmentation:
        """Return each series' best prototype and the steps that match it.

        Prototypes describe `window_` steps, so cut a long recording into such windows first.
        `reduced` and `warped` are in the units of `prototypes_`; distances are of scaled values.
        """
        array = self._checked(x)
        found = [self._runner.model.method.segment(piece) for piece in self._runner.pieces(array)]
        return self._joined(found, ("reduced", "warped"), x)

    @without_autocast()
    def explain(self, x: Any, *, random_state: int = 0) -> Stages:
        """Return every stage of a view as training makes it, in the data's units."""
        array = self._checked(x)
        if self._own.augment is None and "augment" in self._state.own_parts:
            raise ValueError("the model was trained with its own view: pass it to load as augment=")
        method, generator = (
            self._runner.model.method,
            seeded_generator(self._runner.device, random_state),
        )
        stages = [
            method.make_view(p, method.segment(p), generator) for p in self._runner.pieces(array)
        ]
        return self._joined(stages, ("original", "prototype", "semantic", "corrupted", "view"), x)

    def quantile_network(self) -> QuantileNetwork:
        """Return the shipped network that `Forecaster` uses. It needs no `fit`."""
        from prosar_models.forecasting.pretrained import QuantileNetwork  # imports numba

        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(1 << 31)
        return QuantileNetwork(seed=int(seed), device=str(self.device))

    def fitted_on(self, x: Any) -> bool:
        """Say whether `x` is exactly what pretraining saw."""
        array = self._checked(x, allow_empty=True)
        return fitting.fingerprint(array) == self._state.fingerprint

    @without_autocast()
    @torch.inference_mode(False)
    def fine_tune(self, x: Any, y: Any = None, *, steps: int | None = None) -> Self:
        """Return a copy trained further on labels `y`, by default a dataset's own.

        Its vectors have 32 more features, which set the classes apart. `steps` follows the number
        of labelled series unless it is given.
        """
        array, device = self._checked(x), self._runner.device
        codes = transfer.class_numbers(x, y, len(array))
        with explained_memory_errors():
            state = transfer.fine_tuned(self._state, self._own, device, array, codes, steps)
        return copy.copy(self)._adopt(state, self._own)

    @without_autocast()
    def motifs(
        self, x: Any, *, top: int = 10, length: tuple[int, int] | None = None
    ) -> pd.DataFrame:
        """Return where the `top` recurring shapes of `x` occur. This needs no fitted model.

        A row an occurrence: its `motif` (0 is the best), `series`, first step `start`, last step
        `end`, and `distance` from the motif's shape (0 is the same, 1.4 unrelated).
        `length` is the fewest and the most steps of an occurrence; by default 6 to 1,024.
        """
        from prosar_models.motifs import find_motifs  # pandas is slow to import

        array = as_array(x, getattr(self, "feature_names_in_", None))
        checked_lengths(array)
        return find_motifs(
            array[..., : len(getattr(self, "scale_", array[0, 0]))], top=top, length=length
        )

    # What `prosar_eval.AnomalyDetector` asks of an encoder. Neither needs a fitted model.
    learn_prototypes = staticmethod(monitoring.learn)
    match_prototypes = staticmethod(monitoring.match)

    def untrained(self) -> Self:
        """Return a copy with all that `fit` does but its steps: the control for any result."""
        check_is_fitted(self)
        return self._serving(self._state.tensors["initial"])

    def early(self) -> Self:
        """Return a copy as it was after ten steps."""
        check_is_fitted(self)
        return self._serving(self._state.tensors["early"])

    def save(self, path: StrPath) -> None:
        """Write the model, with all that resuming needs, to a file or into an existing folder."""
        check_is_fitted(self)
        write_state(self._state, path)

    @classmethod
    def load(
        cls,
        path: StrPath,
        *,
        device: str = "auto",
        encoder: nn.Module | None = None,
        augment: ViewFunction | None = None,
        losses: Sequence[LossFunction] | None = None,
    ) -> Self:
        """Open a saved model or a run's folder on any device. No code in it is executed.

        Own parts are therefore passed again, and copies of them take the stored weights. An own
        `encoder` is always needed, `augment` to explain or train on, and `losses` to train on.
        """
        state, own = read_state(path), OwnParts(encoder, augment, losses)
        return cls(**state.parameters, **vars(own), device=device)._adopt(state, own)

    def _serving(self, weights: Tensors) -> Self:
        tensors = {**self._state.tensors, "final": weights}
        return copy.copy(self)._adopt(replace(self._state, tensors=tensors), self._own)

    def _checked(self, x: Any, *, allow_empty: bool = False) -> Array:
        check_is_fitted(self)
        resolved = self._state.resolved
        array = as_array(x, self._state.names)
        check_channels(array, resolved.channels, resolved.covariates)
        lengths = checked_lengths(array)
        if not allow_empty and not lengths.all():
            raise ValueError(f"series {lengths.argmin()} has no values: all of it is missing")
        return array

    def _joined[Result: (Segmentation, Stages)](
        self, parts: list[Result], in_units: tuple[str, ...], x: Any
    ) -> Result:
        columns = {
            f.name: torch.cat([getattr(part, f.name) for part in parts]) for f in fields(parts[0])
        }
        columns |= {name: self._state.scaling.undo(columns[name]) for name in in_units}
        return replace(parts[0], **{name: like(value, x) for name, value in columns.items()})
