"""Running jobs on this machine, in threads or in processes."""

import os
import queue
import signal
import tempfile
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import psutil

from ovascope.core.errors import explain
from ovascope.core.progress import Job, Progress, finish

T = TypeVar("T")
SLIDES_AT_ONCE = 2  # one on the device, and one being read or written
REPORT_EVERY_SECONDS = 0.25
_IDLE_SECONDS = 30  # after which a worker process ends, as it must if its program was killed
_turn = threading.Lock()


@dataclass(frozen=True)
class Failure:
    message: str


class _UnwantedError(Exception):
    """Nobody waits for this job any more."""


def run_job(
    job: Callable[[], Job[T]], throughout: bool, wanted: Callable[[], bool], report: Callable[[float], object]
) -> T | Failure:
    """Only one job at a time is in its main step, so the next slide is checked and tiled while this one runs.

    A training job keeps its turn `throughout`, since torch's seed and thread count belong to the process.
    """
    mine = False

    def hold_turn(needed: bool) -> None:
        nonlocal mine
        if needed and not mine:
            _turn.acquire()
        elif mine and not needed:
            _turn.release()
        mine = needed

    def watch(progress: Progress) -> None:
        hold_turn(throughout or progress.main)
        if not wanted():
            raise _UnwantedError
        if progress.main and progress.total:
            report(progress.done / progress.total)

    try:
        watch(Progress("Starting"))  # before the job's first line, which may seed torch
        return finish(job(), watch)
    except _UnwantedError:
        return Failure("Cancelled.")
    except Exception as error:  # one bad slide must not stop a batch; the caller tells of it
        return Failure(explain(error))
    finally:
        hold_turn(False)


class Workers(ABC):
    shares: Any  # of each job's main step that is done, by the job's number

    @abstractmethod
    def submit(self, number: int, job: Callable[[], Job[Any]]) -> Future[Any]: ...

    @abstractmethod
    def close(self) -> None:
        """Start no more jobs, and wait while the running ones save what they have."""

    def hindrance(self) -> Progress | None:
        """Why no work is being done, if none is."""
        return None


class Threads(Workers):
    def __init__(self, jobs: int, training: bool) -> None:
        self.shares = [0.0] * jobs
        self._training, self._wanted = training, True
        self._threads = ThreadPoolExecutor(1 if training else SLIDES_AT_ONCE, "ovascope-job")

    def submit(self, number: int, job: Callable[[], Job[Any]]) -> Future[Any]:
        report = partial(self.shares.__setitem__, number)
        return self._threads.submit(run_job, job, self._training, lambda: self._wanted, report)

    def close(self) -> None:
        self._wanted = False
        self._threads.shutdown(cancel_futures=True)


class Processes(Workers):
    """Each process has an executor of its own, so that its death costs only its job."""

    def __init__(self, environments: list[dict[str, str]], jobs: int, training: bool) -> None:
        self._training, self._folder = training, tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._board = Path(self._folder.name, "board")  # each job's share, and last whether to stop
        self.shares = np.memmap(self._board, np.float64, "w+", shape=jobs + 1)
        self._threads = ThreadPoolExecutor(len(environments), "ovascope-job")
        self._idle: queue.SimpleQueue[tuple[dict[str, str], Any]] = queue.SimpleQueue()
        for environment in environments:
            self._idle.put((environment, _executor(environment)))

    def submit(self, number: int, job: Callable[[], Job[Any]]) -> Future[Any]:
        return self._threads.submit(self._run, number, job)

    def _run(self, number: int, job: Callable[[], Job[Any]]) -> Any:
        environment, executor = self._idle.get()
        try:
            return executor.submit(_run_in_process, job, self._training, self._board, number, os.getpid()).result()
        except BrokenExecutor:
            executor = _executor(environment)
            return Failure("The worker that took this job died, perhaps for lack of memory.")
        finally:
            self._idle.put((environment, executor))

    def close(self) -> None:
        self.shares[-1] = True
        self._threads.shutdown(cancel_futures=True)
        while not self._idle.empty():
            self._idle.get()[1].shutdown(kill_workers=True)
        self._folder.cleanup()


def _executor(environment: dict[str, str]) -> Any:
    import loky  # unlike multiprocessing, it sets each process's environment and does not run the user's script again

    ignore_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_IGN)  # the program ends its jobs in good order
    return loky.ProcessPoolExecutor(1, timeout=_IDLE_SECONDS, initializer=ignore_ctrl_c, env=environment)


def _run_in_process(job: Callable[[], Job[T]], training: bool, board: Path, number: int, program: int) -> T | Failure:
    shares = np.memmap(board, np.float64, "r+")
    report = partial(shares.__setitem__, number)
    return run_job(job, training, lambda: not shares[-1] and psutil.pid_exists(program), report)
