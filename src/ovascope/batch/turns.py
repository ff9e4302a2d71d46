"""Running a job beside others in one process."""

import threading
from collections.abc import Callable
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
