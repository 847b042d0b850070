import numpy as np
import pytest
import torch

from prosar_proto.short import ShortBank, ShortPrototypes, doubling_lengths


def walks(series=3, time=200, channels=2):
    noise = torch.randn(series, time, channels, generator=torch.Generator().manual_seed(0))
    return noise.cumsum(dim=1) / 10


@pytest.mark.parametrize(("length", "stride"), [(8, 1), (7, 3), (32, 2), (32, 8), (32, 3)])
def test_matches_agree_with_the_formulas(length, stride):
    x = walks()
    plain = ShortPrototypes(length, 2, count=6, taps=8, standardise=False, floor=0).fit(x)
    distances, observed = plain.nearest(x, stride=stride, groups=2)
    correlations, _ = plain.correlations(x, stride=stride)
    assert distances.shape == (3, 2, -(-200 // stride), 2)
    start = 10 * stride - length // 2
    window = x[1, start : start + length, 1].reshape(plain.taps, -1).mean(dim=1).numpy()
    prototypes = plain.prototypes[1].numpy()
    expected = (
        np.sqrt(np.square(prototypes - window + window.mean()).mean(axis=1))
        .reshape(2, 3)
        .min(axis=1)
    )
    np.testing.assert_allclose(distances[1, 1, 10], expected, atol=1e-3)
    np.testing.assert_allclose(
        correlations[1, 1, 10], np.corrcoef(window, prototypes)[0, 1:], atol=1e-3
    )
    assert observed[1, 1, 10] == 1
    assert observed[1, 1, 0] == pytest.approx(0.5, abs=0.08)


def test_refining_brings_prototypes_nearer_than_cutting():
    x = walks(time=2000)
    cut, refined = (
        ShortPrototypes(16, 2, count=16).fit(x, rounds=rounds).nearest(x)[0].mean()
        for rounds in (0, 3)
    )
    assert refined < 0.9 * cut


def test_prototypes_are_cut_from_complete_windows_only():
    x = torch.arange(100.0).repeat(2, 1)[..., None].repeat(1, 1, 2)
    x[0, 30:] = x[1, 50:55, 0] = torch.nan
    cut = ShortPrototypes(8, 2, count=200, standardise=False).fit(x, rounds=0)
    assert (cut.prototypes.diff(dim=2) == 1).all()


def test_short_flat_and_empty_channels_give_finite_matches():
    x = walks(time=5, channels=3)
    x[..., 1], x[..., 2] = 1, torch.nan
    bank = ShortBank(doubling_lengths(4, 20), 3, count=4).fit(x)
    assert [scale.length for scale in bank] == [4, 8, 16]
    for scale in bank:
        correlations, observed = scale.correlations(x)
        assert correlations.isfinite().all()
        assert not correlations[:, 1:].any()
        assert not observed[:, 2].any()
