import pytest

from prosar_models import ProSAR, check_settings, plan


@pytest.mark.parametrize(
    ("channels", "asked", "size"), [(6, None, 33), (500, None, 15), (5000, None, 8), (5000, 40, 40)]
)
def test_the_batch_shrinks_with_very_many_channels_unless_it_is_set(channels, asked, size):
    config = check_settings("default", {"train.batch_size": asked})
    made = plan.make_plan(config, series=100, time=270, channels=channels, covariates=0)
    assert made.batch_size == size


@pytest.mark.parametrize(("series", "steps"), [(20, 50), (64, 100), (5000, 200)])
def test_the_paper_preset_takes_fifty_epochs_up_to_a_limit(series, steps):
    made = plan.make_plan(check_settings("paper"), series=series, time=30, channels=1, covariates=0)
    assert made.auto_steps == steps


def test_steps_by_rule_can_be_extended_but_not_undone(series):
    model = ProSAR(device="cpu", settings={"train.steps": "auto", "encoder.width": 2})
    assert model.fit(series).steps_done_ == model.history_[-1].steps == 50
    assert model.set_params(steps=52).fit(series, resume=True).steps_done_ == 52
    with pytest.raises(ValueError, match="resume to step 50: 52 are done"):
        model.set_params(steps=None).fit(series, resume=True)


def test_a_resumed_run_keeps_what_the_rules_gave_it(series, model, monkeypatch):
    begun = ProSAR(steps=7, device="cpu").fit(series)
    monkeypatch.setitem(plan._USUAL, "compact", plan._Usual(4, anchors=2, learning_rate=0.1))
    resumed = begun.set_params(steps=12).fit(series, resume=True)
    assert (resumed.transform(series) == model.transform(series)).all()
