"""--jobs and --scheduler, with real worker processes. All sockets are on the loopback interface."""

import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

import prosar_cli
from prosar_cli.runs import Run

EVAL = ("eval", "uea", "--datasets", "Libras,ERing", "--seeds", 2, "--steps", 2, "--device", "cpu")

# The first job to begin kills its own process, as the system does when memory runs out.
FRAGILE = """
import os, signal
from pathlib import Path
import torch

class Raw:
    def fit(self, x):
        try:
            Path({killed!r}).touch(exist_ok=False)
        except FileExistsError:
            with open({log!r}, "a") as log:
                print(torch.get_num_threads(), file=log)
        else:
            os.kill(os.getpid(), signal.SIGKILL)
    def transform(self, x):
        return x.reshape(len(x), -1)

def raw(channels):
    return Raw()
"""
BASELINE = ("eval", "libras", "--methods", "1nn-dtw", "--results", "baseline")
FRAGILE_EVAL = ("eval", "libras", "--model", "fragile.py:raw", "--methods", "probe", "--seeds", 4)

pytestmark = [
    pytest.mark.usefixtures("named_data"),
    pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL"),
]


@pytest.fixture
def threads_of_jobs(tmp_path):
    """Writes the fragile model. Gives the number of threads of each job that it survived."""
    log = tmp_path / "threads"
    source = FRAGILE.format(killed=str(tmp_path / "killed"), log=str(log))
    (tmp_path / "fragile.py").write_text(source)
    return lambda: log.read_text().split()


def rows(ok, *arguments):
    ok(*arguments, "--json", "scores.json")
    return json.loads(Path("scores.json").read_text())


def assert_same_as_in_one_process(ok, *workers):
    alone = rows(ok, *EVAL, "--results", "alone")
    shutil.rmtree("runs/ering")  # one job has to train, and three are sent their weights
    assert rows(ok, *EVAL, *workers) == alone
    run = Run.open("runs/ering")
    assert (run.model().steps_done_, len(run.results())) == (2, len(alone) / 2)
    assert "Evaluating" not in ok(*EVAL)


def test_local_processes_give_the_rows_and_runs_of_one_process(ok):
    assert_same_as_in_one_process(ok, "--jobs", 2)


def test_a_killed_process_costs_only_its_job(prosar, ok, threads_of_jobs):
    outcome = prosar(*FRAGILE_EVAL, "--jobs", 2)
    assert (outcome.code, outcome.err.count(" failed: ")) == (1, 1)
    assert threads_of_jobs() == ["1"] * 3
    assert ok(*FRAGILE_EVAL).count("Evaluating") == 1


def test_jobs_and_a_scheduler_exclude_each_other(prosar):
    assert prosar(*EVAL, "--jobs", 2, "--scheduler", "127.0.0.1:0").refused("give one")


@contextmanager
def dask(folder, *arguments, **environment):
    """A `dask` command in an empty folder, which is told nothing of where the data is."""
    folder.mkdir()
    environment |= {"PROSAR_DATA": str(folder), "DASK_TEMPORARY_DIRECTORY": str(folder / "dask")}
    environment = os.environ | environment
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    command = [sys.executable, "-m", "dask", *arguments, *loopback]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def cluster(tmp_path):
    """A scheduler's address, and a function that starts one more worker for it."""
    pytest.importorskip("distributed")
    with ExitStack() as stack:
        file = tmp_path / "scheduler.json"
        options = ["--port", "0", "--scheduler-file", file]
        stack.enter_context(dask(tmp_path / "scheduler", "scheduler", *options))
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]

        def add_worker(name, **environment):
            options = ["--nthreads", "1", "--no-nanny", "--memory-limit", "0"]
            command = dask(tmp_path / name, "worker", address, *options, **environment)
            worker = stack.enter_context(command)
            wait_for(lambda: "Registered to" in (tmp_path / name / "log").read_text())
            return worker

        yield address, add_worker


def test_a_cluster_whose_workers_join_late_differ_and_die(
    prosar, ok, cluster, threads_of_jobs, tmp_path
):
    """One test, because each worker takes seconds to start."""
    address, add_worker = cluster

    def join_late():
        wait_for(lambda: "prosar-code" in (tmp_path / "scheduler/log").read_text())
        return add_worker("first")

    with ThreadPoolExecutor() as threads:
        first = threads.submit(join_late)
        assert "waiting for a worker" in ok(*BASELINE, "--scheduler", address)

    edited = shutil.copytree(Path(prosar_cli.__file__).parent, tmp_path / "edited/prosar_cli")
    (edited / "added.py").write_text("")
    path = os.pathsep.join([str(edited.parent), os.environ.get("PYTHONPATH", "")])
    add_worker("stale", PYTHONPATH=path)
    assert "other code, so it gets no jobs" in ok(*BASELINE, "--fresh", "--scheduler", address)

    workers = [first.result(), add_worker("second")]
    assert_same_as_in_one_process(ok, "--scheduler", address)
    assert {file.name for file in (tmp_path / "second").iterdir()} == {"log", "dask"}

    ok(*FRAGILE_EVAL, "--scheduler", address)
    assert sorted(worker.poll() is None for worker in workers) == [False, True]
    assert threads_of_jobs() == ["1"] * 4

    for worker in workers:
        worker.kill()
    wait_for(lambda: (tmp_path / "scheduler/log").read_text().count("Remove worker") == 2)
    assert prosar(*EVAL, "--fresh", "--scheduler", address).refused("every worker", "other code")


def test_the_largest_dataset_starts_first_and_one_that_fails_is_named_once(prosar, tmp_path):
    file = tmp_path / "named/uea/ERing/ERing_TRAIN.ts"
    file.write_text(file.read_text() + file.read_text().splitlines()[-1])
    command = ["eval", "uea", "--datasets", "Libras,Epilepsy,ERing", "--methods", "probe"]
    outcome = prosar(*command, "--steps", 1, "--jobs", 2, "--json", "scores.json")
    assert outcome.out.index("on ERing") < outcome.out.index("on Libras")
    assert outcome.err.count("Epilepsy failed") == 1
    stored = json.loads(Path("scores.json").read_text())
    assert [row["dataset"] for row in stored] == ["Libras", "ERing"]
