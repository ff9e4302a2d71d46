"""The painting on the canvas. It and the heatmap would muddy each other, so they take turns."""

import numpy as np
from napari.layers import Image

from ovascope.analysis.painting import Painting
from ovascope.viewer.layers.outlines import Outlines
from ovascope.viewer.layers.placement import placement
from ovascope.viewer.state.live_painting import LivePainting

_OPACITY = 0.45


class PaintedLayer:
    def __init__(self, outlines: Outlines, live: LivePainting) -> None:
        self.outlines, self.scene, self.live = outlines, outlines.scene, live
        self.layer: Image | None = None
        self._shown: Painting | None = None
        self.scene.jobs.connect(self._show, live.changed, self.scene.map_changed)
        self.scene.jobs.connect(self._flick, outlines.layer_changed, self.scene.analysis.result_changed)
        self.scene.guard.deleted.connect(self._on_deleted)

    def _on_deleted(self, layer: object) -> None:
        if layer is self.layer:
            self.live.stop()

    def _show(self) -> None:
        painting, scene = self.live.painting, self.scene
        if painting is None or scene.in_grid:
            self._remove()
            return
        palette = np.array([*((*colour, 255) for colour in painting.colours.values()), (0, 0, 0, 0)], np.uint8)
        grid = painting.grid
        where = placement(scene.current.require_slide(), grid.cell, grid.x, grid.y)
        if self.layer is None:
            self.layer = Image(palette[painting.cells], rgb=True, name="Painting", opacity=_OPACITY, **where)
            scene.guard.pin(self.layer, where)
            scene.add_under_outlines(self.layer)
            scene.put_map_away(self)
        elif self._shown is None or grid is not self._shown.grid:
            scene.guard.pin(self.layer, where)
            self.layer.data = palette[painting.cells]
        elif painting is not self._shown:  # in place, since new data has napari measure every layer again
            self.layer.data[:] = palette[painting.cells]
            self.layer.refresh(extent=False, thumbnail=False)
        self._shown = painting
        self._flick()

    def _remove(self) -> None:
        layer, self.layer = self.layer, None
        self.scene.guard.discard(layer)
        self.scene.bring_map_back(self)

    def _flick(self) -> None:
        if self.layer is not None:
            heatmap_shows = self.scene.map_visible and self.scene.map_layer is not None
            if self.layer.visible != (wanted := self.outlines.visible and not heatmap_shows):
                self.layer.visible = wanted
