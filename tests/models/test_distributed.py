import os
import socket
import subprocess
import sys

import numpy as np
import pytest
from sklearn.svm import SVC

from prosar_eval import make_demo
from prosar_models import ProSAR

STEPS = 40
WORKER = f"""
import os, numpy as np, torch
from prosar_eval import make_demo
from prosar_models import ProSAR
from prosar_models import distributed

rank, x = int(os.environ["RANK"]), make_demo().train
reports = []
unbroken = ProSAR({STEPS}, device="cpu")
unbroken.fit(x, callbacks=[reports.append], checkpoint=f"rank{{rank}}")
ProSAR({STEPS - 15}, device="cpu").fit(x, checkpoint="broken")
resumed = ProSAR({STEPS}, device="cpu").fit(x, checkpoint="broken", resume=True)

part = torch.full((1,), rank + 1.0, requires_grad=True)
distributed.gather(part).prod().backward()
np.savez(
    f"result{{rank}}", time=unbroken.prototypes_, latent=unbroken.latent_prototypes_,
    z=unbroken.transform(x), resumed=resumed.transform(x), reports=len(reports), gradient=part.grad,
)
"""


def torchrun(folder, *arguments):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    done = subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *launch, *arguments],
        cwd=folder,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr[-3000:]


pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback device")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    (folder / "worker.py").write_text(WORKER)
    torchrun(folder, "worker.py")
    return folder


@pytest.fixture
def ranks(folder):
    return [np.load(folder / f"result{rank}.npz") for rank in range(2)]


@pytest.mark.parametrize("name", ["time", "latent", "z"])
def test_banks_and_weights_are_identical_on_both_ranks(ranks, name):
    np.testing.assert_array_equal(ranks[0][name], ranks[1][name])


def test_only_the_first_rank_writes_and_reports(folder, ranks):
    assert [file.name for file in folder.glob("rank*")] == ["rank0"]
    assert [int(rank["reports"]) for rank in ranks] == [STEPS // 10, 0]


def test_resuming_gives_the_unbroken_weights(ranks):
    np.testing.assert_array_equal(ranks[1]["resumed"], ranks[1]["z"])


def test_gathered_gradients_average_to_the_true_ones(ranks):
    assert [rank["gradient"].item() / 2 for rank in ranks] == [2, 1]


def test_two_processes_learn_as_one_does_with_the_same_total_batch(folder):
    demo = make_demo()
    two, one = ProSAR.load(folder / "rank0"), ProSAR(STEPS, device="cpu").fit(demo.train)

    def accuracy(model):
        svm = SVC(C=100).fit(model.transform(demo.train), demo.train.labels)
        return svm.score(model.transform(demo.test), demo.test.labels)

    assert accuracy(two) == pytest.approx(accuracy(one), abs=0.02)
    for ours, alone in zip(two.history_, one.history_, strict=True):
        assert ours.losses["total"] == pytest.approx(alone.losses["total"], rel=0.05)
