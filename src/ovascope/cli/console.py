"""Progress and messages, on standard error."""

import sys
import time
from collections.abc import Iterable, Sequence
from typing import TypeVar

import typer
from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn
from rich.progress import Progress as Display

from ovascope.core.files import printable
from ovascope.core.progress import Countdown, Job, Progress, finish

T = TypeVar("T")
_LOG_EVERY_SECONDS = 20


def run(job: Job[T]) -> T:
    """Finish a job under a progress bar; into a log file goes a line now and then instead."""
    countdown, logged = Countdown(), time.monotonic()
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        "{task.fields[left]}",
    )
    live = sys.stderr.isatty()
    with Display(*columns, console=Console(stderr=True), transient=True, disable=not live) as display:
        task = display.add_task("", total=None, left="")

        def watch(progress: Progress) -> None:
            nonlocal logged
            left, share = countdown.text(progress), progress.done / (progress.total or 1)
            display.update(task, description=printable(progress.step), completed=share, total=1, left=left)
            if progress.announce:
                tell([progress.step])
            elif not live and time.monotonic() - logged > _LOG_EVERY_SECONDS:
                logged = time.monotonic()
                tell([f"{progress.step}: {share:.0%} {left}"])

        return finish(job, watch)


def tell(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr, flush=True)


def close_batch(failures: Sequence[str], total: int) -> None:
    """The closing list, and the exit status."""
    if failures:
        listed = [f"{len(failures)} of {total} slides failed:", *(f"- {failure}" for failure in failures)]
        tell(listed if total > 1 else failures)
        raise typer.Exit(1)
