"""A detector of format 1 finds the events that it found, and one of format 2 gives its scores."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from prosar_eval import AnomalyDetector, top_intervals
from prosar_eval.tasks.anomalies.normal import UNSEEN
from prosar_models import ProSAR


@pytest.fixture
def detector(frozen):
    model = ProSAR.load(frozen / "runs/plant", device="cpu")
    return AnomalyDetector.load(frozen / "tasks/detector.npz", model)


def test_the_detector_finds_the_event_that_it_found(frozen, detector):
    assert (detector.false_alarms, detector.columns_) == (0.02, ("flow", "heat"))
    found, then = detector.assess(frozen / "today.csv"), np.load(frozen / "answers/detector.npz")
    assert then["alarms"][0, 90:96].all()  # the planted fault
    assert found.alarms[0, 90:96].all()
    assert (found.alarms != then["alarms"]).sum() <= 4
    (now,), (old,) = (
        found.intervals(top=1),
        top_intervals(then["scores"], top=1, alarms=then["alarms"]),
    )
    assert max(abs(now.start - old.start), abs(now.stop - old.stop)) <= 2
    assert found.channels(now)[0] == then["contributions"][0, 90:96].sum(axis=0).argmax()


def test_its_prototypes_units_and_normal_rows_are_kept_exactly(frozen, detector):
    (reference,), stored = detector.state_.references, np.load(frozen / "tasks/detector.npz")
    assert_array_equal([reference.units.centre, reference.units.spread], [stored["0"], stored["1"]])
    for number, bank in enumerate(reference.prototypes.values(), 4):
        assert_array_equal(bank, stored[str(number)])
    normal = detector.assess(frozen / "plant.csv")
    assert (reference.seen.find(normal.data.values) != UNSEEN).all()
    assert normal.alarms.mean() <= 0.02


def test_it_can_be_updated_and_saved_in_the_present_format(frozen, detector, tmp_path):
    today = pd.read_csv(frozen / "today.csv")
    detector.update(today[:80])
    detector.save(tmp_path / "detector")
    later = AnomalyDetector.load(tmp_path / "detector", ProSAR()).update(today)
    assert_array_equal(later.alarms, detector.predict(today)[:, 80:])


def test_format_2_gives_its_scores(latest):
    model = ProSAR.load(latest / "runs/plant", device="cpu")
    found = AnomalyDetector.load(latest / "tasks/detector.npz", model).assess(latest / "today.csv")
    then = np.load(latest / "answers/detector.npz")
    assert_allclose(found.scores, then["scores"], rtol=1e-3, atol=1e-3)
    assert_array_equal(found.alarms, then["alarms"])
