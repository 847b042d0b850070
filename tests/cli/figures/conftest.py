import io
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from prosar_cli.figures import save_figure
from prosar_eval import make_demo, read
from prosar_eval.tasks.encoders import with_calendar
from prosar_models import ProSAR


@pytest.fixture(scope="session")
def demo():
    data = make_demo().train
    return ProSAR(steps=20).fit(data), data


@pytest.fixture(scope="session")
def stream():
    """A recording with dates, a gap, channels on far-apart scales, and calendar covariates."""
    rng, angle = np.random.default_rng(0), 2 * np.pi * np.arange(900) / 24
    table = pd.DataFrame(
        {
            "date": pd.date_range("2024-01-01", periods=900, freq="h"),
            "flow": 1000 + 50 * np.sin(angle) + rng.normal(size=900),
            "drift": -2 + 0.5 * np.cos(angle) + 0.01 * rng.normal(size=900),
        }
    )
    table.loc[300:320, ["flow", "drift"]] = np.nan
    data = read(table)
    return ProSAR(steps=2, covariates=7).fit(with_calendar(data), names=data.columns), data


@pytest.fixture(scope="session")
def odd_names():
    """Markup, TeX that does not parse, and a name that legends would drop."""
    return ["<script>alert(1)</script>", "$x^$", "_a"]


@pytest.fixture(scope="session")
def odd_table(odd_names):
    """Series of unequal lengths with gaps, whose channels, ids and labels all have odd names."""
    rng = np.random.default_rng(0)
    tables = []
    for i in range(12):
        values = np.sin(np.arange(60 - 2 * i) * (1 + i % 3) / 9)[:, None] + rng.normal(0, 0.1, 3)
        values[10:13, i % 3] = np.nan
        table = pd.DataFrame(values, columns=odd_names)
        names = {"id": f"{odd_names[i % 3]}{i}", "label": odd_names[i % 3]}
        tables.append(table.assign(time=table.index, **names))
    return pd.concat(tables, ignore_index=True)


@pytest.fixture
def texts():
    """Render a figure, and give the strings that a reader sees."""

    def render(figure):
        picture = io.BytesIO()
        save_figure(figure, picture, format="svg")
        root = ElementTree.fromstring(picture.getvalue())
        assert not root.findall(".//{*}script")
        return ["".join(text.itertext()) for text in root.findall(".//{*}text")]

    return render


@pytest.fixture
def caption():
    return lambda figure: figure.get_supxlabel().replace("\n", " ")
