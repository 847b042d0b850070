"""The figures that the ProSAR paper publishes in its Tables 2, 3 and 9."""

import csv
from importlib.resources import files


def published(dataset: str, setting: str | None, metric: str) -> dict[str, float]:
    """Each method's published figure, ProSAR's first; empty if the paper has none.

    Forecasting figures ("mse", "mae") are means over the horizons. For "accuracy", `setting`
    is None.
    """
    table = files("prosar_eval.protocols").joinpath("published.csv").read_text(encoding="utf-8")
    wanted = (dataset.casefold(), setting or "", metric)
    for row in csv.DictReader(table.splitlines()):
        if (row.pop("dataset").casefold(), row.pop("setting"), row.pop("metric")) == wanted:
            return {method: float(value) for method, value in row.items() if value}
    return {}
