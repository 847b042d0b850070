"""The probes' ridge and SVM searches against plain scikit-learn, on generated embeddings."""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import LinAlgWarning
from scipy.signal import lfilter
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

from benchmarks.harness import Row, measure
from prosar_eval.protocols import forecasting, svm
from prosar_eval.protocols.problem import HORIZONS
from prosar_eval.protocols.ridge import Samples, fit_ridges

FEATURES = 320


def _stream(rows: int, channels: int) -> tuple[np.ndarray, np.ndarray]:
    """Persistent noise with a daily cycle, and random features of its last day."""
    rng = np.random.default_rng(0)
    values = lfilter([0.1], [1, -0.99], rng.normal(size=(rows + 23, channels)), axis=0)
    values += np.sin(np.arange(rows + 23)[:, None] * np.pi / 12 + np.arange(channels))
    past = sliding_window_view(values, 24, axis=0).reshape(rows, -1)
    embedding = np.tanh(past @ rng.normal(size=(past.shape[1], FEATURES)) / past.shape[1] ** 0.5)
    return embedding.astype(np.float32), values[23:].astype(np.float32)


def _our_ridges(splits: list[tuple[np.ndarray, np.ndarray]]) -> list[tuple[float, np.ndarray]]:
    def samples(z: np.ndarray, y: np.ndarray) -> Samples:
        lines = np.ascontiguousarray(y.T)

        def targets(rows: np.ndarray, horizon: int) -> np.ndarray:
            return sliding_window_view(lines, horizon, axis=1).swapaxes(0, 1)[rows + 1]

        return Samples(z, np.arange(len(z))[::-1], targets)

    models = fit_ridges(*(samples(*split) for split in splits), HORIZONS, forecasting.PENALTIES)
    return [(models[h].penalty, models[h].predict(splits[1][0][:50]).ravel()) for h in HORIZONS]


def _plain_ridges(splits: list[tuple[np.ndarray, np.ndarray]]) -> list[tuple[float, np.ndarray]]:
    answers = []
    for horizon in HORIZONS:
        train, (held, truth) = (
            (z[:-horizon], sliding_window_view(y[1:], horizon, 0).reshape(len(y) - horizon, -1))
            for z, y in splits
        )
        scored = []
        for penalty in forecasting.PENALTIES:
            with warnings.catch_warnings(action="ignore", category=LinAlgWarning):  # float32
                predicted = Ridge(penalty).fit(*train).predict(held)
            error = predicted - truth
            score = np.sqrt(np.mean(error**2)) + np.abs(error).mean()
            scored.append((score, penalty, predicted[:50].flatten()))
        answers.append(min(scored, key=lambda entry: entry[0])[1:])
    return answers


def _ridge(channels: int) -> Row:
    z, y = _stream(11520, channels)
    splits = [(z[200:8640], y[200:8640]), (z[8640:], y[8640:])]
    ours, peer = measure(partial(_our_ridges, splits)), measure(partial(_plain_ridges, splits))
    for (penalty, forecast), (peer_penalty, expected) in zip(ours.answer, peer.answer, strict=True):
        assert penalty == peer_penalty, "the ridge penalties differ"
        np.testing.assert_allclose(forecast, expected, atol=0.01)
    case = f"8640 rows, {FEATURES} features, {channels} channel(s), 5 horizons, 13 penalties"
    return Row("ridge", case, ours, peer, "scikit-learn Ridge", "same penalties and forecasts")


def _svm(series: int, classes: int) -> Row:
    rng = np.random.default_rng(0)
    codes = np.arange(2 * series) % classes
    latent = rng.normal(size=(classes, 16))[codes] + rng.normal(size=(len(codes), 16))
    z = np.tanh(latent @ rng.normal(size=(16, FEATURES)) / 4)
    train, test = (z[:series], codes[:series]), z[series:]

    def our_search() -> tuple[float, np.ndarray]:
        probe = svm.fit_svm(*train)
        return probe.penalty, probe.predict(test)

    def grid_search() -> tuple[float, np.ndarray]:
        grid = GridSearchCV(SVC(gamma="scale"), {"C": svm.PENALTIES}, cv=svm.FOLDS).fit(*train)
        return grid.best_params_["C"], grid.predict(test)

    ours, peer = measure(our_search), measure(grid_search)
    assert ours.answer[0] == peer.answer[0], "the values of C differ"
    np.testing.assert_array_equal(ours.answer[1], peer.answer[1])
    case = f"{series} series, {FEATURES} features, {classes} classes"
    return Row("SVM search", case, ours, peer, "GridSearchCV", "same C and labels")


def run(quick: bool) -> Iterator[Row]:
    for channels in (1,) if quick else (1, 7):
        yield _ridge(channels)
    for series, classes in ((275, 25),) if quick else ((140, 4), (275, 25), (2000, 10)):
        yield _svm(series, classes)
