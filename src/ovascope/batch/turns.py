"""Running a job beside others in one process."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TypeVar

from ovascope.core.errors import explain
from ovascope.core.progress import Job, Progress, finish

T = TypeVar("T")
SLIDES_AT_ONCE = 2  # one on the device, and one being read or written
REPORT_EVERY_SECONDS = 0.25
_turn = threading.Lock()


@dataclass(frozen=True)
class Failure:
    message: str


class _UnwantedError(Exception):
    """Nobody waits for this job any more."""


def take_turns(
    job: Callable[[], Job[T]], throughout: bool, wanted: Callable[[], bool], report: Callable[[float], object]
) -> T | Failure:
    """Only one job at a time is in its main step, so the next slide is checked and tiled while this one runs.

    A training job keeps its turn `throughout`, since torch's seed and thread count belong to the process.
    """
    turn, mine = ExitStack(), False

    def watch(progress: Progress) -> None:
        nonlocal mine
        if mine != (mine := throughout or progress.main):
            turn.enter_context(_turn) if mine else turn.close()
        if not wanted():
            raise _UnwantedError
        if progress.main and progress.total:
            report(progress.done / progress.total)

    with turn:
        try:
            watch(Progress("Starting"))
            return finish(job(), watch)
        except Exception as error:  # one bad slide must not stop a batch; the caller tells of it
            return Failure("Cancelled." if isinstance(error, _UnwantedError) else explain(error))
