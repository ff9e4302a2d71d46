"""Handing jobs to Dask workers, and following them."""

import logging
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeAlias, TypeVar

import dask
import distributed

from ovascope.batch.cluster import local_cluster
from ovascope.batch.turns import REPORT_EVERY_SECONDS, Failure, take_turns
from ovascope.core.errors import OvascopeError
from ovascope.core.progress import Job, Progress

T = TypeVar("T")
# Dask would put its own thread and allocator settings into this process's environment, for good.
_SETTINGS = {"logging.distributed": "critical", "distributed.nanny.pre-spawn-environ": {}}
_PAUSED = "Every Dask worker has paused at its memory limit. Start them again with `dask worker --memory-limit 0`"
Where: TypeAlias = str | list[dict[str, str]]  # a scheduler's address, or the environments of workers to start here


def dispatch(where: Where, step: str, jobs: Sequence[Callable[[], Job[T]]], training: bool) -> Job[list[T | Failure]]:
    topic, shares = uuid.uuid4().hex, [0.0] * len(jobs)
    with _client(where, training) as client:
        client.subscribe_topic(topic, lambda event: shares.__setitem__(*event[1]))
        futures = [
            client.submit(_work, _Sealed(job), training, topic, number, key=f"{topic}-{number}", priority=-number)
            for number, job in enumerate(jobs)
        ]
        told = False
        while waiting := [number for number, future in enumerate(futures) if not future.done()]:
            if client.status != "running":
                break
            done = len(jobs) - len(waiting) + sum(shares[number] for number in waiting)
            workers = client.scheduler_info(n_workers=-1).get("workers", {})
            statuses = {worker["status"] for worker in workers.values()}
            if statuses == {"paused"}:
                yield Progress(_PAUSED, announce=not told)
                told = True
            else:
                yield Progress(step if statuses else "Waiting for workers", done, len(jobs))
            with suppress(TimeoutError):
                distributed.wait([futures[n] for n in waiting], REPORT_EVERY_SECONDS, "FIRST_COMPLETED")
        return [_outcome(future) for future in futures]


@contextmanager
def _client(where: Where, training: bool) -> Iterator[distributed.Client]:
    with ExitStack() as stack:
        logging.getLogger("distributed").setLevel(logging.CRITICAL)  # failures come back as messages
        stack.enter_context(dask.config.set(_SETTINGS))
        cluster = where if isinstance(where, str) else stack.enter_context(local_cluster(where, training))
        try:
            client = stack.enter_context(distributed.Client(cluster, set_as_default=False, timeout=20))
        except (OSError, ValueError) as error:
            raise OvascopeError(
                f"No Dask scheduler answers at {cluster}. Check the address that `dask scheduler` printed."
            ) from error
        stack.enter_context(client.as_current())
        yield client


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

    return take_turns(sealed.job, training, wanted, report)


def _outcome(future: distributed.Future) -> Any:
    if future.status == "finished":
        return future.result()
    if future.status != "error":
        raise OvascopeError("The connection to the Dask scheduler was lost. Run the command again to go on.")
    error = future.exception()
    if isinstance(error, distributed.KilledWorker):
        return Failure("Every worker that took this job died, perhaps for lack of memory.")
    return Failure(f"A worker could not take this job ({error!r}). Install the same Ovascope on every worker.")
