import numpy as np
import pytest
import torch
from finch import FINCH
from sklearn.metrics import adjusted_rand_score

from prosar_proto import finch


@pytest.mark.parametrize("points", [30, 300, 2500])
def test_every_level_equals_the_authors_implementation(points):
    rng = np.random.default_rng(points)
    z = 3 * rng.normal(size=(6, 8))[rng.integers(6, size=points)] + rng.normal(size=(points, 8))
    z = z.astype(np.float32)
    expected = FINCH(z, distance="cosine", ensure_early_exit=False, verbose=False)[0]
    labels = finch(z)
    assert labels.shape == expected.shape
    for ours, theirs in zip(labels.T, expected.T, strict=True):
        assert adjusted_rand_score(ours, theirs) == 1


@pytest.mark.parametrize("z", [np.ones((9, 3)), np.ones((1, 3)), np.eye(2), np.zeros((4, 2))])
def test_data_that_forms_one_cluster_gives_one(z):
    np.testing.assert_array_equal(finch(z), np.zeros((len(z), 1)))


def test_a_long_chain_of_neighbours_is_one_cluster():
    angle = torch.arange(50.0).square() / 2000
    assert finch(torch.stack([angle.cos(), angle.sin()], 1).double()).unique().tolist() == [0]


@pytest.mark.parametrize(
    ("z", "message"), [(np.ones(4), r"shape \(4,\)"), (np.full((2, 2), np.nan), "finite")]
)
def test_bad_input_is_named(z, message):
    with pytest.raises(ValueError, match=message):
        finch(z)
