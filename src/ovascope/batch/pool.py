"""Where jobs run: in this process, on Dask workers of this machine, or on a cluster's."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from ovascope.batch.turns import REPORT_EVERY_SECONDS, SLIDES_AT_ONCE, Failure, take_turns
from ovascope.core.progress import Job, Progress
from ovascope.features.devices import choose_device

T = TypeVar("T")
_BYTES_PER_WORKER = 3 << 30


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
        environments = [] if self.scheduler else self.environments(len(jobs), training)
        if len(environments) == 1:
            return (yield from _run_here(step, jobs, training))
        from ovascope.batch.dispatch import dispatch  # Dask is slow to import, and the panel must not wait

        return (yield from dispatch(self.scheduler or environments, step, jobs, training))

    def environments(self, jobs: int, training: bool) -> list[dict[str, str]]:
        """A worker for each GPU. On a CPU, training has one for each core, and other work one in all."""
        if 1 in (jobs, self.workers) and self.device == "auto":
            return [{}]  # without importing torch, which a cached slide does not need
        import torch
        from dask.system import CPU_COUNT

        device = choose_device(self.device)
        if device == "cuda":
            gpus = [str(number) for number in range(torch.cuda.device_count())]
            if visible := os.environ.get("CUDA_VISIBLE_DEVICES"):
                gpus = visible.split(",")[: len(gpus)]  # CUDA stops reading the list at an entry that is no GPU
            return [{"CUDA_VISIBLE_DEVICES": gpus[n % len(gpus)]} for n in range(min(self.workers or len(gpus), jobs))]
        suitable = 1
        if training and device == "cpu":
            from distributed.system import MEMORY_LIMIT  # which knows a container's limit

            suitable = min(CPU_COUNT, max(1, MEMORY_LIMIT // _BYTES_PER_WORKER))
        count = min(self.workers or suitable, jobs)
        return [{"OMP_NUM_THREADS": str(max(1, CPU_COUNT // count))}] * count


def _run_here(step: str, jobs: Sequence[Callable[[], Job[T]]], training: bool) -> Job[list[T | Failure]]:
    shares, stop = [0.0] * len(jobs), threading.Event()
    threads = ThreadPoolExecutor(1 if training else SLIDES_AT_ONCE, "ovascope-job")
    try:
        futures = [
            threads.submit(take_turns, job, training, lambda: not stop.is_set(), partial(shares.__setitem__, number))
            for number, job in enumerate(jobs)
        ]
        while wait(futures, REPORT_EVERY_SECONDS).not_done:
            yield Progress(step, sum(f.done() or share for f, share in zip(futures, shares, strict=True)), len(jobs))
        return [future.result() for future in futures]
    finally:
        stop.set()
        threads.shutdown(cancel_futures=True)  # waits while the running jobs save what they have
