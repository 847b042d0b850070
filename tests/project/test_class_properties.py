"""What must not change a label: units, offsets, order, names and a few wild values."""

import numpy as np
import pandas as pd
import pytest

from prosar import Classifier, ProSAR, read

SERIES, STEPS = 36, 40


def cases(seed):
    """A long table in which a wave's period and a bump's sign tell three classes apart."""
    rng, step = np.random.default_rng(seed), np.arange(STEPS)
    tables = []
    for number in range(SERIES):
        kind = number % 3
        flow = np.sin(step / (2 + kind) + rng.uniform(0, 6)) + rng.normal(0, 0.3, STEPS)
        heat = (kind - 1) * np.exp(-((step - rng.integers(10, 30)) ** 2) / 9)
        columns = {"flow": flow, "heat": heat + rng.normal(0, 0.2, STEPS), "label": "abc"[kind]}
        tables.append(pd.DataFrame({"id": f"s{number}", "step": step, **columns}))
    return pd.concat(tables, ignore_index=True)


def probabilities(known, new):
    """(series, classes) for `new`, by id."""
    classifier = Classifier(ProSAR(steps=5, device="cpu")).fit(known)
    return pd.DataFrame(classifier.predict_proba(new), read(new).ids)


@pytest.fixture(scope="module")
def expected():
    found = probabilities(cases(0), cases(1))
    assert (found.to_numpy().argmax(axis=1) == np.arange(SERIES) % 3).all()
    return found


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.assign(flow=table.flow * 1e6, heat=table.heat * 1e-7),
        lambda table: table.assign(flow=table.flow + 1e9),
        lambda table: table.sample(frac=1, random_state=0),
    ],
    ids=["units", "offset", "order of rows"],
)
def test_the_same_data_gives_the_same_probabilities(expected, change):
    found = probabilities(change(cases(0)), change(cases(1)))
    np.testing.assert_allclose(found, expected, atol=0.01)


def assert_alike(found, expected):
    """As alike as two seeds are: the model's random parts meet other channels or series."""
    assert (found.to_numpy().argmax(axis=1) == expected.to_numpy().argmax(axis=1)).all()
    assert np.abs(found.to_numpy() - expected.to_numpy()).mean() < 0.03


def test_the_order_of_columns_does_not_matter(expected):
    assert_alike(probabilities(cases(0).iloc[:, ::-1], cases(1)), expected)


def test_the_names_of_series_do_not_matter(expected):
    order = np.random.default_rng(2).permutation(SERIES)
    names = {f"s{number}": f"pump {place}" for number, place in enumerate(order)}
    known, new = (table.assign(id=table.id.map(names)) for table in (cases(0), cases(1)))
    assert_alike(probabilities(known, new).loc[list(names.values())], expected)


@pytest.mark.parametrize("wild", [[-9999], [1e30] * 4, [123_456], [3e7, -8e11, 5e9, 2e17, 7e5]])
def test_a_few_wild_training_values_do_not_matter(expected, wild):
    known = cases(0)
    known.loc[50 : 49 + len(wild), "flow"] = wild
    assert_alike(probabilities(known, cases(1)), expected)
