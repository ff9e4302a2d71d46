"""Fifty analysed slides, one after another in one window: SLIDE MODEL."""

import json
import os
import shutil
import statistics
import sys
from functools import partial
from pathlib import Path

import psutil
from window import analysis, begin, current, idle, until


def has_heatmap(path):
    return analysis.result and current.slide.path == path


slide, me = Path(sys.argv[1]), psutil.Process()
until(lambda: analysis.result and idle(), lambda: begin(*sys.argv[1:]))
seconds, megabytes, files = [], [], []
for number in range(50):
    path = Path(shutil.copy(slide, f"{number}{slide.suffix}")).absolute()
    seconds.append(until(partial(has_heatmap, path), partial(current.open, path))[0])
    until(idle)
    megabytes.append(me.memory_info().rss / 1e6)
    files.append(me.num_fds())
steps = {
    "The next analysed slide, to its heatmap, s": statistics.median(seconds),
    "Memory at the 50th slide less that at the 10th, MB": megabytes[49] - megabytes[9],
    "Open files, likewise": files[49] - files[9],
}
print(json.dumps({"steps": steps}), flush=True)
os._exit(0)
