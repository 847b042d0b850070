"""The job loop, and the workers on this machine that it can use. Nothing heavy is imported here."""

import multiprocessing
import os
import pickle
import signal
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from prosar_cli.experiments.jobs import Job, Outcome

_POLL_SECONDS = 1.0  # how soon a worker that joins a cluster is noticed


class Workers(Protocol):
    def count(self) -> int:
        """How many jobs can be done at a time, now."""

    def submit(self, job: Job) -> Future[Outcome]: ...

    def close(self) -> None:
        """Abandon the jobs that are not done."""


def completed[Ticket](
    workers: Workers, jobs: Iterable[tuple[Ticket, Job]]
) -> Iterator[tuple[Ticket, Future[Outcome]]]:
    """Keep each worker busy with one job, and yield each job's ticket as soon as the job ends.

    `jobs` is read just one job ahead, so memory holds few datasets however many there are.
    """
    running: dict[Future[Outcome], Ticket] = {}

    def ended(timeout: float) -> Iterator[tuple[Ticket, Future[Outcome]]]:
        for future in wait(running, timeout, FIRST_COMPLETED).done:
            yield running.pop(future), future

    for ticket, job in jobs:
        while len(running) >= workers.count():
            yield from ended(_POLL_SECONDS)
        running[workers.submit(job)] = ticket
        yield from ended(0)
    while running and workers.count():
        yield from ended(_POLL_SECONDS)


def perform_pickled(job: bytes, device: str, threads: int) -> Outcome:
    """What a worker process does with a job."""
    import torch
    from threadpoolctl import threadpool_limits

    unpickled: Job = pickle.loads(job)  # this loads the libraries whose threads are then limited
    torch.set_num_threads(threads)
    with threadpool_limits(threads):
        return unpickled.perform(device)


class ThisProcess:
    """Does each job as it is submitted."""

    def __init__(self, device: str) -> None:
        self._device = device

    def count(self) -> int:
        return 1

    def submit(self, job: Job) -> Future[Outcome]:
        future: Future[Outcome] = Future()
        try:
            future.set_result(job.perform(self._device))
        except Exception as error:
            future.set_exception(error)
        return future

    def close(self) -> None:
        pass


class LocalProcesses:
    """Processes that share out this machine's threads and GPUs.

    Each is a pool of its own, because a pool fails all of its jobs when one process is killed.
    """

    def __init__(self, count: int, device: str) -> None:
        import torch

        gpus = torch.cuda.device_count() if device in ("auto", "cuda") else 0
        self._devices = [f"cuda:{index % gpus}" if gpus else device for index in range(count)]
        self._threads = max(1, torch.get_num_threads() // count)
        # Where processes come from a fork server, the libraries are imported once for all.
        multiprocessing.set_forkserver_preload(["prosar_cli.experiments.jobs"])
        self._pools = [_new_process() for _ in range(count)]
        self._latest: dict[int, Future[Outcome]] = {}

    def count(self) -> int:
        return len(self._pools)

    def submit(self, job: Job) -> Future[Outcome]:
        busy = {index for index, future in self._latest.items() if not future.done()}
        index = min(set(range(self.count())) - busy)
        call = perform_pickled, pickle.dumps(job), self._devices[index], self._threads
        try:
            self._latest[index] = self._pools[index].submit(*call)
        except BrokenExecutor:
            self._pools[index] = _new_process()
            self._latest[index] = self._pools[index].submit(*call)
        return self._latest[index]

    def close(self) -> None:
        for pool in self._pools:
            pool.terminate_workers()


def _new_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, initializer=_start_process)


def _start_process() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, the caller stops its workers
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """A caller that is killed cannot stop its workers."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
