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
