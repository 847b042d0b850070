import numpy as np
import pytest
import torch
from sklearn.base import clone
from torch.utils._python_dispatch import TorchDispatchMode

from prosar_eval import make_demo
from prosar_models import InstanceLoss, ProSAR
from prosar_models.training.trainer import Trainer


@pytest.fixture(scope="module")
def demo():
    return make_demo()


@pytest.fixture(scope="module")
def demo_model(demo):
    return ProSAR(60, device="cpu").fit(demo.train)


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


def test_segments_overlap_the_planted_motifs_far_better_than_chance(demo, demo_model):
    mask = demo_model.segment(demo.test).mask
    random = np.random.default_rng(0).permuted(mask, axis=1)
    assert iou(mask, demo.test_mask) > 0.75
    assert iou(random, demo.test_mask) < 0.3


def test_training_does_not_collapse(demo, demo_model):
    latent = (demo_model.project(demo.train) @ demo_model.latent_prototypes_.T).argmax(axis=1)
    assert len(set(latent)) >= len(demo_model.latent_prototypes_) / 2
    assert len(set(demo_model.segment(demo.train).prototype)) >= len(demo_model.prototypes_) / 2
    assert demo_model.history_[-1].effective_rank > 8


def test_training_brings_a_series_and_its_view_together(demo, demo_model):
    view = demo_model.explain(demo.test).view

    def gap(model):
        z = model.transform(demo.test)[:, :256]  # the network's features; patterns follow
        return np.mean(np.square(model.transform(view)[:, :256] - z).mean(axis=0) / z.var(axis=0))

    assert gap(demo_model) < 0.8 * gap(demo_model.untrained())


def test_early_stopping_keeps_the_best_weights(stream):
    settings = {"train.patience": 1, "train.batch_size": 8, "data.window": 24}
    # What predicts the slow waves is wrong for a series that flips at every step.
    unlike = np.where(np.arange(300) % 2, 1.0, -1.0)[None, :, None].repeat(2, axis=2)
    model = ProSAR(400, device="cpu", settings=settings).fit(stream, validation=unlike)
    scores = {r.step: r.validation_loss for r in model.history_ if r.validation_loss is not None}
    assert model.finished_
    assert model.steps_done_ < 400
    best = clone(model).set_params(steps=min(scores, key=scores.get)).fit(stream)
    np.testing.assert_array_equal(model.transform(stream), best.transform(stream))


def test_the_last_step_is_validated_and_a_longer_run_forgets_that(stream):
    def fitted(steps, **options):
        return model.set_params(steps=steps).fit(stream, validation=stream, **options)

    model = ProSAR(device="cpu", settings={"train.batch_size": 8, "data.window": 24})
    expected, unbroken = (fitted(steps).transform(stream) for steps in (39, 40))
    assert fitted(39).best_step_ == 39
    np.testing.assert_array_equal(clone(model).fit_transform(stream), expected)
    assert [r.step for r in fitted(40, resume=True).history_ if r.validation_loss] == [20, 40]
    np.testing.assert_array_equal(model.transform(stream), unbroken)


def test_a_loss_that_turns_nan_stops_training_and_spares_the_checkpoint(
    series, tmp_path, monkeypatch
):
    def poison(_):
        monkeypatch.setattr(InstanceLoss, "forward", lambda _, batch: batch.z.sum() * torch.nan)

    with pytest.raises(FloatingPointError, match=r"NaN.*step 20.*train\.learning_rate"):
        ProSAR(30, device="cpu").fit(series, callbacks=[poison], checkpoint=tmp_path)
    assert np.isfinite(ProSAR.load(tmp_path).transform(series)).all()


def test_running_out_of_memory_names_the_setting(series, monkeypatch):
    monkeypatch.setattr(Trainer, "take_step", lambda _: torch.empty(1 << 60))
    with pytest.raises(MemoryError, match=r"train\.batch_size"):
        ProSAR(device="cpu").fit(series)


def test_bfloat16_follows_float32(series, model):
    half = clone(model).set_params(settings={"train.precision": "bfloat16"}).fit(series)
    total, expected = (m.history_[-1].losses["total"] for m in (half, model))
    assert total != expected
    assert total == pytest.approx(expected, rel=0.1)


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.waiting = set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        tags = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(
            operation.tags
        )
        by_position = operation is torch.ops.aten.index.Tensor and all(
            index is None or index.dtype != torch.bool for index in args[1]
        )
        if tags and not by_position:
            self.waiting.add(str(operation))
        return result


@pytest.mark.parametrize("kind", ["stream", "collection"])
def test_no_operation_in_a_step_would_wait_for_a_device(kind, stream, monkeypatch):
    with Operations() as control:
        torch.ones(2)[torch.ones(2) > 0].sum().item()
    assert len(control.waiting) == 2

    seen, take_step = Operations(), Trainer.take_step

    def watched(trainer):
        with seen:
            return take_step(trainer)

    monkeypatch.setattr(Trainer, "take_step", watched)
    ProSAR(2, device="cpu", settings={"data.kind": kind}).fit(stream.reshape(4, -1, 2))
    assert not seen.waiting
