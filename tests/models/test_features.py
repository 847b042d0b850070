import numpy as np
import pandas as pd
import pytest
import torch
from scipy.ndimage import correlate1d
from sklearn.neighbors import KNeighborsClassifier

from prosar_models import ProSAR
from prosar_models.features.convolutions import RandomConvolutions, reading_positions
from prosar_models.features.matches import PrototypeMatches
from prosar_models.features.preparation import bridged
from prosar_models.features.scaling import FeatureScaling


def placed_convolutions(x, features=96):
    _, time, channels = x.shape
    with torch.random.fork_rng():
        torch.manual_seed(0)
        convolutions = RandomConvolutions(features, channels, reading_positions(time))
    quantiles = convolutions.levels.clone()
    convolutions.place_levels(x.split(7))
    return convolutions, quantiles


def test_proportions_equal_the_formula_written_out():
    x = np.random.default_rng(0).normal(size=(3, 40, 2)).astype(np.float32)
    convolutions, _ = placed_convolutions(torch.tensor(x))
    assert convolutions.positions == (40, 40, 40)
    padded, expected = np.pad(x, [(0, 0), (32, 32), (0, 0)]), []
    for scale, spacing in enumerate((1, 2, 4)):
        smooth = correlate1d(padded, np.ones(spacing) / spacing, axis=1)
        taps = np.stack([smooth[:, 32 + spacing * tap :][:, :40] for tap in range(-4, 5)], axis=2)
        responses = np.einsum("stkc,fkc->stf", taps, convolutions.filters[scale])
        level, width = (
            b[scale, :, None].numpy() for b in (convolutions.levels, convolutions.widths)
        )
        expected.append(((responses[:, None] - level) / width).clip(-1, 1).mean(axis=2))
    np.testing.assert_allclose(
        convolutions(torch.tensor(x)), np.stack(expected, axis=1).reshape(3, -1), atol=1e-4
    )


def test_levels_lie_at_their_quantiles():
    x = torch.randn(20, 200, 1, generator=torch.Generator().manual_seed(0))
    convolutions, quantiles = placed_convolutions(x)
    above = (convolutions(x).mean(dim=0) + 1) / 2
    np.testing.assert_allclose(above, 1 - quantiles.flatten(), atol=0.02)


def test_whitened_filters_respond_to_smooth_series_in_more_ways():
    x = torch.randn(20, 200, 1, generator=torch.Generator().manual_seed(0)).cumsum(dim=1)
    convolutions, _ = placed_convolutions(x, features=4000)

    def main_share():
        energy = torch.linalg.svdvals(next(convolutions._responses(x)).flatten(0, 1)).square()
        return energy[0] / energy.sum()

    assert main_share() > 0.5
    convolutions.whiten(x.split(7))
    assert main_share() < 0.25
    np.testing.assert_allclose(convolutions.filters.sum(dim=2), 0, atol=5e-3)


def test_whitening_on_flat_series_only_scales_the_filters():
    convolutions, _ = placed_convolutions(torch.zeros(4, 30, 2))
    before = convolutions.filters.clone()
    convolutions.whiten([torch.zeros(4, 30, 2)])
    torch.testing.assert_close(convolutions.filters, 10 * before)


def test_sampled_positions_do_not_fall_in_step_with_a_period():
    wave = torch.tensor([1.0, 0, -1, 0]).repeat(513)
    x = torch.stack([wave[:2048], wave[1:2049]])[..., None]
    first, shifted = placed_convolutions(x)[0](x)
    assert (first - shifted)[:8].abs().max() < 0.03


def test_scaling_favours_the_features_that_neighbours_share():
    rng = np.random.default_rng(0)
    kinds = rng.normal(size=(5, 20)).repeat(20, axis=0) + 0.1 * rng.normal(size=(100, 20))
    parts = [torch.tensor(kinds).float(), torch.tensor(100 * rng.normal(size=(100, 20))).float()]
    scaling = FeatureScaling(40)
    scaling.fit(parts, neighbours=0)
    shared, noise = scaling(parts).std(dim=0).view(2, 20).mean(dim=1).tolist()
    assert shared == pytest.approx(noise, rel=0.05)
    scaling.fit(parts, neighbours=3)
    shared, noise = scaling(parts).std(dim=0).view(2, 20).mean(dim=1).tolist()
    assert shared > 4 * noise


def test_scaling_shrinks_a_nuisance_that_all_features_share():
    rng = np.random.default_rng(0)
    kinds, nuisance = rng.normal(size=(6, 200)).repeat(4, axis=0), np.sign(rng.normal(size=200))
    sample = torch.tensor(kinds + 0.3 * rng.normal(size=(24, 1)) * nuisance).float()
    scaling = FeatureScaling(200)
    scaling.fit([sample], neighbours=3)
    moves = torch.tensor(np.stack([nuisance, kinds[0] - kinds[4]])).float()
    kept = scaling([scaling.mean + moves]).norm(dim=1) / (moves * scaling.scale).norm(dim=1)
    assert kept[0] < 0.7 < 1.2 < kept[1]


@pytest.mark.parametrize("sample", [torch.ones(9, 5), torch.eye(5)[:1], torch.eye(5)[[0, 0, 1, 1]]])
def test_scaling_of_copies_is_finite(sample):
    scaling = FeatureScaling(5)
    scaling.fit([sample], neighbours=3)
    assert scaling([torch.eye(5)]).abs().max() < 100


def test_a_feature_that_the_sample_never_varied_stays_in_scale():
    sample = torch.randn(50, 10, generator=torch.Generator().manual_seed(0))
    sample[:, 0] = 1e-7 * sample[:, 0]
    scaling = FeatureScaling(10)
    scaling.fit([sample], neighbours=3)
    assert scaling([torch.ones(1, 10)]).abs().max() < 10


@pytest.mark.parametrize(("features", "low", "high"), [(2048, 0.95, 1), (0, 0, 0.8)])
def test_convolutions_see_texture_that_the_tokens_of_a_long_series_miss(features, low, high):
    rng, codes = np.random.default_rng(0), np.arange(60) % 2
    noise = rng.normal(size=(60, 1201, 1))
    texture = noise[:, 1:] + np.where(codes, 0.3, -0.3)[:, None, None] * noise[:, :-1]
    model = ProSAR(2, device="cpu", settings={"patterns.features": features}).fit(texture)
    z = model.transform(texture)
    assert low <= KNeighborsClassifier(1).fit(z[:10], codes[:10]).score(z[10:], codes[10:]) <= high


def test_matches_equal_the_best_correlation_wherever_the_shape_lies():
    x = torch.randn(3, 40, 1, generator=torch.Generator().manual_seed(0))
    matches = PrototypeMatches(4, 1, 40)
    matches.bank.fit(x)
    (scale,) = matches.bank
    shape = scale.prototypes[0, 0]
    noisy = shape + 0.2 * x[2, :16, 0]
    x[0, 3:19, 0], x[1, 20:36, 0] = 5 * shape + 2, noisy
    expected = np.log([3e-4, 1 + 3e-4 - np.corrcoef(shape, noisy)[0, 1]])
    np.testing.assert_allclose(matches(x)[:2, 0], expected, atol=0.06)
    padded = torch.nn.functional.pad(x, (0, 0, 0, 9), value=torch.nan)
    torch.testing.assert_close(matches(padded), matches(x), atol=1e-3, rtol=0)


def test_scaling_favours_the_features_that_a_crop_leaves_alone():
    generator = torch.Generator().manual_seed(0)
    sample, changes = torch.randn(2, 200, 30, generator=generator)
    changes[:, 10:20] *= 0.1
    scaling = FeatureScaling(30)
    scaling.fit(list(sample.split([10, 20], dim=1)), 3, changes)
    encoders, stable, unstable = scaling.scale.view(3, 10).mean(dim=1).tolist()
    assert stable > encoders > unstable
    assert stable > 2 * unstable


def test_gaps_are_bridged_as_pandas_interpolates_them():
    x = np.random.default_rng(0).normal(size=(30, 3))
    x[np.random.default_rng(1).random(x.shape) < 0.5], x[:, 2], x[[0, -1], 0] = (
        np.nan,
        np.nan,
        np.nan,
    )
    expected = pd.DataFrame(x).interpolate(limit_area="inside")
    np.testing.assert_allclose(bridged(torch.tensor(x)[None])[0], expected)


def test_dropouts_hardly_move_the_vector_of_a_smooth_series():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20, 200, 1)).cumsum(axis=1)
    model, holed = ProSAR(1, device="cpu").fit(x), x.copy()
    holed[:, 5:-5][rng.random((20, 190, 1)) < 0.05] = np.nan
    z = model.transform(x)
    assert np.linalg.norm(model.transform(holed) - z) < 0.3 * np.linalg.norm(z)
