"""Codes of failed sensors count as missing, and real spikes stay."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from prosar_eval import make_demo, read
from prosar_eval.data import plausible_limits, without_absurd
from prosar_eval.tasks.arrays import Scaling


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
    assert_allclose(Scaling.of(spoiled).apply(spoiled), Scaling.of(blank).apply(blank))


def test_single_glitches_in_a_long_recording():
    values = wave(100_000).astype(np.float32)
    values[0, [7, 54_321, 99_999], 1] = [-9999.9, 123_456, 9.97e36]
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
        "one large series": np.where(step < 15, 1e9, 1) * (20 + quiet),
    }


@pytest.mark.parametrize("name", real_spikes())
def test_real_spikes_stay(name):
    values = real_spikes()[name].astype(float)[:, None]
    assert without_absurd(values) is values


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
    assert "1 absurd reading, such as -9999" in " ".join(data.notes)
    assert "absurd" not in " ".join(read(wave()).notes)
