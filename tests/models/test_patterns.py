import numpy as np
import pytest
import torch
from scipy.ndimage import correlate1d
from sklearn.neighbors import KNeighborsClassifier

from prosar_models import Config, ProSAR
from prosar_models.patterns import Patterns
from prosar_models.plan import make_plan
from prosar_models.weighting import Weighting


def placed_patterns(x, features=96):
    _, time, channels = x.shape
    plan = make_plan(Config(), series=20, time=time, channels=channels, covariates=0)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        patterns = Patterns(features, plan)
    quantiles = patterns.levels.clone()
    patterns.place_levels(x.split(7))
    return patterns, quantiles


def test_shares_equal_the_formula_written_out():
    x = np.random.default_rng(0).normal(size=(3, 40, 2)).astype(np.float32)
    patterns, _ = placed_patterns(torch.tensor(x))
    assert patterns.positions == (40, 40, 40)
    padded, expected = np.pad(x, [(0, 0), (32, 32), (0, 0)]), []
    for scale, spacing in enumerate((1, 2, 4)):
        smooth = correlate1d(padded, np.ones(spacing) / spacing, axis=1)
        taps = np.stack([smooth[:, 32 + spacing * tap :][:, :40] for tap in range(-4, 5)], axis=2)
        responses = np.einsum("stkc,fkc->stf", taps, patterns.filters[scale])
        level, width = (b[scale, :, None].numpy() for b in (patterns.levels, patterns.widths))
        expected.append(((responses[:, None] - level) / width).clip(-1, 1).mean(axis=2))
    np.testing.assert_allclose(
        patterns(torch.tensor(x)), np.stack(expected, axis=1).reshape(3, -1), atol=1e-4
    )


def test_levels_lie_at_their_quantiles():
    x = torch.randn(20, 200, 1, generator=torch.Generator().manual_seed(0))
    patterns, quantiles = placed_patterns(x)
    above = (patterns(x).mean(dim=0) + 1) / 2
    np.testing.assert_allclose(above, 1 - quantiles.flatten(), atol=0.02)


def test_whitened_filters_respond_to_smooth_series_in_more_ways():
    x = torch.randn(20, 200, 1, generator=torch.Generator().manual_seed(0)).cumsum(dim=1)
    patterns, _ = placed_patterns(x, features=4000)

    def main_share():
        energy = torch.linalg.svdvals(next(patterns._responses(x)).flatten(0, 1)).square()
        return energy[0] / energy.sum()

    assert main_share() > 0.5
    patterns.whiten(x.split(7))
    assert main_share() < 0.25
    np.testing.assert_allclose(patterns.filters.sum(dim=2), 0, atol=5e-3)


def test_whitening_on_flat_series_only_scales_the_filters():
    patterns, _ = placed_patterns(torch.zeros(4, 30, 2))
    before = patterns.filters.clone()
    patterns.whiten([torch.zeros(4, 30, 2)])
    torch.testing.assert_close(patterns.filters, 10 * before)


def test_sampled_positions_do_not_fall_in_step_with_a_period():
    wave = torch.tensor([1.0, 0, -1, 0]).repeat(513)
    x = torch.stack([wave[:2048], wave[1:2049]])[..., None]
    first, shifted = placed_patterns(x)[0](x)
    assert (first - shifted)[:8].abs().max() < 0.03


def test_weighting_favours_the_features_that_neighbours_share():
    rng = np.random.default_rng(0)
    kinds = rng.normal(size=(5, 20)).repeat(20, axis=0) + 0.1 * rng.normal(size=(100, 20))
    parts = [torch.tensor(kinds).float(), torch.tensor(100 * rng.normal(size=(100, 20))).float()]
    weighting = Weighting(40)
    weighting.fit(parts, neighbours=0)
    shared, noise = weighting(parts).std(dim=0).view(2, 20).mean(dim=1).tolist()
    assert shared == pytest.approx(noise, rel=0.05)
    weighting.fit(parts, neighbours=3)
    shared, noise = weighting(parts).std(dim=0).view(2, 20).mean(dim=1).tolist()
    assert shared > 4 * noise


def test_weighting_shrinks_a_nuisance_that_all_features_share():
    rng = np.random.default_rng(0)
    kinds, nuisance = rng.normal(size=(6, 200)).repeat(4, axis=0), np.sign(rng.normal(size=200))
    sample = torch.tensor(kinds + 0.3 * rng.normal(size=(24, 1)) * nuisance).float()
    weighting = Weighting(200)
    weighting.fit([sample], neighbours=3)
    moves = torch.tensor(np.stack([nuisance, kinds[0] - kinds[4]])).float()
    kept = weighting([weighting.mean + moves]).norm(dim=1) / (moves * weighting.scale).norm(dim=1)
    assert kept[0] < 0.7 < 1.2 < kept[1]


@pytest.mark.parametrize("sample", [torch.ones(9, 5), torch.eye(5)[:1], torch.eye(5)[[0, 0, 1, 1]]])
def test_weighting_of_copies_is_finite(sample):
    weighting = Weighting(5)
    weighting.fit([sample], neighbours=3)
    assert weighting([torch.eye(5)]).abs().max() < 100


def test_a_feature_that_the_sample_never_varied_stays_in_scale():
    sample = torch.randn(50, 10, generator=torch.Generator().manual_seed(0))
    sample[:, 0] = 1e-7 * sample[:, 0]
    weighting = Weighting(10)
    weighting.fit([sample], neighbours=3)
    assert weighting([torch.ones(1, 10)]).abs().max() < 10


@pytest.mark.parametrize(("features", "low", "high"), [(2048, 0.95, 1), (0, 0, 0.8)])
def test_patterns_see_texture_that_the_tokens_of_a_long_series_miss(features, low, high):
    rng, codes = np.random.default_rng(0), np.arange(60) % 2
    noise = rng.normal(size=(60, 1201, 1))
    texture = noise[:, 1:] + np.where(codes, 0.3, -0.3)[:, None, None] * noise[:, :-1]
    model = ProSAR(2, device="cpu", settings={"patterns.features": features}).fit(texture)
    z = model.transform(texture)
    assert low <= KNeighborsClassifier(1).fit(z[:10], codes[:10]).score(z[10:], codes[10:]) <= high
