import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from prosar_augment import SemanticAugment, ViewConfig, compensate_phase, cutout, jitter

QUIET = {
    "max_shift": 0,
    "warp": 0,
    "amplitude_noise": 0,
    "gain": 0,
    "offset": 0,
    "strong_noise": 0,
    "mask_ratio": 0,
}
KINDS = ["semantic", "global", "jitter", "cutout", "random"]


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def wave(time, lag=0.0):
    t = torch.arange(time) - lag
    return (torch.sin(t / 9) + 0.5 * torch.cos(t / 4))[None, :, None]


@pytest.mark.parametrize("time", [1, 2, 8, 31, 201, 3000])
def test_no_shift_returns_the_input(time):
    x = torch.randn(3, time, 2, generator=seeded())
    torch.testing.assert_close(compensate_phase(x, torch.zeros(3, time)), x, atol=1e-5, rtol=0)


@pytest.mark.parametrize("lag", [3, -7, 2.5, 30])
def test_a_known_shift_is_undone(lag):
    undone = compensate_phase(wave(256, lag), torch.full((1, 256), lag))
    torch.testing.assert_close(undone[:, 40:-40], wave(256)[:, 40:-40], atol=0.02, rtol=0)


def test_the_path_moves_a_lagging_series_onto_its_prototype():
    config = ViewConfig(**QUIET | {"max_shift": 0.1})
    view = SemanticAugment(wave(200), p=1, config=config)(wave(200, 4))
    assert (wave(200, 4) - wave(200))[:, 30:-30].abs().mean() > 0.3
    assert (view - wave(200))[:, 30:-30].abs().mean() < 0.03


def test_the_view_is_assembled_from_its_two_parts():
    x = torch.randn(12, 60, 2, generator=seeded()).cumsum(1)
    stages = SemanticAugment().fit(x).explain(x, generator=seeded())
    assert 0.2 < stages.mask.float().mean() < 0.95
    assert torch.equal(stages.view[stages.mask], stages.semantic[stages.mask])
    assert torch.equal(stages.view[~stages.mask], stages.corrupted[~stages.mask])


def test_each_channel_is_augmented_from_its_own_values():
    x = torch.cat([wave(100) * 1000 + 5e4, wave(100, 20) * 0.01, torch.full((1, 100, 1), 7.0)], 2)
    config = ViewConfig(**QUIET | {"amplitude_noise": 0.1, "strong_noise": 0.1})
    change = (SemanticAugment(p=1, config=config).fit(x)(x, generator=seeded()) - x).std(dim=1)[0]
    assert 10 < change[0] < 200
    assert 1e-4 < change[1] < 2e-3
    assert change[2] < 1e-5


def test_plain_augmentations_have_the_strength_asked_for():
    x = 4 * torch.randn(200, 160, 1, generator=seeded())
    assert (jitter(x, 0.5, generator=seeded(1)) - x).std() == pytest.approx(2, rel=0.03)
    changed = (cutout(x, 0.3, generator=seeded(1)) - x).abs() > 1e-5
    assert changed.float().mean() == pytest.approx(0.3, abs=0.03)


@given(
    shape=st.tuples(st.integers(1, 5), st.integers(1, 70), st.integers(1, 3)),
    missing=st.sampled_from([0, 0.3, 0.9]),
    kind=st.sampled_from(KINDS),
    dtype=st.sampled_from([torch.float16, torch.bfloat16, torch.float32, torch.float64]),
    seed=st.integers(0, 99),
)
def test_any_view_keeps_shape_type_and_gaps_and_can_be_replayed(shape, missing, kind, dtype, seed):
    x = torch.randn(shape, generator=seeded(seed)).to(dtype)
    x[torch.rand(shape, generator=seeded(seed)) < missing] = torch.nan
    before = x.clone()
    augment = SemanticAugment(p=1, config=ViewConfig(kind=kind)).fit(x)
    view = augment(x, generator=seeded(seed))
    assert view.dtype == dtype
    assert torch.equal(view.isfinite(), ~x.isnan())
    np.testing.assert_array_equal(augment(x, generator=seeded(seed)).double(), view.double())
    np.testing.assert_array_equal(x.double(), before.double())


@pytest.mark.parametrize("kind", KINDS[:4])
def test_with_every_strength_at_zero_the_view_is_the_input(kind):
    x = torch.randn(6, 8, 2, generator=seeded())
    view = SemanticAugment(p=1, config=ViewConfig(kind=kind, **QUIET)).fit(x)(x)
    torch.testing.assert_close(view, x, atol=1e-5, rtol=0)
