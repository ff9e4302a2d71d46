"""Opening, panning and zooming in a window that is already open: READER SLIDE. Each step ends with a drawn frame."""

import json
import os
import statistics
import sys
import time
from pathlib import Path

import napari
import numpy as np
from qtpy.QtWidgets import QApplication

reader, slide = sys.argv[1], "alone.svs"
Path(slide).symlink_to(sys.argv[2])  # without its annotation file, which the peer would not load
viewer = napari.Viewer()
canvas, camera = viewer.window._qt_viewer.canvas.native, viewer.scene.camera
if reader == "ovascope":
    viewer.window.add_plugin_dock_widget("ovascope", "Ovascope")
else:
    import napari_wsi.reader  # noqa: F401
canvas.setFixedSize(900, 650)
viewer.add_image(np.eye(2))  # napari's first layer pays for its shaders, whoever reads it


def timed(action):
    start = time.perf_counter()
    action()
    for _ in range(2):  # the first frame tells the layer what to read, and the second shows it
        QApplication.processEvents()
        canvas.repaint()
    return time.perf_counter() - start


timed(viewer.layers.clear)
times = {"Open a slide, to the first picture": timed(lambda: viewer.open(slide, plugin=reader))}
(height, width), unit = viewer.layers[0].level_shapes[0][:2], viewer.layers[0].scale[-1]
for what, pixels_per_screen_pixel in (("Pan by half a screen", 1.01), ("Pan between levels", 3.5)):
    camera.zoom = 1 / (unit * pixels_per_screen_pixel)
    y = height * unit * (0.4 if pixels_per_screen_pixel < 2 else 0.6)
    places = [(y, width * unit * 0.25 + step * 450 / camera.zoom) for step in range(11)]
    times[what] = statistics.median(
        [timed(lambda place=place: setattr(camera, "center", place)) for place in places][1:]
    )
print(json.dumps(times), flush=True)
os._exit(0)
