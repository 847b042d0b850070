"""The anomaly detector: scores, alarms at a stated rate, and the channels responsible."""

import warnings
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from prosar_eval.data import Dataset, read
from prosar_eval.tasks.anomalies import storage, stream
from prosar_eval.tasks.anomalies.assessment import Assessment
from prosar_eval.tasks.anomalies.matching import Matcher
from prosar_eval.tasks.anomalies.reference import Reference
from prosar_eval.tasks.anomalies.score import alarms, with_neighbours
from prosar_eval.tasks.anomalies.threshold import FALSE_ALARMS, ScoreTail
from prosar_eval.tasks.arrays import Array, any_value
from prosar_eval.tasks.encoders import Encoder, Task, encoder_channels, fitted_encoder, like_fitted

_REACH = 384  # the widest window, and half as much again
_MOST_LENIENCE = 2.0  # a few accepted rows give so high a threshold that it would excuse any fault
_THROUGHOUT = 0.9  # the share of alarms that suggests another setting rather than an event


class AnomalyDetector(Task):
    """Score each step by how far its shapes, level and noise lie from those of normal rows.

    Parameters
    ----------
    model : an encoder
        `ProSAR` gives short prototypes, which need no pretraining. Any other encoder gives its
        embeddings instead; of an unfitted one, `fit` pretrains a copy.
    false_alarms : float
        The share of normal steps on which `predict` may raise an alarm.

    Attributes
    ----------
    columns_ : the channels' names, in the order of `contributions`, or None
    reach_ : the rows that it takes to use all the evidence
    threshold_ : the score above which a step raises an alarm
    """

    state_: storage.State

    def __init__(self, model: Encoder, false_alarms: float = FALSE_ALARMS) -> None:
        super().__init__(model)
        self.false_alarms = false_alarms

    def fit(self, normal: Any) -> Self:
        """Learn what is usual from `normal`, of which up to a third may be faulty."""
        ScoreTail.check(self.false_alarms)
        data = read(normal)
        model = self.model if isinstance(self.model, Matcher) else fitted_encoder(self.model, data)
        data = encoder_channels(model, data)
        references = (Reference.fit(model, data),)
        return self._adopt(model, storage.State(data.columns, data.frequency, references, {}))

    def accept(self, rows: Any) -> Self:
        """Take `rows` as normal too, from now on. What was normal before stays so."""
        data = self._checked(rows)
        accepted = Reference.fit(self.model_, data, trusted=True)
        self.state_ = replace(self.state_, references=(*self.state_.references, accepted))
        return self

    @property
    def threshold_(self) -> float:
        return self.state_.references[0].tail.threshold(self.false_alarms)

    def assess(self, data: Any) -> Assessment:
        """Scores, alarms and contributions at once, for anything that `read` accepts.

        Rows that were among the normal ones are recognised, and judged by the rest of those.
        """
        dataset = self._checked(data)
        if (given := int(dataset.lengths.max())) < self.reach_ // 3:
            _warn(
                f"{given} rows are too few to show the longer patterns, so scores may be lower "
                f"than in the whole recording: give {self.reach_} or more, with the earlier rows"
            )
        found, _ = self._assess(dataset, np.full(len(self.state_.references), np.nan))
        steps = np.isfinite(found.scores).sum(axis=1)
        apart = (found.alarms.sum(axis=1) > _THROUGHOUT * steps) & (steps >= self.reach_)
        if apart.any():
            _warn(
                f"{apart.sum()} series differ from the normal data throughout: "
                "if that is no fault, accept these rows as normal"
            )
        return found

    def score(self, data: Any) -> Array:
        """(series, time): higher is stranger, and NaN where nothing was observed."""
        return self.assess(data).scores

    def predict(self, data: Any) -> Array:
        """Bool (series, time): the alarms."""
        return self.assess(data).alarms

    def contributions(self, data: Any) -> Array:
        """(series, time, channels): each channel's part of the score."""
        return self.assess(data).contributions

    def update(self, rows: Any) -> Assessment:
        """Assess `rows` as they arrive, as `assess` would behind the rows of all earlier calls.

        Rows whose times an earlier call has passed are left out of the result.
        """
        data, state = self._checked(rows), self.state_
        data = replace(data, frequency=state.frequency or data.frequency)
        step = stream.continuation(state.recent, data, state.references[0].ids)
        found, levels = self._assess(step.joined, step.start_levels(len(state.references)))
        self.state_ = replace(state, recent=state.recent | step.recent(levels))
        return Assessment(
            scores=step.of_new_rows(found.scores, np.nan),
            alarms=step.of_new_rows(found.alarms, False),
            contributions=step.of_new_rows(found.contributions, np.nan),
            threshold=found.threshold,
            silent=step.of_new_rows(found.silent, False),
            data=step.new,
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file, without pickle. It holds shapes and recent rows, and not the model."""
        check_is_fitted(self)
        storage.save(Path(path), self.state_, self.model_, self.false_alarms)

    @classmethod
    def load(cls, path: str | PathLike[str], model: Encoder) -> Self:
        """Read what `save` wrote. `model` must be the encoder that it was fitted with."""
        state, false_alarms = storage.load(Path(path), model)
        return cls(model, false_alarms)._adopt(model, state)

    def _adopt(self, model: Encoder, state: storage.State) -> Self:
        self.model_, self.state_, self.columns_ = model, state, state.columns
        self.reach_ = min(_REACH, state.references[0].rows)
        return self

    def _checked(self, data: Any) -> Dataset:
        check_is_fitted(self)
        dataset = like_fitted(data, self.columns_)
        channels = self.state_.references[0].units.centre.shape[1]
        if channels != dataset.values.shape[2]:
            raise ValueError(
                f"the normal data had {channels} channels, but this has shape "
                f"{dataset.values.shape}, read as (series, time, channels)"
            )
        return dataset

    def _assess(self, data: Dataset, starts: Array) -> tuple[Assessment, list[Array]]:
        """Judge each channel and step by the reference that finds it least strange.

        Returns the assessment, and the level that each reference has tracked from its start.
        """
        fitted, *accepted = self.state_.references
        threshold = self.threshold_
        (squares, local), tracked = fitted.compare(self.model_, data, starts[0])
        silent, levels = fitted.silent(data), [tracked]
        for reference, start in zip(accepted, starts[1:], strict=True):
            other, tracked = reference.compare(self.model_, data, start)
            lenience = min(reference.tail.threshold(self.false_alarms) / threshold, _MOST_LENIENCE)
            scale = 1 / lenience**2
            own = reference.covers(data)
            squares[own] = np.minimum(squares, scale * other.squares)[own]
            local[own] = np.minimum(local, scale * other.local)[own]
            silent[own] &= reference.silent(data)[own]
            levels.append(tracked)
        norms = np.where(any_value(data.values, 2), np.sqrt(squares.sum(axis=2)), np.nan)
        raised = alarms(norms, local, threshold)
        ranked = with_neighbours(norms, fitted.tail)
        contributions = squares * (ranked / np.where(norms > 0, norms**2, 1))[..., None]
        scores = contributions.sum(axis=2)
        return Assessment(scores, raised, contributions, threshold, silent, data), levels


def _warn(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=3)
