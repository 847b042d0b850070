import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator


class LagEncoder(BaseEstimator):
    """Random features of the last few rows, with an estimator's manners and no torch."""

    def __init__(self, features=24, lags=6, covariates=0, random_state=0):
        self.features = features
        self.lags = lags
        self.covariates = covariates
        self.random_state = random_state

    def fit(self, x, y=None):
        if getattr(x, "columns", None):
            self.feature_names_in_ = np.array(x.columns)
        x = np.asarray(x)
        self.rows_seen_ = x.shape[1]
        self.mean_, self.spread_ = np.nanmean(x, axis=(0, 1)), np.nanstd(x, axis=(0, 1)) + 1e-3
        rng = np.random.default_rng(self.random_state)
        shape = (self.lags, x.shape[2], self.features)
        self.weights_ = rng.normal(size=shape) / np.sqrt(self.lags * x.shape[2])
        self.bias_ = rng.normal(size=self.features) / 2
        return self

    def encode(self, x, *, causal):
        scaled = np.nan_to_num((x - self.mean_) / self.spread_)
        padded = np.pad(scaled, ((0, 0), (self.lags, 0), (0, 0)))
        lagged = (padded[:, self.lags - lag :][:, : x.shape[1]] for lag in range(self.lags))
        return np.tanh(sum(map(np.matmul, lagged, self.weights_, strict=True)) + self.bias_)

    def transform(self, x):
        present = np.isfinite(x).any(axis=2, keepdims=True)
        steps = np.where(present, self.encode(x, causal=False), np.nan)
        return np.hstack([np.nanmax(steps, axis=1), np.nanmean(steps, axis=1)])


@pytest.fixture(scope="session")
def encoder():
    """The class of a small NumPy encoder."""
    return LagEncoder


@pytest.fixture(scope="session")
def plant():
    """Makes an hourly table with a daily cycle over drifting noise, in unlike units."""

    def make(rows=600, seed=0):
        rng = np.random.default_rng(seed)
        day = np.sin(2 * np.pi * np.arange(rows) / 24)
        drift = np.convolve(rng.normal(size=rows), 0.8 ** np.arange(30))[:rows]
        columns = {"load": 5000 + 300 * day + 30 * drift, "heat": day + 0.1 * rng.normal(size=rows)}
        return pd.DataFrame(columns, index=pd.date_range("2024-03-01", periods=rows, freq="h"))

    return make


@pytest.fixture(scope="session")
def waves():
    """Makes noisy waves whose frequency is their class."""

    def make(count=60, seed=0, noise=0.3, classes=3):
        rng = np.random.default_rng(seed)
        codes = np.arange(count) % classes
        angles = (0.3 + 0.6 * codes[:, None]) * np.arange(40) + rng.uniform(0, 6, (count, 1))
        x = np.stack([np.sin(angles), np.cos(angles)], axis=2)
        return x + noise * rng.normal(size=x.shape), codes

    return make
