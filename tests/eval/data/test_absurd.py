"""Codes of failed sensors count as missing, and real spikes stay."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from prosar_eval import make_demo, read
from prosar_eval.data import plausible_limits, without_absurd
from prosar_eval.data.scaling import Scaling


def wave(steps=2000):
    noise = np.random.default_rng(0).normal(0, 0.5, (1, steps, 2))
    return 100 + 10 * np.sin(np.arange(steps) / 4)[:, None] + noise


@pytest.mark.parametrize("code", [-9999, -999, 1e30, -3.4e38])
@pytest.mark.parametrize("unit", [1e-9, 1, 1e6])
@pytest.mark.parametrize("where", [[400], slice(100, 1500)])
def test_scaling_is_as_if_the_code_were_missing(code, unit, where):
    spoiled, blank = wave() * unit, wave() * unit
    spoiled[0, where, 0], blank[0, where, 0] = code, np.nan
    assert_array_equal(without_absurd(spoiled), blank)
    assert_allclose(Scaling.fit(spoiled).apply(spoiled), Scaling.fit(blank).apply(blank))


def test_single_glitches_in_a_long_recording():
    values = wave(100_000).astype(np.float32)
    values[0, [7, 54_321, 99_999], 1] = [-9999.9, 65_535, 9.97e36]
    assert_array_equal(np.argwhere(np.isnan(without_absurd(values)))[:, 1], [7, 54_321, 99_999])


@pytest.mark.parametrize("code", [-9999, 1e30])
@pytest.mark.parametrize("usual", [[0], [0, 1], [5.5]])
def test_code_in_a_flag_or_a_constant(usual, code):
    values = np.array([*usual * 20, code], dtype=float)[:, None]
    assert np.flatnonzero(np.isnan(without_absurd(values))).tolist() == [len(values) - 1]


def real_spikes():
    rng = np.random.default_rng(0)
    quiet, step = rng.normal(0, 1, 3000), np.arange(3000)
    return {
        "heartbeats": 0.01 * quiet + (step % 200 == 0) * rng.normal(5, 0.2, 3000),
        "rare orders": np.where(step == 9, 5000, rng.poisson(0.05, 3000)),
        "price": np.where(step == 9, 3000, 40 + 10 * quiet),
        "flag": 1e6 * (step == 9),
        "heavy tail": np.exp(2 * quiet),
        "huge units": 1e30 * quiet,
        "glitch": np.where(step == 9, 123_456, 100 + quiet),
        "a day at a higher price": np.where(step == 9, 999, 449),
        "a new price": np.where(step >= 2997, 9999, 449),
        "a new level": np.where(step >= 2999, 1500, 1000 + quiet / 100),
        "full scale": np.where(step >= 2980, 32_767, 20 + quiet),
        "on and off": 65_535 * (step % 100 == 9),
        "counts that pass 999": np.where(step == 9, 999, np.where(step == 20, 400, 3)),
        "one large series": np.where(step < 15, 1e9, 1) * (20 + quiet),
    }


@pytest.mark.parametrize("name", real_spikes())
def test_real_spikes_stay(name):
    values = real_spikes()[name].astype(float)[:, None]
    assert without_absurd(values) is values


@pytest.mark.parametrize(("code", "steps"), [(9999, 2), (-9999, 50), (1e30, 50)])
def test_a_series_that_ends_in_fill_values_has_no_new_state(code, steps):
    values = wave()
    values[0, -steps:, 0] = code
    assert np.isnan(without_absurd(values)).sum() == steps


def test_a_code_among_large_readings():
    values = 300 * wave()
    values[0, 7, 0] = -9999
    assert np.isnan(without_absurd(values)).sum() == 1


@pytest.mark.parametrize("steps", [60, 2000, 50_000])
@pytest.mark.parametrize("wild", [[123_456], [-4e7] * 9, [1e300, 3e11, -8e5, 7e9]])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_scaling_ignores_a_few_wild_values_whatever_they_are(steps, wild, offset):
    spoiled, blank = wave(steps) + offset, wave(steps) + offset
    spoiled[0, 9 : 9 + len(wild), 0], blank[0, 9 : 9 + len(wild), 0] = np.add(wild, offset), np.nan
    got, expected = Scaling.fit(spoiled), Scaling.fit(blank)
    assert_allclose([got.mean, got.spread], [expected.mean, expected.spread])


def test_later_data_on_another_scale_is_kept():
    limits, later = plausible_limits(wave()), wave() * 1e6
    assert without_absurd(later, limits) is later
    demo = make_demo().train.values
    assert without_absurd(demo) is demo


def test_read_keeps_the_reading_and_tells_of_it():
    values = wave()
    values[0, 5, 1] = -9999
    data = read(values)
    assert data.values[0, 5, 1] == -9999
    assert "channel 1 has 1 absurd reading of -9999" in " ".join(data.notes)
    assert "absurd" not in " ".join(read(wave()).notes)
