"""The one loop over many jobs: in this process, in worker processes of this machine, or on a Dask cluster."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from ovascope.batch.workers import REPORT_EVERY_SECONDS, SLIDES_AT_ONCE, Failure, Processes, Threads, Workers
from ovascope.core.progress import Job, Progress
from ovascope.features.devices import choose_device

T = TypeVar("T")
_BYTES_PER_WORKER = 3 << 30


class BatchState(NamedTuple):
    """`Progress.news`, whenever it has changed. Jobs go by their numbers."""

    running: frozenset[int]
    outcomes: dict[int, Any]


@dataclass(frozen=True)
class Pool:
    scheduler: str | None = None  # None works on this machine
    device: str = "auto"
    workers: int | None = None  # on this machine; None chooses

    def run(self, step: str, jobs: Sequence[Callable[[], Job[T]]], training: bool = False) -> Job[list[T | Failure]]:
        """Each job's result, in order. A job that fails does not stop the others."""
        if not jobs:
            return []
        yield Progress(step, 0, len(jobs))
        with closing(self._start(len(jobs), training)) as workers:
            waiting = {workers.submit(number, job): number for number, job in enumerate(jobs)}
            outcomes: dict[int, T | Failure] = {}
            last = None
            while waiting:
                for future in wait(waiting, REPORT_EVERY_SECONDS, FIRST_COMPLETED).done:
                    outcomes[waiting.pop(future)] = future.result()
                state = (frozenset(number for future, number in waiting.items() if future.running()), len(outcomes))
                news = None if state == last else BatchState(state[0], dict(outcomes))
                last = state
                done = len(outcomes) + sum(workers.shares[number] for number in waiting.values())
                yield workers.hindrance() or Progress(step, float(done), len(jobs), news=news)
        return [outcomes[number] for number in range(len(jobs))]

    def _start(self, jobs: int, training: bool) -> Workers:
        if self.scheduler:
            from ovascope.batch.cluster import Cluster  # Dask is slow to import

            return Cluster(self.scheduler, jobs, training)
        environments = self.environments(jobs, training)
        return Threads(jobs, training) if len(environments) == 1 else Processes(environments, jobs, training)

    def environments(self, jobs: int, training: bool) -> list[dict[str, str]]:
        """One for each worker. On a CPU, training has a worker for each core, and other work one in all."""
        if 1 in (jobs, self.workers) and self.device == "auto":
            return [{}]  # without importing torch, which a cached slide does not need
        import loky
        import torch

        device, cores = choose_device(self.device), loky.cpu_count()
        if device == "cuda":
            gpus = [str(number) for number in range(torch.cuda.device_count())]
            if visible := os.environ.get("CUDA_VISIBLE_DEVICES"):
                gpus = visible.split(",")[: len(gpus)]  # CUDA stops reading the list at an entry that is no GPU
            on_each = 1 if training or len(gpus) == 1 else SLIDES_AT_ONCE  # a lone worker has its threads for that
            count = min(self.workers or on_each * len(gpus), jobs)
            return [{"CUDA_VISIBLE_DEVICES": gpus[number % len(gpus)]} for number in range(count)]
        suitable = 1
        if training and device == "cpu":
            from distributed.system import MEMORY_LIMIT  # which knows a container's limit

            suitable = min(cores, max(1, MEMORY_LIMIT // _BYTES_PER_WORKER))
        count = min(self.workers or suitable, jobs)
        return [{"OMP_NUM_THREADS": str(max(1, cores // count))}] * count
