"""A window with the panel. As a script, the seconds from its first moment to a heatmap: SLIDE MODEL."""

import os
import sys
import time
from pathlib import Path

import napari
import numpy as np
from qtpy.QtCore import QEventLoop, QTimer

import ovascope
from ovascope.viewer.app import give_room, panel_of

panel = panel_of(napari.Viewer())
give_room(panel)
current, analysis = panel.current, panel.analysis


def until(condition, action=lambda: None):
    """The seconds from `action` to `condition`, and the event loop's gaps meanwhile."""
    loop, timer, ticks = QEventLoop(), QTimer(interval=10), [time.perf_counter()]
    timer.timeout.connect(lambda: (ticks.append(time.perf_counter()), condition() and loop.quit()))
    action()
    timer.start()
    loop.exec()
    return ticks[-1] - ticks[0], np.diff(ticks)


def idle():
    return not (panel._lull.isActive() or panel.jobs.busy)


def begin(slide, model):
    analysis.choose(ovascope.load_model(model))
    current.open(Path(slide))
    current.when_ready(analysis.analyse)


def has_call():
    return analysis.result and not analysis.result.provisional


if __name__ == "__main__":
    print(until(has_call, lambda: begin(*sys.argv[1:]))[0], flush=True)
    os._exit(0)
