"""From DATA on the command line to the datasets and settings that it stands for."""

from prosar_cli.experiments.options import Selection
from prosar_cli.options import Reading, comma_list
from prosar_cli.runs.configuration import DataSpec, registered_name
from prosar_eval import FORECASTING, NINE, UEA

SUITES = {"uea": UEA, "forecast": FORECASTING, "nine": NINE}


def members(text: str) -> list[str]:
    """The registered names that a suite's or a dataset's name stands for."""
    if text.lower() in SUITES:
        return list(SUITES[text.lower()])
    if name := registered_name(text):
        return [name]
    raise ValueError(f"no dataset is named {text!r}; `prosar data list` shows the names")


def select(data: str, selection: Selection, reading: Reading) -> list[DataSpec]:
    univariate, target = selection.univariate, selection.target
    if univariate is False and target is not None:
        raise ValueError("--target forecasts one column and --multivariate all; give only one")
    if data.lower() not in SUITES:
        if selection.datasets is not None:
            raise ValueError("--datasets goes with `uea` or `forecast`, not with one dataset")
        return [DataSpec.parse(data, reading.given(), univariate=bool(univariate), target=target)]

    forecasting = data.lower() == "forecast"
    chosen = comma_list(selection.datasets if selection.datasets is not None else data)
    names = list(dict.fromkeys(name for text in chosen for name in members(text)))
    if strays := [name for name in names if (name in FORECASTING) != forecasting]:
        task = "forecasting" if forecasting else "classification"
        raise ValueError(f"{strays[0]} is not a {task} dataset; see `prosar data list`")
    if not forecasting and (univariate or target):
        raise ValueError("--univariate and --target are for forecasting data")
    both = forecasting and univariate is None and target is None
    return [
        DataSpec.parse(name, reading.given(), univariate=setting, target=target)
        for setting in ((True, False) if both else (bool(univariate),))
        for name in names
    ]
