"""A caller's `torch.autocast` or inference mode changes no value."""

import pytest
import torch
from sklearn.base import clone

from prosar_augment import SemanticAugment, compensate_phase, cutout, jitter
from prosar_dtw import segment
from prosar_proto import PrototypeBank, finch

HALF_PRECISION = pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])


def assert_unchanged(compute, dtype):
    torch.manual_seed(0)
    expected = compute()
    torch.manual_seed(0)
    with torch.autocast("cpu", dtype):
        found = compute()
        assert torch.is_autocast_enabled("cpu")
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


@HALF_PRECISION
@pytest.mark.parametrize(
    "function",
    [
        lambda x: SemanticAugment(p=1).fit(x)(x),
        lambda x: jitter(x, 0.3),
        lambda x: cutout(x, 0.3),
        lambda x: compensate_phase(x, torch.full(x.shape[:2], 1.5)),
        lambda x: vars(segment(x, x[:3])),
        lambda x: finch(x.flatten(1) + 1e4),
    ],
)
def test_augmentations_segments_and_clusters(function, dtype, series):
    x = 1000 * torch.tensor(series, dtype=torch.float32)
    assert_unchanged(lambda: function(x), dtype)


@HALF_PRECISION
def test_a_fitted_model(dtype, series, model):
    def outputs():
        vectors = model.transform(series), model.encode(series), model.project(series)
        return *vectors, model.distance(series, series), model.explain(series).view

    assert_unchanged(outputs, dtype)


def test_refining_a_bank(series):
    def refined():
        x, z = torch.tensor(series, dtype=torch.float32), torch.randn(16, 8)
        bank = PrototypeBank(torch.randn(4, 8), x[:3])
        bank.refine_latent(z, z + 1)
        bank.refine_time(z, x, torch.ones(16, 30), torch.arange(16) % 3, torch.rand(16))
        return bank.state_dict()

    assert_unchanged(refined, torch.bfloat16)


def test_training(series, model):
    def trained():
        pretrained = clone(model).set_params(steps=2).fit(series)
        return pretrained.fine_tune(series, [0, 1] * 8, steps=1).transform(series)

    expected = trained()
    for mode in (torch.autocast("cpu", torch.float16), torch.no_grad(), torch.inference_mode()):
        with mode:
            torch.testing.assert_close(trained(), expected, rtol=0, atol=0)
