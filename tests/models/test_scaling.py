import numpy as np
import pytest
from sklearn.base import clone

import prosar_eval.data
from prosar_models import ProSAR
from prosar_models.io.absurd import plausible_limits


def spoiled(x, value, steps=slice(7, 8)):
    x = x.copy()
    x[3, steps, 1] = value
    return x


@pytest.mark.parametrize("value", [-9999, 1e30, 1e300, 123_456.7])
@pytest.mark.parametrize("steps", [slice(0, 1), slice(7, 19)])
def test_an_absurd_reading_trains_as_if_it_were_missing(value, steps, series):
    bad, gap = spoiled(series, value, steps), spoiled(series, np.nan, steps)
    model, expected = (ProSAR(2, device="cpu").fit(x) for x in (bad, gap))
    np.testing.assert_array_equal(model.transform(bad), expected.transform(gap))
    assert model.notes_ == (f"channel 1 has readings such as {value:g}, taken as missing",)
    assert expected.notes_ == ()


def test_a_later_absurd_reading_is_missing_but_a_new_scale_is_not(series, model):
    bad, gap = spoiled(series, -9999), spoiled(series, np.nan)
    np.testing.assert_array_equal(model.transform(bad), model.transform(gap))
    seen = model.explain(series + 1e5).original
    np.testing.assert_allclose(seen[:, 1:], series[:, 1:] + 1e5, rtol=1e-6)


def test_real_spikes_stay(model):
    rng = np.random.default_rng(0)
    beats = rng.normal(0, 0.02, (16, 200, 1)) + (np.arange(200) % 50 == 9)[:, None]
    beats[2, 59] = 4
    fitted = clone(model).set_params(steps=0).fit(beats)
    np.testing.assert_allclose(fitted.explain(beats).original, beats, atol=1e-5)


@pytest.mark.parametrize("shape", [(16, 30, 2), (1, 20_000, 2), (3000, 9, 2)])
@pytest.mark.parametrize("value", [0, -9999, 999.9, 5e4, 1e30])
def test_models_and_tasks_agree_on_what_is_absurd(shape, value):
    x = np.random.default_rng(0).poisson([1, 300], shape).astype(float)
    x[0, 5] = value
    np.testing.assert_array_equal(plausible_limits(x), prosar_eval.data.plausible_limits(x))
