import numpy as np
import pytest
from sklearn.linear_model import Ridge

from prosar_eval.protocols.forecasting import PENALTIES
from prosar_eval.protocols.ridge import Samples, fit_ridges


def samples(rng, weights, rows):
    x = 3 + rng.normal(size=(rows, len(weights))) * np.geomspace(1, 0.01, len(weights))
    y = np.tensordot(x, weights, axes=1) + rng.standard_t(2.5, size=(rows, *weights.shape[1:]))
    x, y = x.astype(np.float32), y.astype(np.float32)
    return Samples(x, np.arange(rows)[::-1], lambda index, horizon: y[index, :, :horizon]), y


@pytest.mark.parametrize("seed", range(6))
def test_every_horizon_equals_a_loop_of_scikit_learn_models(seed):
    rng = np.random.default_rng(seed)
    weights = rng.normal(size=(12, 2, 20)) * 10.0 ** (seed % 3 - 1)
    (train, y), (held, held_y) = samples(rng, weights, 150), samples(rng, weights, 60)
    for horizon, ours in fit_ridges(train, held, [3, 20, 8], PENALTIES).items():
        x, target = train.features[:-horizon], y[:-horizon, :, :horizon].reshape(-1, 2 * horizon)
        models = [Ridge(alpha).fit(x.astype(float), target) for alpha in PENALTIES]
        truth = held_y[:-horizon, :, :horizon].reshape(-1, 2 * horizon)
        errors = [model.predict(held.features[:-horizon]) - truth for model in models]
        best = models[np.argmin([np.sqrt(np.mean(e**2)) + np.abs(e).mean() for e in errors])]
        assert ours.penalty == best.alpha
        np.testing.assert_allclose(
            ours.predict(held.features).reshape(60, -1), best.predict(held.features), atol=2e-3
        )
