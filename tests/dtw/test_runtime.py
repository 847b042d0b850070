"""Threads, worker processes, caches and compilers."""

import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import prosar_dtw
from prosar_dtw import api, inputs
from prosar_dtw.cpu.threads import spread


def python(*arguments, **environment):
    environment = os.environ | environment
    environment.pop("TRITON_INTERPRET", None)
    done = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.mark.parametrize(("threads", "work", "expected"), [(1, 1e9, 1), (2, 1e9, 2), (2, 1e6, 1)])
def test_only_large_jobs_use_torchs_number_of_threads(set_threads, threads, work, expected):
    set_threads(threads)
    met, items = {}, []
    everyone = threading.Barrier(expected, timeout=60)

    def kernel(start, stop):
        if threading.get_ident() not in met:
            met[threading.get_ident()] = everyone.wait()
        items.extend(range(start, stop))

    spread(kernel, 101, work)
    assert sorted(items) == list(range(101))
    assert len(met) == expected
    assert threading.get_ident() in met


def test_results_do_not_depend_on_threads_or_on_other_callers(set_threads):
    rng = np.random.default_rng(0)
    x = [rng.normal(size=(steps, 4)) for steps in rng.integers(150, 300, 50)]
    set_threads(1)
    expected = prosar_dtw.match(x, x[::-3], band=99)
    set_threads(3)
    with ThreadPoolExecutor(3) as callers:
        for found in callers.map(lambda _: prosar_dtw.match(x, x[::-3], band=99), range(3)):
            for name, values in vars(expected).items():
                assert_array_equal(getattr(found, name), values)


WORKERS = """
import multiprocessing, torch, prosar_dtw

def distances(_):
    torch.set_num_threads(2)
    x = torch.randn(32, 200, 1, generator=torch.Generator().manual_seed(0)).numpy()
    return prosar_dtw.pairwise_distance(x, x).tolist()

if __name__ == "__main__":
    expected = distances(None)
    for method in sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())):
        loader = torch.utils.data.DataLoader(
            [0], collate_fn=distances, num_workers=1, multiprocessing_context=method, timeout=120
        )
        print(list(loader) == [expected])
"""


def test_loader_workers_after_the_parent_has_used_its_threads(tmp_path):
    (tmp_path / "workers.py").write_text(WORKERS)
    assert set(python(tmp_path / "workers.py")) == {"True"}


CACHING = """
import sys, numpy as np, prosar_dtw
from prosar_dtw.cpu import is_plain
print(is_plain(np.ones((1, 1, 1))), "triton" in sys.modules)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="finds the user's cache by XDG_CACHE_HOME")
@pytest.mark.parametrize("has_user_cache", [True, False])
def test_an_install_that_cannot_be_written_to(tmp_path, has_user_cache):
    package, cache = tmp_path / "site" / "prosar_dtw", tmp_path / "cache"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(prosar_dtw.__file__).parent, package, ignore=ignore)
    (package / "cpu" / "__pycache__").touch()  # a file in the folder's place stops even root
    if not has_user_cache:
        cache.touch()
    plain, imported_triton = python(
        "-c", CACHING, PYTHONPATH=str(package.parent), XDG_CACHE_HOME=str(cache), NUMBA_CACHE_DIR=""
    )
    assert (plain, imported_triton) == ("True", "False")
    assert bool(list(tmp_path.glob("cache/**/*.nbc"))) == has_user_cache


@pytest.mark.parametrize(
    ("device", "installed", "expected"),
    [("cuda", True, True), ("cuda", False, False), ("mps", True, False), ("cpu", True, False)],
)
def test_triton_serves_cuda_alone(monkeypatch, device, installed, expected):
    monkeypatch.setattr(api, "_triton_runs", lambda device: installed)
    assert api._uses_triton(torch.device(device)) == expected


def test_a_triton_that_cannot_launch_leaves_dtw_to_the_cpu_and_says_so(monkeypatch):
    pytest.importorskip("triton")
    from prosar_dtw import gpu

    def no_compiler(*_, **__):
        raise RuntimeError("Failed to find C compiler")

    monkeypatch.setattr(gpu.kernels.survey, "run", no_compiler)
    monkeypatch.setattr(api, "_uses_triton", api._triton_runs.__wrapped__)
    with pytest.warns(UserWarning, match="runs on the CPU.*Failed to find C compiler"):
        distance = prosar_dtw.pairwise_distance(torch.zeros(1, 4, 1), torch.ones(1, 4, 1))
    assert distance.item() == 2


def test_mps_gets_float32_in_place_of_float64(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "to", lambda tensor, device: tensor)
    types = [
        inputs.on_device(torch.ones(1).double(), torch.device(d)).dtype for d in ("mps", "cuda")
    ]
    assert types == [torch.float32, torch.float64]


def test_the_triton_kernels_compile_for_sm_80_and_sm_90(tmp_path):
    pytest.importorskip("triton")
    script = Path(__file__).with_name("compile_kernels.py")
    compiled = python(script, "80", "90", TRITON_CACHE_DIR=str(tmp_path))
    kernels = ("survey", "strips", "lanes")
    assert set(compiled) == {f"{name}:{target}" for name in kernels for target in (80, 90)}


@pytest.mark.parametrize("count", [2, 200])
def test_an_unchecked_match_reads_nothing_back_from_the_device(triton_device, monkeypatch, count):
    """Meta tensors have no values, so any attempt to look at one raises."""
    from prosar_dtw import gpu

    for name in ("survey", "strips", "lanes"):
        monkeypatch.setattr(getattr(gpu.kernels, name), "run", lambda *_, **__: None)
    monkeypatch.setattr(api, "_uses_triton", lambda device: True)
    x = torch.empty(count, 9, 2, device="meta")
    found = prosar_dtw.match(x, x[:, :4], check=False)
    assert found.path.shape == (count, 12, 2)
    assert found.path.is_meta
