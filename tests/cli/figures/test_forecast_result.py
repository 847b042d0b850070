from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from prosar_cli.figures.kinds import figure_of
from prosar_cli.runs import Run
from prosar_cli.runs.tasks import result_on
from prosar_eval import read

pytestmark = pytest.mark.usefixtures("own_runs")


def test_the_picture_shows_the_forecast_that_was_written(ok, make_plant):
    sites = [make_plant(150 + 10 * site).assign(id=site) for site in (7, 8)]
    pd.concat(sites).to_csv("new.csv", index=False)
    ok("forecast", "runs/plant", "new.csv", "--target", "drift", "--horizon", 6, "--out", "f.csv")
    run, data = Run.open("runs/plant"), read("new.csv")
    result = result_on(run, "forecast", data)
    truth = sites[1].tail(3)
    backtest = pd.DataFrame({"time": truth.date, "forecast": truth.drift + 1})
    backtest = backtest.assign(series=8, target="drift", cutoff=0, lower=-5.0, upper=5.0)
    result = replace(
        result, frames=result.frames | {"backtest": backtest, "naive": result.frames["forecast"]}
    )

    (axes,) = figure_of("forecast", run, data, result, series="8").axes
    history, forecast, _, tested = axes.lines[:4]
    np.testing.assert_allclose(history.get_ydata(), sites[1].drift.tail(48))
    written = pd.read_csv("f.csv").query("series == 8").drift
    np.testing.assert_allclose(forecast.get_ydata(), written, rtol=1e-6)
    np.testing.assert_allclose(tested.get_ydata(), truth.drift + 1)
    np.testing.assert_array_equal(tested.get_xdata(), history.get_xdata()[-3:])


def test_steps_without_times_or_names_are_drawn_too(ok):
    np.save("waves.npy", np.sin(np.arange(240.0).reshape(2, 120, 1)))
    ok("forecast", "waves.npy", "--steps", 1, "--horizon", 1, "--out", "f.csv")
    run, data = Run.open(), read("waves.npy")
    result = result_on(run, "forecast", data)
    result = replace(result, frames=result.frames | {"naive": result.frames["forecast"]})
    figure = figure_of("forecast", run, data, result, series=1)
    assert figure.get_suptitle() == "waves: Forecast from step 120"
