"""Each figure holds the model's and the data's own numbers."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import dates
from numpy.testing import assert_allclose, assert_array_equal

from prosar_cli import figures
from prosar_cli.experiments.sweeps import Point, Sweep
from prosar_eval import Forecaster
from prosar_eval.tasks.encoders import with_calendar
from prosar_models import ProSAR


def _titled(figure, title):
    return next(a for a in figure.axes if title in (a.get_title(), a.get_title("left")))


def _shaded(axes, positions):
    spans = [path.vertices[:, 0] for shading in axes.collections for path in shading.get_paths()]
    return [any(span.min() < x < span.max() for span in spans) for x in positions]


def test_prototypes_come_by_use_with_their_share_and_nearest_series(demo):
    model, data = demo
    found = model.segment(data)
    counts = np.bincount(found.prototype)
    figure = figures.plot_prototypes(model, data, top=3, channels=["b"])

    assert len(figure.axes) == 3
    for axes, k in zip(figure.axes, np.argsort(-counts, kind="stable"), strict=False):
        nearest = np.where(found.prototype == k, found.distance, np.inf).argmin()
        early, final, series, segments = (line.get_ydata() for line in axes.lines[:4])
        assert_array_equal(early, model.early().prototypes_[k, :, 1])
        assert_array_equal(final, model.prototypes_[k, :, 1])
        assert_array_equal(series, data.values[nearest, :, 1])
        assert_array_equal(~np.isnan(segments), found.mask[nearest])
        assert [text.get_text() for text in axes.texts[1:3]] == [
            f"prototype {k}: {counts[k] / 160:.0%}",
            f"series {nearest} ({data.labels[nearest]})",
        ]


def test_calendar_covariates_are_not_drawn(stream):
    figure = figures.plot_prototypes(*stream, top=1)
    assert [axes.get_ylabel() for axes in figure.axes] == ["flow", "drift"]


def test_latent_has_a_point_a_series_and_a_star_a_prototype(demo):
    model, data = demo
    figure = figures.plot_latent(model, data.take(np.arange(40)))
    names, counts = np.unique(data.labels[:40], return_counts=True)

    assert [text.get_text() for text in figure.legends[0].texts] == ["latent prototype", *names]
    for axes in figure.axes:
        drawn = [len(dots.get_offsets()) for dots in axes.collections]
        assert drawn == [*counts, len(model.latent_prototypes_)]


@pytest.mark.parametrize(
    ("case", "choice"), [("demo", {"series": 5}), ("stream", {"start": "2024-01-10"})]
)
def test_the_costs_along_the_drawn_path_add_up_to_the_dtw_distance(case, choice, request):
    model, data = request.getfixturevalue(case)
    x = data.values[5:6] if case == "demo" else with_calendar(data.rows(216, 216 + 201))
    found = model.segment(x)
    figure = figures.plot_alignment(model, data, **choice)

    mesh, path = figure.axes[0].collections[0], figure.axes[0].lines[0]
    corners = mesh.get_coordinates()
    columns = np.searchsorted(corners[0, :, 0], path.get_xdata()) - 1
    rows = np.searchsorted(corners[:, 0, 1], path.get_ydata()) - 1
    assert np.sqrt(mesh.get_array()[rows, columns].sum()) == pytest.approx(
        found.distance[0], rel=1e-3
    )
    steps = _titled(figure, data.columns[0]).lines[0].get_xdata()
    assert _shaded(_titled(figure, "mask"), steps) == found.mask[0].tolist()


def test_augmentation_draws_the_stages_of_explain(demo):
    model, data = demo
    stages = model.explain(data.values[7:8], random_state=3)
    figure = figures.plot_augmentation(model, data, series=7, channels=[0], random_state=3)
    a, b, c, d, e, f, g = (axes.lines[-1].get_ydata() for axes in figure.axes)
    mask = stages.mask[0]

    assert [axes.get_ylabel()[:3] for axes in figure.axes] == [f"({s})" for s in "abcdefg"]
    assert_allclose(a, data.values[7, :, 0], atol=1e-5)
    assert_array_equal(b, stages.prototype[0, :, 0])
    assert_array_equal(g, stages.view[0, :, 0])
    assert_array_equal(np.where(mask, c, d), a)
    assert_array_equal(np.where(mask, e, f), g)
    assert np.isnan([np.where(mask, d, c), np.where(mask, f, e)]).all()


def test_losses_show_every_term_and_the_signs_of_collapse(demo):
    model, _ = demo
    figure, history = figures.plot_losses(model), model.history_
    for name in history[0].losses:
        line = _titled(figure, f"{name} loss").lines[0]
        assert line.get_xydata().tolist() == [[r.step, r.losses[name]] for r in history]
    for axes, field in zip(
        figure.axes, ("latent_in_use", "time_in_use", "effective_rank"), strict=False
    ):
        assert list(axes.lines[0].get_ydata()) == [getattr(r, field) for r in history]
        assert axes.get_ylim()[0] == 0


def test_losses_of_a_model_that_never_trained_are_refused(demo):
    with pytest.raises(ValueError, match="no steps"):
        figures.plot_losses(ProSAR(steps=0).fit(demo[1]))


def test_sensitivity_sorts_numbers_and_stars_the_best():
    scores = {"10": [0.5, 0.7], "2": [0.2, 0.4], "0.5": [0.9, 0.9]}
    points = [Point({"k": value}, {"mae": [1, 1], "mse": seeds}) for value, seeds in scores.items()]
    axes, other = figures.plot_sensitivity(
        Sweep("d", None, "mse", "prosar", {"k": list(scores)}, points)
    ).axes

    assert [label.get_text() for label in axes.get_xticklabels()] == ["0.5", "2", "10"]
    assert_allclose(axes.lines[0].get_ydata(), [0.9, 0.3, 0.6])
    assert_allclose(max(axes.collections, key=lambda c: c.get_sizes()[0]).get_offsets(), [[1, 0.3]])
    assert (axes.get_ylabel()[:3], other.get_ylabel()[:3]) == ("mse", "mae")


def test_a_grid_is_cut_through_its_best_point():
    varied = {"a": ["1", "2"], "b": ["1", "2", "3"]}
    points = [
        Point({"a": a, "b": b}, {"accuracy": [int(a) / 10 + int(b) / 100]})
        for a in varied["a"]
        for b in varied["b"]
    ]
    a, b = figures.plot_sensitivity(Sweep("d", None, "accuracy", "prosar", varied, points)).axes
    assert_allclose(a.lines[0].get_ydata(), [0.13, 0.23])
    assert_allclose(b.lines[0].get_ydata(), [0.21, 0.22, 0.23])


def test_forecast_is_on_real_dates_in_real_units_and_blind_to_the_truth(stream):
    model, data = stream
    figure = figures.plot_forecast(model, data, horizon=12, start="2024-02-01", channels=["flow"])
    history, truth, forecast = figure.axes[0].lines[:3]
    cut = 31 * 24
    expected = Forecaster(model, horizon=12).fit(data.rows(0, cut)).predict()
    band = figure.axes[0].collections[0].get_paths()[0].vertices[:, 1]

    assert history.get_ydata()[-1] == data.values[0, cut - 1, 0]
    assert_array_equal(truth.get_ydata(), data.values[0, cut : cut + 12, 0])
    assert_allclose(forecast.get_ydata(), expected.values[0, :, 0], rtol=1e-6)
    assert_allclose(
        [band.min(), band.max()], [expected.lower[..., 0].min(), expected.upper[..., 0].max()]
    )
    hours = pd.date_range("2024-02-01", periods=12, freq="h")
    assert_allclose(forecast.get_xdata(), dates.date2num(hours), rtol=1e-12)


def test_a_forecast_may_run_past_the_end_of_the_truth(stream):
    model, data = stream
    figure = figures.plot_forecast(model, data, horizon=12, start=data.times[0][-3])
    assert [len(line.get_ydata()) for line in figure.axes[0].lines[1:3]] == [3, 12]
