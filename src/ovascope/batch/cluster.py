"""Dask workers on this machine."""

import logging
import os
from typing import Any

import distributed
from dask.system import CPU_COUNT
from distributed.comm import inproc
from distributed.system import MEMORY_LIMIT

from ovascope.features.devices import choose_device

_BYTES_PER_WORKER = 3 << 30


def worker_environments(device: str, wanted: int | None, jobs: int, one_core_each: bool) -> list[dict[str, str]]:
    """A worker for each GPU; on a CPU, one for each core if a job uses just one, or else one in all."""
    import torch

    device = choose_device(device)
    if device == "cuda":
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = visible.split(",") if visible else [str(number) for number in range(torch.cuda.device_count())]
        return [{"CUDA_VISIBLE_DEVICES": gpus[n % len(gpus)]} for n in range(min(wanted or len(gpus), jobs))]
    suitable = min(CPU_COUNT, max(1, MEMORY_LIMIT // _BYTES_PER_WORKER)) if one_core_each and device == "cpu" else 1
    count = min(wanted or suitable, jobs)
    return [{"OMP_NUM_THREADS": str(max(1, CPU_COUNT // count))}] * count


def local_cluster(device: str, wanted: int | None, jobs: int, one_core_each: bool) -> distributed.SpecCluster:
    """One worker lives in this process. Several talk over loopback, with keys made for this run alone."""
    environments = worker_environments(device, wanted, jobs, one_core_each)
    alone = len(environments) == 1
    # To name its in-process addresses, Dask would otherwise aim a socket at a public DNS server.
    inproc.global_manager._ip = "127.0.0.1"
    # Without keys, any other user of the machine could have the workers run code.
    security = None if alone else distributed.Security.temporary()
    link = {"protocol": "inproc"} if alone else {"protocol": "tls", "host": "127.0.0.1", "security": security}
    common: dict[str, Any] = {**link, "nthreads": 1, "memory_limit": 0, "silence_logs": logging.CRITICAL}
    workers = {
        number: {"cls": _Worker, "options": common}
        if alone
        else {"cls": _Nanny, "options": {**common, "env": environment, "worker_class": _Worker}}
        for number, environment in enumerate(environments)
    }
    scheduler = {"cls": _Scheduler, "options": {**link, "worker_ttl": "1 day"}}
    return distributed.SpecCluster(workers, scheduler, security=security, silence_logs=logging.CRITICAL)


class _NoWebPages:
    """Dask serves status pages, which show file names, even with its dashboard turned off."""

    def start_http_server(self, *args: Any, **options: Any) -> None:
        pass


class _Scheduler(_NoWebPages, distributed.Scheduler):
    pass


class _Worker(_NoWebPages, distributed.Worker):
    pass


class _Nanny(_NoWebPages, distributed.Nanny):
    pass
