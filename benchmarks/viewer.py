"""The panel at work: SLIDE MODEL [ANNOTATIONS]."""

import json
import os
import statistics
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from window import analysis, current, has_call, idle, panel, until

import ovascope
from ovascope.analysis.result import result_of
from ovascope.slides.patches import Patches

path, model, *annotations = sys.argv[1:]
found = {}
analysis.choose(ovascope.load_model(model))
until(idle, lambda: current.open(Path(path)))
settled, _ = until(has_call, analysis.analyse)
arrived = analysis.result.analysed
seconds, gaps = until(lambda: not analysis.work.busy)
until(idle)
rate = (len(analysis.result.bag) - arrived) / seconds
found |= {"Event-loop gap, 99th percentile, ms": 1000 * np.percentile(gaps, 99)}
for what, cache in (("an analysed slide", os.environ["OVASCOPE_CACHE"]), ("a new one", "empty")):
    command = [sys.executable, Path(__file__).with_name("window.py"), path, model]
    answer = subprocess.check_output(command, env=os.environ | {"OVASCOPE_CACHE": cache}).splitlines()[-1]
    found[f"In a window that has just opened, from choosing the model and {what} to the call, s"] = float(answer)
current.close()
found["Opened again, to the heatmap, s"], _ = until(lambda: analysis.result, lambda: current.open(Path(path)))
until(idle)
start = time.perf_counter()
ovascope.write_report(analysis.result, "r.pdf", "r.html", "r.json")
found["Report in three formats, s"] = time.perf_counter() - start

if annotations:  # the paper's largest slide, laid under the annotations
    regions = ovascope.read_annotations(annotations[0]).regions
    left, top, right, bottom = shapely.total_bounds([region.shape for region in regions])
    corners = (
        np.argwhere(np.ones((186, 186)))[:34_412] * 256 + np.array([left + right, top + bottom], int) // 2 - 93 * 256
    )
    bag = replace(
        analysis.result.bag,
        features=np.resize(analysis.result.bag.features, (34_412, analysis.model.features.width)),
        patches=Patches(corners, 256),
    )
    current.edit(regions)
    until(idle, lambda: analysis._take([result_of(current.slide, analysis.model, bag, current.annotations)]))
    delays, rng = [], np.random.default_rng(0)
    for point in rng.choice(shapely.get_coordinates([region.shape for region in regions]), 15):
        ring = shapely.get_coordinates(shapely.Point(point).buffer(rng.uniform(300, 3000)))[:-1, ::-1]
        shown, start = [], time.perf_counter()
        analysis.result_changed.connect(listener := lambda shown=shown: shown.append(time.perf_counter()))
        until(idle, lambda ring=ring: panel.outlines.layer.add_polygons([ring]))
        analysis.result_changed.disconnect(listener)
        delays.append(shown[0] - start)
    found |= {
        "Edit to new numbers, median, ms": 1000 * statistics.median(delays),
        "Edit to new numbers, worst, ms": 1000 * max(delays),
    }
print(
    json.dumps({"rate": rate, "settled": settled, "steps": found}),
    flush=True,
)
os._exit(0)
