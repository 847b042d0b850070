import numpy as np
import pytest

import prosar_eval as pe
from prosar_models import ProSAR


def test_the_top_interval_finds_a_known_anomaly(real_data):
    normal, test = (
        pe.read(real_data / "anomaly" / f"InternalBleeding16_{split}.csv")
        for split in ("TRAIN", "TEST")
    )
    scores = pe.AnomalyDetector(ProSAR(30, device="cpu")).fit(normal).score(test)
    (top,) = pe.top_intervals(scores, top=1)
    truth = np.flatnonzero(test.step_labels[0])
    assert truth[0] - 100 <= top.start < top.stop <= truth[-1] + 100


@pytest.mark.parametrize(("settings", "lead"), [({"patterns.features": 0}, 0.05), ({}, 0.01)])
def test_pretraining_beats_the_untrained_encoder_on_handwriting(real_data, settings, lead):
    source = pe.load("Handwriting")
    model = ProSAR(60, device="cpu", settings=settings).fit(source.train)
    trained, untrained = (
        pe.evaluate_classification(source, encoder, methods=["probe"], split="validation")[0].value
        for encoder in (model, model.untrained())
    )
    assert trained > untrained + lead
