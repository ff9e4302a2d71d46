"""Where jobs run: on Dask workers of this machine, or on a cluster's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ovascope.core.progress import Job, Progress

T = TypeVar("T")


@dataclass(frozen=True)
class Failure:
    message: str


@dataclass(frozen=True)
class Pool:
    scheduler: str | None = None  # None starts workers on this machine
    device: str = "auto"
    workers: int | None = None  # on this machine; None chooses

    def run(
        self, step: str, jobs: Sequence[Callable[[], Job[T]]], one_core_each: bool = False
    ) -> Job[list[T | Failure]]:
        """Each job's result, in order. A job that fails does not stop the others."""
        if not jobs:
            return []
        yield Progress(step, 0, len(jobs))
        from ovascope.batch.dispatch import dispatch  # Dask is slow to import, and the panel must not wait

        return (yield from dispatch(self, step, jobs, one_core_each))
