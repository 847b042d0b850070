import subprocess
import sys

import numpy as np
import pytest
import torch

from prosar_augment import SemanticAugment

X = np.random.default_rng(0).normal(size=(24, 40, 2)).cumsum(axis=1)

LOADER = """
import torch
from torch.utils.data import DataLoader
from prosar_augment import SemanticAugment

class Views(torch.utils.data.Dataset):
    def __init__(self, x):
        self.x, self.augment = x, SemanticAugment(p=1).fit(x)
    def __len__(self):
        return 4
    def __getitem__(self, index):
        return self.augment(self.x[0])

if __name__ == "__main__":
    views = Views(torch.randn(256, 200, 8))
    for method in ("fork", "spawn"):
        loader = DataLoader(views, num_workers=2, multiprocessing_context=method, timeout=200)
        print(len(torch.cat(list(loader)).unique(dim=0)))
"""


def test_fit_finds_the_shapes_that_the_series_share():
    t = np.linspace(0, 1, 48)
    shapes = np.stack([np.exp(-(((t - 0.5) / 0.1) ** 2)), -np.exp(-(((t - 0.5) / 0.1) ** 2))])
    x = (np.tile(shapes, (30, 1)) + np.random.default_rng(0).normal(0, 0.05, (60, 48)))[..., None]
    found = SemanticAugment().fit(x, count=4).prototypes[..., 0].numpy()
    for shape in shapes:
        assert np.abs(found - shape).mean(axis=1).min() < 0.08


def test_arrays_lists_and_single_series_come_back_in_kind():
    augment = SemanticAugment().fit(X)
    assert augment(X).dtype == np.float64
    assert augment(X[0]).shape == (40, 2)
    assert augment(torch.tensor(X[0], dtype=torch.float32)).dtype == torch.float32
    padded = augment([X[0], X[1, :25]])
    assert np.isnan(padded[1, 25:]).all()
    assert np.isfinite(padded[1, :25]).all()


def test_an_unfitted_module_takes_a_fitted_ones_state():
    fitted, fresh = SemanticAugment().fit(X), SemanticAugment()
    fresh.load_state_dict(fitted.state_dict())
    views = [a(X, generator=torch.Generator().manual_seed(0)) for a in (fitted, fresh)]
    np.testing.assert_array_equal(*views)


@pytest.mark.parametrize(("options", "share"), [({}, 0.5), ({"p": 0}, 0), ({"p": 1}, 1)])
def test_p_is_the_share_of_series_that_are_augmented(options, share):
    x, augment = np.tile(X, (20, 1, 1)), SemanticAugment(**options).fit(X)
    view = augment(x, generator=torch.Generator().manual_seed(0))
    changed = (view != x).any(axis=(1, 2))
    assert changed.mean() == pytest.approx(share, rel=0.15)
    explained = augment.explain(x, generator=torch.Generator().manual_seed(0)).view
    np.testing.assert_array_equal(view[changed], explained[changed])


def test_misuse_is_explained():
    with pytest.raises(ValueError, match="probability"):
        SemanticAugment(p=50)
    with pytest.raises(ValueError, match="call fit"):
        SemanticAugment()(X)
    with pytest.raises(ValueError, match=r"2 channels.*\(2, 40\)"):
        SemanticAugment().fit(X)(X[0].T)


@pytest.mark.skipif(sys.platform != "linux", reason="fork is safe on Linux only")
def test_loader_workers_neither_hang_nor_repeat_each_other(tmp_path):
    script = tmp_path / "loader.py"
    script.write_text(LOADER)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=400)
    assert done.stdout.split() == ["4", "4"], done.stderr
