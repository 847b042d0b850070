"""A dataset made ready: what pretraining may see of it, and how an encoder is scored on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from prosar_eval.data import Source
from prosar_eval.protocols import classification, forecasting
from prosar_eval.protocols.problem import ForecastingProblem, forecasting_problem
from prosar_eval.protocols.recordings import GroupedSource
from prosar_eval.protocols.results import (
    CLASSIFICATION_BASELINES,
    FORECASTING_BASELINES,
    TRAINED,
    UNTRAINED,
    Result,
    Split,
)
from prosar_eval.tasks.forecasting.forecaster import before_backtest

Holdout = Literal["test", "backtest", "none"]
_TEST_SHARE = 0.3  # of a labelled file that has no test split


@dataclass(frozen=True)
class Pretraining:
    """What an encoder is fitted on: (series, time, channels + covariates), and channels' names."""

    train: Any
    names: Sequence[str] | None
    validation: Any = None
    covariates: int = 0


class PreparedDataset:
    """Loaded data, split as the protocols ask.

    Parameters
    ----------
    source : what `load` returns
    kind : "stream" or "collection", as `prosar_models.data_kind` tells
    holdout : what pretraining must not see
        "test" is what `score` tests on, and the default for benchmarks. "backtest" is the rows on
        which `Forecaster` backtests, for a forecast of your own. Other data defaults to "none".
    univariate, target, horizons : as in `forecasting_problem`
    """

    def __init__(
        self,
        source: Source,
        *,
        kind: str,
        holdout: Holdout | None = None,
        univariate: bool = False,
        target: str | None = None,
        horizons: Sequence[int] | None = None,
    ) -> None:
        self.source, self.kind, self.horizons = source, kind, horizons
        self.univariate, self.target = univariate or target is not None, target
        labels, benchmark = source.train.labels, source.benchmark
        self.classifies = labels is not None and len(set(labels.tolist()) - {""}) > 1
        self.holdout: Holdout = holdout or ("test" if benchmark else "none")
        if self.classifies and source.test is not None:
            self.holdout = "test"  # its test split is never trained on
        elif self.classifies and holdout == "backtest":
            raise ValueError(f"{source.name} has class labels; --holdout takes test or none")
        if self.classifies and self.univariate:
            raise ValueError(f"{source.name} has class labels; pick channels with --columns")
        if self.classifies and horizons:
            raise ValueError(f"{source.name} has class labels; --horizon is for forecasts")
        if univariate and target is None and benchmark is not None:
            self.target = benchmark.target
        if univariate and self.target is None and source.train.values.shape[2] > 1:
            raise ValueError(f"{source.name} has several channels; name one with --target")

    @property
    def title(self) -> str:
        return self.source.name + (" univariate" if self.univariate else "")

    @property
    def is_grouped(self) -> bool:
        """Whether the series come from `split_by_group`."""
        return isinstance(self.source, GroupedSource)

    @property
    def baselines(self) -> tuple[str, ...]:
        return CLASSIFICATION_BASELINES if self.classifies else FORECASTING_BASELINES

    @property
    def caveats(self) -> list[str]:
        """What must be said beside any result."""
        name, benchmark = self.source.name, self.source.benchmark
        caveats = [f"{name}: {benchmark.caveat}"] if benchmark and benchmark.caveat else []
        if isinstance(self.source, GroupedSource):
            caveats.append(self.source.description)
        elif self.holdout == "backtest":
            caveats.append(f"the last rows of {name} are kept from pretraining, to backtest on")
        elif self.holdout == "test" and benchmark is None and not self.classifies:
            caveats.append(f"{name} is split 60/20/20 in time: training, validation and test")
        elif self.holdout == "test" and self.classifies and self.source.test is None:
            held = f"{_TEST_SHARE:.0%} of its labelled series"
            caveats.append(f"{name} has no test split, so {held} are held out")
        return caveats

    @cached_property
    def pretraining(self) -> Pretraining:
        whole = self.source.train
        if self.classifies:
            train = self.split.train if self.holdout == "test" else whole
            return Pretraining(train.values, train.columns)
        if self.holdout != "test":
            train = whole if self.target is None else whole.select([self.target])
            train = before_backtest(train) if self.holdout == "backtest" else train
            return Pretraining(train.values, train.columns)
        problem = self.problem
        # A user's model must also work on files without dates, so it gets no calendar.
        covariates = 0 if self.source.benchmark is None else problem.covariates
        kept = slice(problem.data.values.shape[2] + covariates)
        rows, validation = problem.train[..., kept], problem.validation[..., kept]
        return Pretraining(rows, problem.names, validation, covariates)

    def score(
        self,
        encoder: Any,
        *,
        methods: Sequence[str] = TRAINED + UNTRAINED,
        seed: int | None = None,
        split: Split = "test",
        labels_per_class: int | None = None,
    ) -> list[Result]:
        """Score an encoder fitted on `pretraining`. The controls need its `untrained()`."""
        if self.holdout != "test":
            raise ValueError("pretraining could see the test data: prepare with holdout='test'")
        results = []
        for group in (TRAINED, UNTRAINED):
            if not (chosen := [method for method in methods if method in group]):
                continue
            scored = encoder if group is TRAINED else encoder.untrained()
            shared: dict[str, Any] = {"methods": chosen, "seed": seed, "split": split}
            if self.classifies:
                results += classification.evaluate_classification(
                    self._labelled, scored, labels_per_class=labels_per_class, **shared
                )
            else:
                results += forecasting.evaluate_forecasting(self.problem, scored, **shared)
        return results

    def score_baselines(
        self,
        distance: Callable[[Any, Any], Any],
        *,
        split: Split = "test",
        labels_per_class: int | None = None,
    ) -> list[Result]:
        """The methods without an encoder. `distance` is as in `nearest_neighbour_baseline`."""
        if not self.classifies:
            return forecasting.forecasting_baselines(self.problem, split=split)
        return classification.nearest_neighbour_baseline(
            self._labelled, distance, split=split, labels_per_class=labels_per_class
        )

    def baseline_caveats(
        self, *, split: Split = "test", labels_per_class: int | None = None
    ) -> list[str]:
        """What must also be said beside the results of `score_baselines`."""
        if not self.classifies:
            return forecasting.sampling_caveats(self.problem)
        trial = classification.Trial(self._labelled, split, labels_per_class)
        return classification.DTWShortcut.within_budget(trial).caveats(self.source.name)

    @property
    def tested(self) -> int | None:
        """How many independent series the test accuracy rests on, if that can be said."""
        return len(self._labelled.test or ()) if self.classifies and not self.is_grouped else None

    @cached_property
    def problem(self) -> ForecastingProblem:
        return forecasting_problem(
            self.source, univariate=self.univariate, target=self.target, horizons=self.horizons
        )

    @cached_property
    def split(self) -> Source:
        """A labelled source, given a stratified test split if it has none."""
        from sklearn.model_selection import train_test_split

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
        test = None if self.split.test is None else self.split.test.labelled()
        return replace(self.split, train=self.split.train.labelled(), test=test)
