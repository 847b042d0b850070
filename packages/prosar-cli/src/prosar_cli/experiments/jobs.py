"""One job: all that it needs and all that it gives, so that any machine can do it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from prosar_cli.experiments.options import SplitName
from prosar_cli.experiments.own_model import OwnModel
from prosar_cli.output.files import MODEL
from prosar_cli.runs.configuration import TrainingConfig
from prosar_cli.runs.prepared import Prepared
from prosar_cli.runs.training import fit_model, new_model
from prosar_dtw import pairwise_distance
from prosar_eval import Result
from prosar_eval.protocols.results import PROBES
from prosar_models import ProSAR


@dataclass(frozen=True)
class Outcome:
    """`fixed_features` is as in `Record`. `weights` is the model's file, if it was asked for."""

    rows: list[Result]
    fixed_features: bool | None = None
    weights: bytes | None = None


@dataclass(frozen=True, kw_only=True)
class Job:
    """Score `methods` on one dataset.

    Attributes
    ----------
    training : how to pretrain; None for the baselines.
    own : the user's model, in place of ProSAR.
    pretrained : ProSAR or the content of its file, if it need not be trained.
    returns_weights : whether the caller keeps the model that this job trains.
    """

    prepared: Prepared
    methods: Sequence[str]
    split: SplitName
    labels_per_class: int | None
    training: TrainingConfig | None = None
    own: OwnModel | None = None
    pretrained: ProSAR | bytes | None = None
    returns_weights: bool = False

    def perform(self, device: str) -> Outcome:
        prepared, training = self.prepared, self.training
        if training is None:
            rows = prepared.score_baselines(
                pairwise_distance, split=self.split, labels_per_class=self.labels_per_class
            )
            return Outcome([row for row in rows if row.method in self.methods])
        if self.own is not None:
            with self.own.fitted(prepared, training, device) as encoder:
                return self._score(encoder, training.seed)
        model = self.pretrained or fit_model(new_model(prepared, training, device), prepared)
        if isinstance(model, bytes):
            model = _from_bytes(model, device)
        outcome = self._score(model, training.seed)
        return replace(outcome, weights=_to_bytes(model)) if self.returns_weights else outcome

    def _score(self, encoder: Any, seed: int) -> Outcome:
        rows = self.prepared.score(
            encoder,
            methods=self.methods,
            seed=seed,
            split=self.split,
            labels_per_class=self.labels_per_class,
        )
        if set(PROBES).isdisjoint(self.methods):
            return Outcome(rows)
        # ProSAR standardises a series' vector exactly when that joins fixed features to learned.
        joined = isinstance(encoder, ProSAR) and encoder.standardised_
        return Outcome(rows, fixed_features=self.prepared.classifies and joined)


def _to_bytes(model: ProSAR) -> bytes:
    with TemporaryDirectory() as folder:
        model.save(Path(folder, MODEL))
        return Path(folder, MODEL).read_bytes()


def _from_bytes(weights: bytes, device: str) -> ProSAR:
    with TemporaryDirectory() as folder:
        Path(folder, MODEL).write_bytes(weights)
        return ProSAR.load(Path(folder, MODEL), device=device)
