"""Jobs on the workers of a Dask scheduler."""

import logging
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import distributed

from ovascope.batch.workers import REPORT_EVERY_SECONDS, Failure, Workers, run_job
from ovascope.core.errors import OvascopeError
from ovascope.core.progress import Job, Progress

_PAUSED = "Every Dask worker has paused at its memory limit. Start them again with `dask worker --memory-limit 0`"
_LOST = "The connection to the Dask scheduler was lost. Run the command again to go on."


class Cluster(Workers):
    def __init__(self, address: str, jobs: int, training: bool) -> None:
        logging.getLogger("distributed").setLevel(logging.CRITICAL)  # failures come back as messages
        try:
            self._client = distributed.Client(address, set_as_default=False, timeout=20)
        except (OSError, ValueError) as error:
            raise OvascopeError(
                f"No Dask scheduler answers at {address}. Check the address that `dask scheduler` printed."
            ) from error
        self.shares = [0.0] * jobs
        self._training, self._topic, self._told = training, uuid.uuid4().hex, False
        self._tasks: list[distributed.Future] = []  # Dask drops a task that nobody holds
        self._client.subscribe_topic(self._topic, lambda event: self.shares.__setitem__(*event[1]))

    def submit(self, number: int, job: Callable[[], Job[Any]]) -> Future[Any]:
        def deliver(task: distributed.Future) -> None:
            try:
                outcome.set_result(_outcome(task))
            except Exception:  # whatever a broken connection raises
                outcome.set_exception(OvascopeError(_LOST))

        outcome: Future[Any] = Future()
        arguments = (_Sealed(job), self._training, self._topic, number)
        self._tasks.append(self._client.submit(_work, *arguments, key=f"{self._topic}-{number}", priority=-number))
        self._tasks[-1].add_done_callback(deliver)
        return outcome

    def hindrance(self) -> Progress | None:
        if self._client.status != "running":
            raise OvascopeError(_LOST)
        workers = self._client.scheduler_info(n_workers=-1).get("workers", {})
        statuses = {worker["status"] for worker in workers.values()}
        if statuses == {"paused"}:
            first, self._told = not self._told, True
            return Progress(_PAUSED, announce=first)
        return None if statuses else Progress("Waiting for workers")

    def close(self) -> None:
        self._client.close()


class _Sealed:
    """Keeps Dask from searching a job's arguments for tasks of its own."""

    def __init__(self, job: Callable[[], Job[Any]]) -> None:
        self.job = job


def _work(sealed: _Sealed, training: bool, topic: str, number: int) -> Any:
    worker, reported = distributed.get_worker(), 0.0
    task = worker.state.tasks[worker.get_current_task()]

    def wanted() -> bool:
        return task.state != "cancelled" and not worker.status.name.startswith("clos")

    def report(share: float) -> None:
        nonlocal reported
        if time.monotonic() - reported > REPORT_EVERY_SECONDS:
            reported = time.monotonic()
            worker.log_event(topic, (number, share))

    return run_job(sealed.job, training, wanted, report)


def _outcome(task: distributed.Future) -> Any:
    if task.status != "error":
        return task.result()
    if isinstance(error := task.exception(), distributed.KilledWorker):
        return Failure("Every worker that took this job died, perhaps for lack of memory.")
    return Failure(f"A worker could not take this job ({error!r}). Install the same Ovascope on every worker.")
