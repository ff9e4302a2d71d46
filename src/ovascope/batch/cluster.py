"""Dask workers on this machine."""

import logging
from typing import Any

import distributed

from ovascope.batch.turns import SLIDES_AT_ONCE


def local_cluster(environments: list[dict[str, str]], training: bool) -> distributed.SpecCluster:
    """A worker for each environment. They talk over loopback, with keys made for this run alone."""
    security = distributed.Security.temporary()  # or any other user of the machine could have them run code
    link = {"protocol": "tls", "host": "127.0.0.1", "security": security}
    threads = SLIDES_AT_ONCE if "CUDA_VISIBLE_DEVICES" in environments[0] and not training else 1
    common = {**link, "nthreads": threads, "memory_limit": 0, "silence_logs": logging.CRITICAL, "worker_class": _Worker}
    workers = {number: {"cls": _Nanny, "options": {**common, "env": env}} for number, env in enumerate(environments)}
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
