"""A detector of format 1 opens, and gives the scores and alarms that it gave."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from prosar_eval import AnomalyDetector
from prosar_models import ProSAR


def test_the_detector_gives_its_scores_and_alarms(frozen):
    model = ProSAR.load(frozen / "runs/plant", device="cpu")
    detector = AnomalyDetector.load(frozen / "tasks/detector.npz", model)
    assert (detector.false_alarms, detector.columns_) == (0.02, ("flow", "heat"))
    found, then = detector.assess(frozen / "today.csv"), np.load(frozen / "answers/detector.npz")
    assert then["alarms"][0, 90:96].all()  # the planted fault
    assert_array_equal(found.alarms, then["alarms"])
    assert_allclose(found.threshold, then["threshold"], rtol=1e-6)
    assert_allclose(found.scores, then["scores"], rtol=1e-3, atol=1e-3)
    assert_allclose(found.contributions, then["contributions"], rtol=1e-3, atol=1e-3)
