"""The workers of a Dask cluster.

Each worker declares one unit of a Dask resource named after the hash of its code, and each job
asks for one unit named after the caller's. So a worker does one job at a time, and only if its
code is the caller's. Dask itself gives a lost worker's job to another.
"""

import pickle
import warnings
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from distributed import Client, Status, WorkerPlugin, get_worker

from prosar_cli.experiments.workers import perform_pickled
from prosar_cli.output.terminal import note
from prosar_cli.runs.configuration import code_hash

if TYPE_CHECKING:
    from prosar_cli.experiments.jobs import Job, Outcome

_RESOURCE = "prosar-code-"


class _DeclareCode(WorkerPlugin):  # type: ignore[misc]
    """Runs on each worker, also on those that join later."""

    async def setup(self, worker: Any) -> None:
        resource = _RESOURCE + code_hash()
        if resource not in worker.state.total_resources:
            await worker.set_resources(**{resource: 1})
            # The scheduler looks at its waiting jobs again only when a worker's status changes.
            status, worker.status = worker.status, Status.paused
            worker.status = status


def _perform(job: bytes, device: str) -> Outcome:
    return perform_pickled(job, device, get_worker().state.nthreads)


class Cluster:
    def __init__(self, address: str, device: str) -> None:
        self._address, self._device = address, device
        self._resource = _RESOURCE + code_hash()
        self._client = Client(address, set_as_default=False)
        try:
            self._client.register_plugin(_DeclareCode(), name="prosar-code")
        except ImportError as error:
            self.close()
            raise ValueError(
                f"the cluster at {address} cannot run this version of prosar ({error}); "
                "install it for the scheduler and for every worker"
            ) from error
        self._executor = self._client.get_executor(resources={self._resource: 1}, pure=False)

    def count(self) -> int:
        if self._client.status != "running":
            raise OSError(f"the scheduler at {self._address} is gone; finished jobs are kept")
        usable, refused = [], []
        for address, worker in self._client.scheduler_info()["workers"].items():
            if self._resource in worker["resources"]:
                usable.append(address)
            elif any(resource.startswith(_RESOURCE) for resource in worker["resources"]):
                refused.append(address)
        if refused and not usable:
            raise ValueError(
                f"every worker, such as {refused[0]}, runs other code than this command; "
                "install the same version of prosar for all, and restart them"
            )
        note(f"the worker {address} runs other code, so it gets no jobs" for address in refused)
        note([] if usable else [f"waiting for a worker to join {self._address}"])
        return max(1, len(usable))  # one job waits at the scheduler

    def submit(self, job: Job) -> Future[Outcome]:
        with warnings.catch_warnings():
            # Data that is placed on a worker beforehand, as Dask advises, would be lost with it.
            warnings.filterwarnings("ignore", "Sending large graph")
            future: Future[Outcome] = self._executor.submit(
                _perform, pickle.dumps(job), self._device
            )
        return future

    def close(self) -> None:
        self._client.close()
