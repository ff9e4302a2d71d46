"""The slide's own layer."""

from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Image
from qtpy.QtCore import QObject, QTimer

from ovascope.slides.slide import Slide
from ovascope.viewer.layers import slide_layer

_PAUSE_MS = 60  # without a change, after which there is time for what can wait


class SlideView(QObject):
    """One layer serves slide after slide, since napari takes several times as long to replace one as to refill it."""

    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self.viewer = viewer
        self.layer: Image | None = None
        self._pause = QTimer(self, singleShot=True, interval=_PAUSE_MS)
        self._pause.timeout.connect(self._at_rest)
        self._new = False

    def show(self, slide: Slide | None) -> None:
        layers, old = self.viewer.layers, self.layer if self.layer in self.viewer.layers else None
        if slide and old is not None and (str(old.units[0]) == "pixel") == (slide.mpp is None):
            _refill(old, *slide_layer(slide))
        else:
            self.layer = None
            if old is not None:
                layers.remove(old)
            if slide is None:
                return
            data, options = slide_layer(slide)
            self.layer = Image(data, **options)
            self.layer.events.set_data.connect(self._changed)
            layers.insert(0, self.layer)
        self._new = True
        self.viewer.reset_view()
        self._changed()

    def _changed(self) -> None:
        self._pause.start()

    def _at_rest(self) -> None:
        if self.layer is not None:
            self.layer.data[self.layer.data_level].read_around()
            if self._new:  # its first drawing takes longer than the slide's
                self.viewer.canvas.overlays.scale_bar.update({"visible": True, "box": True})
            self._new = False

    def cover(self, left: float, top: float, right: float, bottom: float) -> None:
        """Fetch these level-0 pixels for the next frame. napari would first draw one with a blank edge."""
        if (layer := self.layer) is None or not layer.visible or self.viewer.dims.ndisplay != 2:
            return
        level, held = layer.data[layer.data_level], layer.corner_pixels
        tile, last = np.array(level.chunks[:2]), np.array(level.shape[:2]) - 1
        view = np.array([[top, left], [bottom, right]]) / layer.downsample_factors[layer.data_level]
        wanted = np.array([(view[0] - 2) // tile * tile, (view[1] + 2) // tile * tile + tile - 1]).clip(0, last)
        outside = (wanted[0] < held[0]).any() or (wanted[1] > held[1]).any()
        # A view of far more pixels than the screen has is a zoom, for which napari is about to pick another level.
        if (
            outside
            and (np.ptp(view, axis=0) < 2.1 * np.array(self.viewer.canvas.size)).all()
            and np.ptp(wanted, axis=0).all()
        ):
            layer.corner_pixels = wanted.astype(int)
            layer.refresh(extent=False, thumbnail=False)


def _refill(layer: Image, data: Any, options: dict[str, Any]) -> None:
    layer.visible = False  # so that nothing is read until all fits together
    layer.corner_pixels = np.array([(0, 0), np.subtract(data[-1].shape[:2], 1)])
    layer.data, layer.name, layer.affine = data, options["name"], np.eye(3)
    layer.scale, layer.translate = options["scale"], options["translate"]
    layer.visible = True
