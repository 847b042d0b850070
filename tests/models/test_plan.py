import pytest

from prosar_models import ProSAR, check_settings, plan


@pytest.mark.parametrize(
    ("channels", "asked", "size"), [(6, None, 33), (500, None, 15), (5000, None, 8), (5000, 40, 40)]
)
def test_the_batch_shrinks_with_very_many_channels_unless_it_is_set(channels, asked, size):
    config = check_settings("default", {"train.batch_size": asked})
    made = plan.make_plan(config, series=100, time=270, channels=channels, covariates=0)
    assert made.batch_size == size


def test_a_resumed_run_keeps_what_the_rules_gave_it(series, model, monkeypatch):
    begun = ProSAR(steps=7, device="cpu").fit(series)
    monkeypatch.setitem(plan._USUAL, "compact", plan._Usual(4, anchors=2, learning_rate=0.1))
    resumed = begun.set_params(steps=12).fit(series, resume=True)
    assert (resumed.transform(series) == model.transform(series)).all()
