import numpy as np
import pytest

from prosar_models import ProSAR

STEPS = np.linspace(0, 1, 60)
SHAPES = (3 * np.sin(6 * np.pi * STEPS), np.where(STEPS < 0.5, 2.5, -2.5))


def planted(series, time, shapes=SHAPES[:1]):
    """Noise with a shape in the first channel every 600 steps, and each shape's mask."""
    rng = np.random.default_rng(0)
    x, masks = rng.normal(size=(series, time, 2)), np.zeros((len(shapes), series, time), bool)
    for turn, (row, block) in enumerate(np.ndindex(series, time // 600)):
        start, kind = 600 * block + rng.integers(540), turn % len(shapes)
        x[row, start : start + 60, 0] += shapes[kind]
        masks[kind, row, start : start + 60] = True
    return x, masks


def overlap(found, mask):
    covered = np.zeros_like(mask)
    for place in found.itertuples():
        covered[place.series, place.start : place.end + 1] = True
    return (covered & mask).sum() / (covered | mask).sum()


@pytest.mark.parametrize("shape", [(1, 9000), (16, 600)])
def test_two_planted_shapes_are_told_apart_and_nothing_else_is_listed(shape):
    x, masks = planted(*shape, SHAPES)
    found = ProSAR().motifs(x)
    assert list(found) == ["motif", "series", "start", "end", "distance"]
    assert set(found.motif) == {0, 1}
    for mask in masks:
        assert max(overlap(places, mask) for _, places in found.groupby("motif")) > 0.8
    assert set(ProSAR().motifs(x, top=1).motif) == {0}


def test_sizes_gaps_trends_and_a_loggers_code_change_little():
    x, (mask,) = planted(12, 600)
    x = (x + np.linspace(0, 3, 600)[:, None] + 50) * 2.0 ** np.arange(12)[:, None, None]
    x[np.random.default_rng(1).random(x.shape) < 0.03] = np.nan
    x[3, 5, 0] = -1e30
    assert overlap(ProSAR().motifs(x, top=1), mask) > 0.75


def test_occurrences_of_unlike_lengths_are_one_motif():
    x, lengths = np.random.default_rng(0).normal(0, 0.3, (12, 800, 1)), np.arange(52, 76, 2)
    for row, length in enumerate(lengths):
        x[row, 50 * row + 20 :][:length, 0] += 2 * np.sin(np.linspace(0, 6 * np.pi, length))
    found = ProSAR().motifs(x)
    assert list(found.series) == list(range(12))
    assert set(found.motif) == {0}
    np.testing.assert_allclose(found.end - found.start + 1, lengths, rtol=0.15)


def test_noise_drift_and_tiny_or_flat_data_have_no_motif():
    noise = np.random.default_rng(0).normal(size=(1, 4000, 2))
    for x in (noise, noise.cumsum(axis=1), noise[:, :5], noise * 0, noise * np.nan):
        assert ProSAR().motifs(x).empty


def test_a_bad_top_is_refused():
    with pytest.raises(ValueError, match="top must be"):
        ProSAR().motifs(np.zeros((1, 50, 1)), top=0)


def lengths_of(found):
    return (found.end - found.start + 1).groupby(found.motif).agg(["size", "median"])


@pytest.mark.parametrize("stride", [44, 70])
def test_a_stride_is_found_once_beside_rest(stride):
    rng = np.random.default_rng(stride)
    phase = np.cumsum(2 * np.pi / np.repeat(stride * rng.normal(1, 0.02, 30), stride))[:, None]
    walk = (
        np.sin(phase + np.arange(2)) + 0.6 * np.sin(3 * phase) + rng.normal(0, 0.1, (len(phase), 2))
    )
    rest = rng.normal(0, 0.02, (3000, 2)) + rng.normal(0, 2, (3, 2)).repeat(1000, axis=0)
    found = ProSAR().motifs(np.concatenate([rest[:2000], walk, rest[2000:]])[None])
    ((count, length),) = lengths_of(found).query("size > 4").to_numpy()  # the level steps 4 times
    assert 27 <= count <= 31
    assert length == pytest.approx(stride, abs=2)


@pytest.mark.parametrize("period", [24, 150])
def test_events_on_a_cycle_are_found_with_it_and_each_counts_once(period):
    x, (mask,) = planted(1, 7200)
    x = x[..., :1] + 10 * np.sin(2 * np.pi * np.arange(7200) / period)[:, None]
    found = ProSAR().motifs(x)
    assert lengths_of(found)["median"][0] == period
    assert found.motif.max() == 1
    assert lengths_of(found)["size"][1] == 12
    assert overlap(found[found.motif == 1], mask) > 0.75


def test_a_motif_of_two_like_channels_is_listed_once():
    x, _ = planted(1, 6000)
    x[..., 1] = 3 - 2 * x[..., 0]
    assert set(ProSAR().motifs(x).motif) == {0}


def test_length_chooses_among_motifs():
    x, _ = planted(1, 9000)
    x[0, :, 1] += 3 * np.sin(2 * np.pi * np.arange(9000) / 200)
    assert lengths_of(ProSAR().motifs(x, length=(150, 250)))["median"][0] == 200
    found = ProSAR().motifs(x, length=(40, 80))
    assert (found.end - found.start + 1).between(40, 80).all()
    assert lengths_of(found)["size"].tolist() == [15]
    for bad in (40, (80, 40), (2, 9), (10.5, 20)):
        with pytest.raises(ValueError, match="length must be"):
            ProSAR().motifs(x, length=bad)


@pytest.mark.parametrize(("gap", "size"), [(700, 3), (300, 3), (1000, 2)])
def test_events_at_regular_intervals_are_no_cycle(gap, size):
    x, starts = np.random.default_rng(0).normal(size=(1, 6000, 1)), range(300, 5950, gap)
    for start in starts:
        x[0, start : start + 50, 0] += size * np.sin(np.arange(50) / 4)
    found = ProSAR().motifs(x).query("motif == 0")
    np.testing.assert_allclose(found.start, starts, atol=10)
    np.testing.assert_allclose(found.end - found.start, 50, atol=12)
