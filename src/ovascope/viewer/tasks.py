"""Jobs in napari's worker threads."""

import threading
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

from napari.qt.threading import thread_worker
from qtpy.QtCore import QObject, QThreadPool, Signal
from qtpy.QtWidgets import QApplication

from ovascope.core.progress import Job, Progress

_REPORT_EVERY_SECONDS = 1  # each one repaints the window, which without a GPU takes time from the job
_THREADS = 12  # Qt allows one per core, and a live update must never queue behind an extraction


_unfinished: dict[threading.Event, Job[Any]] = {}


@cache
def _prepare_threads() -> None:
    pool = QThreadPool.globalInstance()
    pool.setMaxThreadCount(max(pool.maxThreadCount(), _THREADS))
    QApplication.instance().aboutToQuit.connect(_wind_down)


def _wind_down() -> None:
    """Before the program ends, each job saves what it has, and a report that is being written is finished."""
    for stop in list(_unfinished):
        stop.set()
    if QThreadPool.globalInstance().waitForDone(60_000):
        for job in list(_unfinished.values()):  # napari ends its workers without closing their jobs
            job.close()


class Runner(QObject):
    """Runs one job at a time. Once a job is cancelled or replaced, nothing of it arrives any more."""

    started = Signal()
    changed = Signal()
    failed = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.progress: Progress | None = None
        self._stop: threading.Event | None = None
        _prepare_threads()

    @property
    def busy(self) -> bool:
        return self._stop is not None

    def start(
        self, job: Job[Any], done: Callable[[Any], object], news: Callable[[Any], object] = lambda news: None
    ) -> None:
        self.cancel()
        stop = self._stop = threading.Event()
        _unfinished[stop] = job

        def receive(message: tuple[str, Any]) -> None:
            kind, content = message
            if stop.is_set():
                return
            self.progress, self._stop = (content, stop) if kind == "progress" else (None, None)
            try:
                if kind != "progress":
                    (done if kind == "done" else self.failed.emit)(content)
                elif content.news:
                    news(content.news)
            except Exception as error:  # the panel shows a message, never a traceback
                self.failed.emit(error)
            self.changed.emit()

        worker = thread_worker(_Work(_messages, job, stop), start_thread=False)()
        worker.yielded.connect(receive)
        worker.start()
        self.started.emit()
        self.changed.emit()

    def call(self, step: str, action: Callable[[], Any], done: Callable[[Any], object]) -> None:
        """Run a plain function."""

        def job() -> Job[Any]:
            yield Progress(step)
            return action()

        self.start(job(), done)

    def cancel(self) -> None:
        if self.busy:
            self.abandon()
            self.changed.emit()

    def abandon(self) -> None:
        """Cancel without telling anyone."""
        if self._stop:
            self._stop.set()
        self.progress = self._stop = None


class _Work(partial):
    def __repr__(self) -> str:  # napari shows it when the user closes the window mid-run
        return "an Ovascope job, which will go on from here the next time"


def _messages(job: Job[Any], stop: threading.Event) -> Iterator[tuple[str, Any]]:
    """The job's progress, thinned so that the window is not flooded, then its outcome."""
    step, reported = None, 0.0
    try:
        while not stop.is_set():
            progress = next(job)
            if progress.step != step or progress.news or time.monotonic() - reported > _REPORT_EVERY_SECONDS:
                step, reported = progress.step, time.monotonic()
                yield "progress", progress
    except StopIteration as end:
        yield "done", end.value
    except Exception as error:
        yield "failed", error
    finally:
        job.close()  # here, not in the window's thread: closing saves the features so far
        _unfinished.pop(stop, None)
