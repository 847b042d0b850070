import re

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from sklearn.base import clone

from prosar_eval import Dataset, read
from prosar_models import ProSAR


def spoiled(x, value, steps=slice(7, 8)):
    x = x.copy()
    x[3, steps, 1] = value
    return x


@pytest.mark.parametrize("value", [-9999, 1e30, 1e300, 65_535])
@pytest.mark.parametrize("steps", [slice(0, 1), slice(7, 19)])
def test_an_absurd_reading_trains_as_if_it_were_missing(value, steps, series):
    bad, gap = spoiled(series, value, steps), spoiled(series, np.nan, steps)
    model, expected = (ProSAR(2, device="cpu").fit(x) for x in (bad, gap))
    np.testing.assert_array_equal(model.transform(bad), expected.transform(gap))
    (note,) = model.notes_
    assert re.match(rf"channel 1 has \d+ absurd readings? of {re.escape(f'{value:g}')}:", note)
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


@pytest.mark.parametrize("wild", [[123_456.7], [-3e9] * 12, np.geomspace(1e4, 1e17, 6)])
def test_a_few_wild_readings_hardly_move_the_other_series(wild, series):
    steps = slice(7, 7 + len(wild))
    bad, gap = spoiled(series, wild, steps), spoiled(series, np.nan, steps)
    model, expected = (ProSAR(2, device="cpu").fit(x) for x in (bad, gap))
    np.testing.assert_allclose(model.scale_, expected.scale_)
    apart = [pdist(np.delete(fitted.transform(series), 3, 0)) for fitted in (model, expected)]
    assert np.corrcoef(apart)[0, 1] > 0.9
    assert model.notes_ == ()


def test_an_array_in_aeons_layout_is_refused(series):
    with pytest.raises(ValueError, match="channels-first"):
        ProSAR(1).fit(series.transpose(0, 2, 1))
    assert len(ProSAR(0).fit(Dataset(series.transpose(0, 2, 1))).scale_) == series.shape[1]


def test_a_model_keeps_a_channel_that_the_reader_sets_aside(series):
    frame = pd.DataFrame({"hour": np.arange(96) % 24, "x": np.sin(np.arange(96))})
    model = ProSAR(0).fit(frame)
    np.testing.assert_array_equal(model.transform(read(frame)), model.transform(frame))
