"""Figures of awkward data, and the options that pick a part of it."""

from dataclasses import replace
from types import SimpleNamespace

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from prosar_cli import figures
from prosar_cli.figures.choices import run_channels
from prosar_cli.figures.lines import Clock, draw
from prosar_cli.figures.sample import Sample
from prosar_cli.runs.configuration import DataSpec
from prosar_eval import Dataset, read
from prosar_models import ProSAR


@pytest.fixture(scope="module")
def odd(odd_table):
    data = read(odd_table)
    return ProSAR(steps=2).fit(data), data


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["prototypes", "latent", "alignment", "augmentation", "forecast"])
def test_names_stay_text_in_unequal_series_with_gaps(kind, odd, odd_names, texts):
    seen = "".join(texts(getattr(figures, f"plot_{kind}")(*odd)))
    assert all(name in seen for name in odd_names)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("shape", "said"),
    [
        ((9, 8, 1), "From all 9 series."),
        ((9, 8, 1000), "Showing 3 of 1,000 channels"),
        ((9, 18_000, 1), "a random sample of 400 of the 486 overlapping windows of 1,280 steps"),
    ],
)
def test_a_figure_says_what_it_leaves_out(shape, said, caption):
    x = Dataset(np.random.default_rng(0).normal(size=shape))
    figure = figures.plot_prototypes(ProSAR(steps=1).fit(x), x, top=1)
    assert said in caption(figure)
    assert len(figure.axes) <= 3


def test_the_default_channels_are_those_with_shapes():
    x = np.ones((12, 30, 10))
    x[..., [2, 7, 9]] = np.sin(np.arange(30) / 3)[:, None] * [1, 1e-3, 1e3]
    figure = figures.plot_prototypes(ProSAR(steps=1).fit(x), x, top=1)
    assert [axes.get_ylabel() for axes in figure.axes] == ["channel 2", "channel 7", "channel 9"]


def test_a_benchmarks_target_comes_first_and_no_channel_is_drawn_twice():
    steps = np.arange(30)
    waves = [np.sin(steps / 3), 2 * np.sin(steps / 3), np.sin(steps), 0.1 * steps]
    data = Dataset(np.tile(np.stack(waves, axis=1), (12, 1, 1)), columns=("a", "b", "c", "OT"))
    run = SimpleNamespace(data=DataSpec("ETTh1"))
    first, *others = run_channels(run, data, ProSAR(steps=1).fit(data))
    assert (first, 2 in others) == (3, True)


def test_covariates_in_a_plain_array_are_not_drawn():
    x = np.random.default_rng(0).normal(size=(9, 20, 3))
    assert len(figures.plot_prototypes(ProSAR(steps=1, covariates=2).fit(x), x, top=1).axes) == 1


def test_a_long_line_keeps_its_spikes_its_gaps_and_its_lone_values():
    values = np.zeros(18_000)
    values[[777, 12_345]], values[5000:9000], values[7000] = (9, -4), np.nan, 2
    line = draw(Figure().subplots(), np.arange(len(values)), values)
    drawn = line.get_xydata()

    assert len(drawn) <= 1500
    assert {(777, 9), (12_345, -4)} <= set(map(tuple, drawn))
    assert drawn[line.get_markevery()].tolist() == [[7000, 2]]


def test_dates_are_labelled_in_their_own_zone():
    figure = Figure()
    times = pd.date_range("2024-06-01 09:00", periods=4, freq="h", tz="Asia/Tokyo")
    Clock.from_times(times, counted=False).mark(axes := figure.subplots())
    assert {"09:00", "12:00"} <= {label.get_text() for label in axes.get_xticklabels()}
    assert axes.get_xlabel() == "time (Asia/Tokyo)"


def test_windows_cover_the_recording_and_the_nearest_do_not_overlap(stream):
    sample = Sample.from_data(*stream)
    assert sample.start.tolist() == [*range(0, 700, 50), 900 - 201]
    np.testing.assert_array_equal(sample.values(6), stream[1].values[0, 300:501])
    for prototype in sample.by_use:
        assert (np.diff(np.sort(sample.start[sample.nearest(prototype, 9)])) >= 201).all()


def test_a_series_is_picked_by_id_or_position_and_drawn_without_padding(odd):
    for key in ("_a5", odd[1].ids.index("_a5")):
        figure = figures.plot_augmentation(*odd, series=key, channels=["_A"])
        assert len(figure.axes[0].lines[0].get_xdata()) == 50


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"channels": ["speed"]}, "speed.*flow"),
        ({"channels": [2]}, "no channel 2.*0 to 1"),
        ({"channels": [0] * 9}, "1 to 8 channels"),
        ({"series": -1}, "no series -1"),
        ({"start": "2031-01-01"}, "from 2024-01-01 00:00:00 to 2024-02-07"),
        ({"start": "1/2/2024"}, "cannot start at '1/2/2024'"),
    ],
)
def test_a_bad_choice_is_refused_with_the_good_ones(options, message, stream):
    with pytest.raises(ValueError, match=message):
        figures.plot_alignment(*stream, **options)


def test_the_users_matplotlib_settings_are_neither_used_nor_changed(demo, texts):
    with matplotlib.rc_context({"text.usetex": True}):
        assert "total loss" in texts(figures.plot_losses(demo[0]))
        assert matplotlib.rcParams["text.usetex"]


def test_windows_take_the_commonest_label_of_their_steps(stream):
    model, data = stream
    states = np.where(np.arange(900) < 450, "idle", "busy")[None]
    figure = figures.plot_latent(model, replace(data, step_labels=states))
    assert [text.get_text() for text in figure.legends[0].texts[1:]] == ["busy", "idle"]
    assert [len(dots.get_offsets()) for dots in figure.axes[0].collections[:2]] == [8, 7]
