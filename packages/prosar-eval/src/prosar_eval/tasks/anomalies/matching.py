"""Distances to what was normal: by the encoder's own prototypes, or else by its embeddings."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from prosar_eval.data import Dataset
from prosar_eval.data.scaling import Scaling
from prosar_eval.tasks.anomalies.normal import FOLDS, Units
from prosar_eval.tasks.arrays import Array, any_value, chunks, squared_distances, subsample
from prosar_eval.tasks.encoders import Encoder, StepEmbeddings, adapt

_STEPS_A_FOLD = 1024  # embeddings kept; the cost of matching grows with them
_WHITENING_FLOOR = 0.01  # of a variance
_EMBEDDING_LENGTH = 8  # the window that an embedding stands for, as recent steps count most


@runtime_checkable
class Matcher(Protocol):
    """The two optional methods by which an encoder offers prototypes of short windows.

    Both take scaled (series, time, channels) arrays, and need no pretraining.
    """

    def learn_prototypes(self, folds: Sequence[Array], /) -> dict[str, Array]:
        """Summarise each fold of the normal rows, as arrays for the detector to keep."""

    def match_prototypes(
        self, state: Mapping[str, Array], x: Array, /
    ) -> Iterator[tuple[int, int, Array]]:
        """Yield (length, stride, distances), the last (series, windows, channels, folds)."""


def matcher_of(model: Encoder, units: Units) -> Matcher:
    return model if isinstance(model, Matcher) else EmbeddingMatcher(model, units)


class EmbeddingMatcher:
    """A `Matcher` for any encoder: the whitened causal embeddings of some normal steps."""

    def __init__(self, encoder: Encoder, units: Units) -> None:
        self._encoder = encoder
        self._centre, self._spread = units.centre[0], units.spread[0]
        self.reach_ = adapt(encoder).reach

    def learn_prototypes(self, folds: Sequence[Array], /) -> dict[str, Array]:
        banks = []
        for fold in folds:
            series, time = np.nonzero(any_value(fold, 2))
            kept = np.resize(subsample(len(time), _STEPS_A_FOLD), _STEPS_A_FOLD)
            banks.append(StepEmbeddings(self, Dataset(fold)).at(series[kept], time[kept]))
        bank = np.concatenate(banks)
        scaling = Scaling.fit(bank)
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(scaling.apply(bank).T)))
        # Partial whitening: rare directions count, without noise in unused ones taking over.
        whitening = axes / np.sqrt(variances.clip(0) + _WHITENING_FLOOR) / scaling.spread[:, None]
        warm_up = min(self.reach_, min(fold.shape[1] for fold in folds) // 4)
        state = {"mean": scaling.mean, "whitening": whitening, "warm-up": np.array(warm_up)}
        return state | {"bank": self._whitened(state, bank)}

    def match_prototypes(
        self, state: Mapping[str, Array], x: Array, /
    ) -> Iterator[tuple[int, int, Array]]:
        embeddings = StepEmbeddings(self, Dataset(x))
        series, time = np.nonzero(any_value(x, 2))
        distances = np.full((*x.shape[:2], 1, FOLDS), np.nan, dtype=np.float32)
        for part in chunks(len(time), len(state["bank"])):
            vectors = self._whitened(state, embeddings.at(series[part], time[part]))
            squares = squared_distances(vectors, state["bank"]).reshape(len(vectors), FOLDS, -1)
            distances[series[part], time[part], 0] = np.sqrt(squares.min(axis=2))
        # Steps look strange merely for lacking a past, at the start and after a gap.
        lacking = np.pad(np.isnan(x).any(axis=2), [(0, 0), (1, 0)], constant_values=True)
        steps = np.arange(lacking.shape[1])
        since = steps - np.maximum.accumulate(steps * lacking, axis=1)
        distances[since[:, 1:] <= state["warm-up"]] = np.nan
        yield _EMBEDDING_LENGTH, 1, distances

    def transform(self, x: Array, /) -> Array:
        return np.asarray(self.encode(x, causal=True).max(axis=1))

    def encode(self, x: Array, /, *, causal: bool) -> Array:
        """The encoder's embeddings in its own units, with any calendar inputs standing still."""
        still = np.ones((*x.shape[:2], adapt(self._encoder).covariates))
        inputs = np.concatenate([x * self._spread + self._centre, still], axis=2)
        return np.asarray(self._encoder.encode(inputs, causal=causal))

    @staticmethod
    def _whitened(state: Mapping[str, Array], vectors: Array) -> Array:
        return np.asarray((vectors - state["mean"]) @ state["whitening"], dtype=np.float32)
