"""The random parameters and signals that generated panels are made of."""

import numpy as np

from prosar_models.forecasting.jit import Array, kernel

SERIES = 8
"""How many series a generated panel has."""


@kernel
def _autoregression(shocks: Array, memory: Array, lag: int) -> Array:
    for series in range(len(shocks)):
        for t in range(lag, shocks.shape[1]):
            shocks[series, t] += memory[series, 0] * shocks[series, t - lag]
    return shocks


class Draws:
    """Random numbers for one panel. A parameter is (SERIES, 1), and a signal (SERIES, rows)."""

    def __init__(self, rng: np.random.Generator, rows: int) -> None:
        self.rng, self.rows, self.time = rng, rows, np.arange(rows)

    def uniform(self, low: float, high: float) -> Array:
        return self.rng.uniform(low, high, (SERIES, 1))

    def log_uniform(self, low: float, high: float) -> Array:
        return np.asarray(np.exp(self.uniform(np.log(low), np.log(high))))

    def chance(self, share: float) -> Array:
        return self.uniform(0, 1) < share

    def choice(self, *options: float) -> Array:
        return np.array(options)[self.rng.integers(len(options), size=(SERIES, 1))]

    def for_all(self, *options: float) -> float:
        """One of the `options` for the whole panel."""
        return float(self.rng.choice(np.array(options)))

    def normal(self) -> Array:
        return self.rng.standard_normal((SERIES, self.rows))

    def rare(self, rate: Array | float) -> Array:
        return self.rng.random((SERIES, self.rows)) < rate

    def shocks(self) -> Array:
        """Noise whose tails range from normal to heavy."""
        weight = self.choice(0, 0, 0.3, 0.6)
        return np.asarray(self.normal() * np.exp(weight * self.normal() - weight**2))

    def autoregression(self, shocks: Array, memory: Array | float, lag: int = 1) -> Array:
        return _autoregression(shocks, np.zeros((SERIES, 1)) + memory, lag)

    def stationary(self, memory: Array, lag: int = 1) -> Array:
        """An autoregression of variance 1."""
        shocks = self.shocks()
        shocks[:, lag:] *= np.sqrt(1 - memory**2)
        return self.autoregression(shocks, memory, lag)

    def shared(self, signal: Array, similarity: float) -> Array:
        """Mix the first series' signal into every series'."""
        mixed: Array = np.sqrt(similarity) * signal[:1] + np.sqrt(1 - similarity) * signal
        return mixed
