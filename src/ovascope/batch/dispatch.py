"""Handing jobs to Dask workers, and following them."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

import dask
import distributed

from ovascope.batch.cluster import local_cluster
from ovascope.batch.pool import Failure, Pool
from ovascope.core.errors import OvascopeError, explain
from ovascope.core.progress import Job, Progress, finish

T = TypeVar("T")
_REPORT_EVERY_SECONDS = 0.25
# Dask would put its own thread and allocator settings into this process's environment, for good.
_SETTINGS = {"logging.distributed": "critical", "distributed.nanny.pre-spawn-environ": {}}
_one_at_a_time = threading.Lock()


def dispatch(
    pool: Pool, step: str, jobs: Sequence[Callable[[], Job[T]]], one_core_each: bool
) -> Job[list[T | Failure]]:
    topic, shares = uuid.uuid4().hex, [0.0] * len(jobs)
    with _client(pool, len(jobs), one_core_each) as client:
        client.subscribe_topic(topic, lambda event: shares.__setitem__(*event[1]))
        futures = [
            client.submit(_work, _Sealed(job), topic, number, key=f"{topic}-{number}", priority=-number)
            for number, job in enumerate(jobs)
        ]
        while waiting := [number for number, future in enumerate(futures) if not future.done()]:
            if client.status != "running":
                break
            done = len(jobs) - len(waiting) + sum(shares[number] for number in waiting)
            yield Progress(step if client.nthreads() else "Waiting for workers", done, len(jobs))
            with suppress(TimeoutError):
                distributed.wait([futures[n] for n in waiting], _REPORT_EVERY_SECONDS, "FIRST_COMPLETED")
        return [_outcome(future) for future in futures]


@contextmanager
def _client(pool: Pool, jobs: int, one_core_each: bool) -> Iterator[distributed.Client]:
    with ExitStack() as stack:
        logging.getLogger("distributed").setLevel(logging.CRITICAL)  # failures come back as messages
        stack.enter_context(dask.config.set(_SETTINGS))
        where = pool.scheduler or stack.enter_context(local_cluster(pool.device, pool.workers, jobs, one_core_each))
        try:
            client = stack.enter_context(distributed.Client(where, set_as_default=False, timeout=20))
        except (OSError, ValueError) as error:
            raise OvascopeError(
                f"No Dask scheduler answers at {where}. Check the address that `dask scheduler` printed."
            ) from error
        stack.enter_context(client.as_current())
        yield client


class _Sealed:
    """Keeps Dask from searching a job's arguments for tasks of its own."""

    def __init__(self, job: Callable[[], Job[Any]]) -> None:
        self.job = job


class _UnwantedError(Exception):
    """Nobody waits for this job any more."""


def _work(sealed: _Sealed, topic: str, number: int) -> Any:
    worker, reported = distributed.get_worker(), 0.0
    task = worker.state.tasks[worker.get_current_task()]

    def watch(progress: Progress) -> None:
        nonlocal reported
        if task.state == "cancelled" or worker.status.name.startswith("clos"):
            raise _UnwantedError
        if progress.main and time.monotonic() - reported > _REPORT_EVERY_SECONDS:
            reported = time.monotonic()
            worker.log_event(topic, (number, progress.done / progress.total))

    # Torch's seed and thread count belong to the process, so a worker of many threads takes turns.
    with _one_at_a_time:
        try:
            return finish(sealed.job(), watch)
        except Exception as error:  # one bad slide must not stop a batch; the caller tells of it
            return Failure(explain(error))


def _outcome(future: distributed.Future) -> Any:
    if future.status == "finished":
        return future.result()
    if future.status != "error":
        raise OvascopeError("The connection to the Dask scheduler was lost. Run the command again to go on.")
    error = future.exception()
    if isinstance(error, distributed.KilledWorker):
        return Failure("Every worker that took this job died, perhaps for lack of memory.")
    return Failure(f"A worker could not take this job ({error!r}). Install the same Ovascope on every worker.")
