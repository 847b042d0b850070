"""What can be checked of other devices without having one."""

import numpy as np
import pytest
import torch
from tests.models.simulated_device import DEVICE, simulated_device

from prosar_augment import SemanticAugment
from prosar_models import CoSTEncoder, ProSAR, distributed
from prosar_models.training.sampling import Sampler

SMALL = {
    "encoder.width": 4,
    "encoder.features": 4,
    "patterns.features": 64,
    "patterns.matches": 16,
    "train.batch_size": 8,
}


@pytest.mark.parametrize(("has_nccl", "expected"), [(True, "nccl"), (False, "gloo")])
def test_cuda_without_nccl_joins_processes_through_gloo(has_nccl, expected, monkeypatch):
    monkeypatch.setattr(torch.distributed, "is_nccl_available", lambda: has_nccl)
    assert distributed.backend(torch.device("cuda")) == expected


def test_convolutions_get_contiguous_weights_as_mps_needs(monkeypatch):
    layouts, convolve = [], torch.nn.functional.conv2d

    def watched(image, weight, *rest):
        layouts.append(weight.is_contiguous())
        return convolve(image, weight, *rest)

    monkeypatch.setattr(torch.nn.functional, "conv2d", watched)
    CoSTEncoder(2, width=4, features=4)(torch.ones(1, 9, 2))
    assert set(layouts) == {True}


def test_batches_are_drawn_on_the_cpu_whatever_the_device(series, model):
    """MPS draws only 32 bits. Tensors on "meta" have no values, so no index can come from there."""
    state = model._state
    sampler = Sampler(series, state.scaling, state.resolved, torch.device("meta"))
    batch = sampler.draw(4, torch.Generator())
    assert (batch.shape, batch.is_meta) == ((4, 30, 2), True)


@pytest.mark.parametrize(
    "fault",
    [
        lambda x: x + torch.ones(3),
        lambda x: torch.cat([x * 2, torch.ones(3)]),
        lambda x: torch.nn.Linear(3, 1)(x),
        lambda x: torch.ones(3)[x.long()],
        lambda x: torch.rand(3, device=x.device, generator=torch.Generator()),
        lambda x: x.numpy(),
        lambda x: x.double(),
    ],
)
def test_the_simulated_device_refuses_what_a_real_one_does(fault):
    fault(torch.ones(3))
    with simulated_device(), pytest.raises((RuntimeError, TypeError), match="device"):
        fault(torch.ones(3).to(DEVICE))


def bursts():
    """Series with one short event each, at any position."""
    rng = np.random.default_rng(0)
    x = rng.normal(0, 0.1, (12, 200, 2))
    for row, start in enumerate(rng.integers(0, 190, len(x))):
        x[row, start : start + 10] += 3 * np.sin(np.arange(10))[:, None]
    return x


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("kind", ["stream", "collection"])
def test_training_and_inference_keep_to_one_device(preset, kind, tmp_path):
    x = bursts()
    settings = SMALL | {"data.kind": kind, "data.window": 40 if kind == "stream" else 200}
    with simulated_device():
        model = ProSAR(1, device="mps", preset=preset, settings=settings)
        model.fit(x, validation=x[:4], checkpoint=tmp_path)
        model.set_params(steps=2).fit(x, validation=x[:4], checkpoint=tmp_path, resume=True)
        assert next(model.encoder_.parameters()).device == DEVICE
        few = x[:2, :50]
        assert model.transform(torch.tensor(few).float().to(DEVICE)).device == DEVICE
        assert np.isfinite(model.explain(few).view).all()
        assert np.isfinite(model.fine_tune(x, np.arange(12) % 2, steps=1).transform(few)).all()
        there = inferred(model, few)
    for ours, expected in zip(
        there, inferred(ProSAR.load(tmp_path, device="cpu"), few), strict=True
    ):
        np.testing.assert_allclose(ours, expected, atol=1e-3)


def inferred(model, x):
    vectors = model.transform(x), model.project(x), model.encode(x[:, :9], causal=True)
    return *vectors, model.distance(x, x), model.segment(x).distance


def test_the_seed_decides_what_is_drawn_on_the_device(series):
    def fitted():
        torch.rand(5, device=DEVICE)
        before = torch.mps.get_rng_state()
        model = ProSAR(2, device="mps", settings=SMALL).fit(series)
        assert torch.equal(torch.mps.get_rng_state(), before)
        return model.transform(series)

    with simulated_device():
        np.testing.assert_array_equal(fitted(), fitted())


def test_the_augmentation_follows_its_input_to_the_device(series):
    with simulated_device():
        x = torch.tensor(series).float().to(DEVICE)
        for fitted_on in (series, x):
            assert SemanticAugment().fit(fitted_on)(x).device == DEVICE
