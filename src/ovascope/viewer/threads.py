"""Jobs in napari's worker threads."""

from functools import cache, partial
from threading import Event
from typing import Any

from napari.qt.threading import thread_worker
from qtpy.QtCore import QThreadPool
from qtpy.QtWidgets import QApplication

from ovascope.core.progress import Job
from ovascope.viewer.state.jobs import Listener, reports

_THREADS = 12  # Qt allows one per core, and a live update must never queue behind an extraction
_WIND_DOWN_MS = 60_000
_unfinished: dict[Event, Job[Any]] = {}


def in_thread(job: Job[Any], stop: Event, receive: Listener) -> None:
    _prepare_threads()
    _unfinished[stop] = job
    worker = thread_worker(_Work(reports, job, stop), start_thread=False)()
    worker.yielded.connect(receive)
    worker.returned.connect(lambda _: _unfinished.pop(stop))
    worker.start()


@cache
def _prepare_threads() -> None:
    pool = QThreadPool.globalInstance()
    pool.setMaxThreadCount(max(pool.maxThreadCount(), _THREADS))
    QApplication.instance().aboutToQuit.connect(_wind_down)


def _wind_down() -> None:
    """Before the program ends, each job saves what it has, and a report that is being written is finished."""
    for stop in _unfinished:
        stop.set()
    if QThreadPool.globalInstance().waitForDone(_WIND_DOWN_MS):
        for job in _unfinished.values():  # napari ends its workers without closing their jobs
            job.close()


class _Work(partial):
    def __repr__(self) -> str:  # napari shows it when the user closes the window mid-run
        return "an Ovascope job, which will go on from here the next time"
