"""A dataset made ready: what pretraining sees of it, and how a model is scored on it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.model_selection import train_test_split

import prosar_eval
from prosar_cli.commands.options import Holdout, SplitName
from prosar_cli.runs.configuration import DataSpec, digest, fingerprint
from prosar_eval import Dataset, ForecastingProblem, Result, Source

if TYPE_CHECKING:
    from prosar_models import ProSAR

TRAINED = ("prosar", "probe")
UNTRAINED = ("untrained", "untrained-probe")
_FORECASTING_BASELINES = ("linear", "last-value")
_CLASSIFICATION_BASELINES = ("1nn-dtw",)
BASELINES = _FORECASTING_BASELINES + _CLASSIFICATION_BASELINES

_TEST_SHARE = 0.3
_RECORDING_STEPS, _UNDATED_RECORDING_STEPS = 64, 1000


@dataclass(frozen=True)
class Inputs:
    """What `ProSAR` is given. `settings` are those that follow from the kind of data."""

    train: Any
    names: Sequence[str] | None
    validation: Any = None
    covariates: int = 0
    settings: dict[str, Any] = field(default_factory=dict)


class PreparedDataset:
    """Loaded data, and the part of it that is kept from pretraining (see `Run.holdout`)."""

    def __init__(self, data: DataSpec, source: Source, *, holdout: Holdout | None) -> None:
        self.data, self.source = data, source
        labels = source.train.labels
        self.classifies = labels is not None and len(set(labels.tolist()) - {""}) > 1
        self._recording = not self.classifies and _is_recording(source.train)
        usual: Holdout = "backtest" if self._recording else "none"
        self.holdout: Holdout = holdout or ("test" if source.benchmark else usual)
        if self.classifies and source.test is not None:
            self.holdout = "test"  # its test split is never trained on
        elif self.classifies and holdout == "backtest":
            raise ValueError(f"{source.name} has class labels; --holdout takes test or none")
        self.fingerprint = fingerprint(source.train)
        if data.univariate and self.classifies:
            raise ValueError(f"{source.name} has class labels; pick channels with --columns")
        self._target = data.target
        if data.univariate and data.target is None and source.benchmark is not None:
            self._target = source.benchmark.target
        if data.univariate and self._target is None and source.train.values.shape[2] > 1:
            raise ValueError(f"{source.name} has several channels; name one with --target")

    @cached_property
    def key(self) -> str:
        """A hash of everything about the data that decides a result."""
        test = None if self.source.test is None else fingerprint(self.source.test)
        kind = (self.source.name, self.source.benchmark is None)
        return digest(self.fingerprint, test, kind, self.data.univariate, self.inputs.names)

    @property
    def title(self) -> str:
        return self.source.name + (" univariate" if self.data.univariate else "")

    @property
    def baselines(self) -> tuple[str, ...]:
        return _CLASSIFICATION_BASELINES if self.classifies else _FORECASTING_BASELINES

    @property
    def caveats(self) -> list[str]:
        """What must be said beside any result."""
        name, benchmark = self.source.name, self.source.benchmark
        caveats = [f"{name}: {benchmark.caveat}"] if benchmark and benchmark.caveat else []
        if self.holdout == "backtest":
            caveats.append(
                f"the last 20% of {name} is kept from pretraining, so "
                "that forecast's backtest is fair; --holdout none trains on all of it"
            )
        elif self.holdout == "test" and benchmark is None and not self.classifies:
            caveats.append(f"{name} is split 60/20/20 in time: training, validation and test")
        elif self.holdout == "test" and self.classifies and self.source.test is None:
            held = f"{_TEST_SHARE:.0%} of its labelled series"
            caveats.append(f"{name} has no test split, so {held} are held out")
        return caveats

    @cached_property
    def inputs(self) -> Inputs:
        whole = self.source.train
        if self.classifies:
            train = self._split.train if self.holdout == "test" else whole
            return Inputs(train.values, train.columns)
        settings = {"data.kind": "stream"} if self._recording else {}
        if self.holdout != "test":
            train = whole if self._target is None else whole.select([self._target])
            train = prosar_eval.before_backtest(train) if self.holdout == "backtest" else train
            return Inputs(train.values, train.columns, settings=settings)
        prepared = self._forecasting
        # A user's model must also work on files without dates, so it gets no calendar.
        covariates = 0 if self.source.benchmark is None else prepared.covariates
        kept = slice(prepared.data.values.shape[2] + covariates)
        rows, validation = prepared.train[..., kept], prepared.validation[..., kept]
        return Inputs(rows, prepared.names, validation, covariates, settings)

    def score(
        self,
        model: "ProSAR",
        methods: Sequence[str],
        seed: int,
        split: SplitName,
        labels_per_class: int | None,
    ) -> list[Result]:
        results = []
        for group in (TRAINED, UNTRAINED):
            if not (chosen := [method for method in methods if method in group]):
                continue
            encoder = model if group is TRAINED else model.untrained()
            shared: dict[str, Any] = {"methods": chosen, "seed": seed, "split": split}
            if self.classifies:
                results += prosar_eval.evaluate_classification(
                    self._labelled, encoder, labels_per_class=labels_per_class, **shared
                )
            else:
                results += prosar_eval.evaluate_forecasting(self._forecasting, encoder, **shared)
        return results

    def score_baselines(self, split: SplitName, labels_per_class: int | None) -> list[Result]:
        if not self.classifies:
            return prosar_eval.forecasting_baselines(self._forecasting, split=split)
        from prosar_dtw import pairwise_distance

        return prosar_eval.nearest_neighbour_baseline(
            self._labelled, pairwise_distance, split=split, labels_per_class=labels_per_class
        )

    @cached_property
    def _forecasting(self) -> ForecastingProblem:
        return prosar_eval.forecasting_problem(
            self.source, univariate=self.data.univariate, target=self.data.target
        )

    @cached_property
    def _split(self) -> Source:
        """The source, given a test split if it has none."""
        whole = self.source.train
        if self.source.test is not None or whole.labels is None:
            return self.source
        known = np.flatnonzero(whole.labels != "")
        try:
            _, test = train_test_split(
                known, test_size=_TEST_SHARE, stratify=whole.labels[known], random_state=0
            )
        except ValueError as error:
            raise ValueError(
                f"{self.source.name} has too few series of each class to hold some out; "
                "give a folder with NAME_TRAIN.* and NAME_TEST.* files"
            ) from error
        held = np.isin(np.arange(len(whole)), test)
        return replace(self.source, train=whole.take(~held), test=whole.take(held))

    @cached_property
    def _labelled(self) -> Source:
        split = self._split
        test = None if split.test is None else split.test.labelled()
        return replace(split, train=split.train.labelled(), test=test)


def _is_recording(dataset: Dataset) -> bool:
    """Whether unlabelled series are long enough to be learned from in windows."""
    enough = (
        _RECORDING_STEPS if dataset.has_dates or len(dataset) == 1 else _UNDATED_RECORDING_STEPS
    )
    return bool(np.median(dataset.lengths) >= enough)
