import numpy as np
import pytest
import torch

from prosar_dtw import SegmentRule, resample, segment

MOTIF = 3 * np.sin(np.linspace(0, 3 * np.pi, 30))


def planted(*starts, time=120, noise=0.1, seed=0):
    x = np.random.default_rng(seed).normal(0, noise, time)
    truth = np.zeros(time, bool)
    for start in starts:
        x[start : start + len(MOTIF)] += MOTIF
        truth[start : start + len(MOTIF)] = True
    return x[None, :, None], truth


def overlap(mask, truth):
    return (mask & truth).sum() / (mask | truth).sum()


def test_a_motif_is_found_with_the_prototype_that_resembles_it():
    x, truth = planted(70)
    found = segment(x, np.stack([-MOTIF, MOTIF])[..., None])
    assert found.prototype.tolist() == [1]
    assert overlap(found.mask[0], truth) > 0.8


def test_a_series_can_have_several_segments():
    x, truth = planted(10, 80)
    mask = segment(x, planted(20, 70, noise=0)[0]).mask[0]
    assert overlap(mask, truth) > 0.75
    assert (np.diff(mask.astype(int), prepend=0) == 1).sum() == 2


@pytest.mark.parametrize(("scale", "offset"), [(1e-3, 0), (1e3, 0), (1, 1e4)])
def test_segments_do_not_depend_on_the_units(scale, offset):
    x, prototype = planted(40)[0], planted(50, noise=0)[0]
    moved = segment(x * scale + offset, prototype * scale + offset)
    np.testing.assert_array_equal(moved.mask, segment(x, prototype).mask)


def test_the_shift_is_the_lag_behind_the_prototype():
    x, truth = planted(45, noise=0)
    shift = segment(x, planted(40, noise=0)[0]).shift[0]
    assert np.median(shift[truth]) == pytest.approx(5, abs=0.01)


def test_a_series_that_matches_nothing_keeps_only_its_best_part():
    noise = np.random.default_rng(0).normal(size=(5, 120, 1))
    share = segment(noise, planted(40, noise=0)[0], rule=SegmentRule(min_share=0.2)).mask.mean()
    assert 0.2 <= share < 0.35


def test_the_information_filter_cuts_a_flat_match():
    x = np.concatenate([np.zeros(60), np.full(30, 5.0), MOTIF])[None, :, None]
    noisy = x + np.random.default_rng(0).normal(0, 0.05, x.shape)
    assert segment(noisy, x).mask[0, 70:80].all()
    rule = SegmentRule(mutual_information=True, min_share=0)
    assert not segment(noisy, x, rule=rule).mask[0, 70:80].any()


def test_padding_is_never_in_a_segment_and_changes_nothing():
    short, long = planted(20, time=70)[0][0], planted(70)[0][0]
    prototype = planted(40, noise=0)[0]
    together = segment([short, long], prototype, steps=40).mask
    assert not together[0, 70:].any()
    np.testing.assert_array_equal(together[0, :70], segment([short], prototype, steps=40).mask[0])


def test_a_long_series_is_matched_at_reduced_resolution():
    x = torch.randn(2, 20_000, 1, generator=torch.Generator().manual_seed(0))
    found = segment(x, x[:, :32])
    assert found.mask.shape == (2, 20_000)
    assert found.reduced.shape == (2, 128, 1)


def test_resampling_averages_what_is_observed():
    x = torch.tensor([1, 3, torch.nan, 8, torch.nan, torch.nan, 0, 2])[None, :, None]
    expected = torch.tensor([2, 8, torch.nan, 1])
    torch.testing.assert_close(
        resample(x, 4, torch.tensor([8])).flatten(), expected, equal_nan=True
    )


def test_prototypes_with_missing_values_are_refused():
    with pytest.raises(ValueError, match="no missing values"):
        segment(np.ones((1, 5, 1)), [np.ones((4, 1)), np.ones((3, 1))])
