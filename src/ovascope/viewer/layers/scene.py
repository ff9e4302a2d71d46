"""The slide and its heatmap on napari's canvas, and the way round them."""

from typing import Any

import numpy as np
import shapely
from napari import Viewer
from napari.layers import Image
from qtpy.QtCore import QObject, Signal

from ovascope.analysis.alignment import Heatmap
from ovascope.core.errors import OvascopeError
from ovascope.core.runtime import spare_lasting_objects
from ovascope.report.figures import COLOUR_MAP
from ovascope.viewer.layers.colour_maps import AREAS, SIGNED
from ovascope.viewer.layers.placement import map_layer, world_per_pixel
from ovascope.viewer.layers.rotation import Rotation, turned_size
from ovascope.viewer.layers.slide_view import SlideView
from ovascope.viewer.layers.view_guard import ViewGuard
from ovascope.viewer.state.maps import AREA_COLOURS, Kind, Maps, Overlay
from ovascope.viewer.state.session import Session

_UM_PER_SCREEN_PX_AT_1X = 10  # so that 20x shows a 20x scan pixel for pixel
_LIMITS = {Kind.EVIDENCE: (-1, 1), Kind.AREAS: (0.5, len(AREA_COLOURS) + 0.5)}
_FILL = 0.95  # of the canvas, by a whole slide


class Scene(QObject):
    moved = Signal()
    pointed = Signal(object)  # the heat under the cursor, or None
    map_changed = Signal()

    def __init__(self, viewer: Viewer, session: Session) -> None:
        super().__init__()
        self.viewer, self.session, self.jobs = viewer, session, session.jobs
        self.current, self.analysis = session.current, session.analysis
        self.camera = viewer.scene.camera
        self.rotation = Rotation(viewer)
        self.guard = ViewGuard(viewer, self.current)
        self._view = SlideView(self.guard)
        self.map_layer: Image | None = None
        self.maps = Maps(self.analysis)
        self.threshold, self.map_visible = 0.0, True
        self.opacity, self.colours = session.setting("opacity", 0.5), session.setting("colours", COLOUR_MAP)
        self.in_grid = False  # the grid has maps of its own
        self._wanting_room: set[object] = set()
        self._map_put_away = False
        self._drawn: tuple[Heatmap | Overlay, float] | None = None
        self._cells = np.empty((0, 0), np.float32)
        self.jobs.connect(lambda: self.rotation.turn_to(0), self.current.left)
        self.jobs.connect(self._show_slide, self.current.changed)
        self.jobs.connect(self._show_map, self.analysis.result_changed)
        self.jobs.connect(self.restyle, self.maps.changed)
        self.camera.events.zoom.connect(lambda _: self.moved.emit())
        self.camera.events.center.connect(self._on_pan)
        self.rotation.changed.connect(self._on_pan)
        viewer.cursor.events.position.connect(self._on_point)
        self.guard.deleted.connect(self._on_deleted)

    def _show_slide(self) -> None:
        self._view.show(self.current.slide)
        self.guard.restore()
        self.fit()

    @property
    def slide_layer(self) -> Image | None:
        return self._view.layer

    def _on_deleted(self, layer: Any) -> None:
        if layer is self.slide_layer:
            self.jobs.attempt(self._close_slide)
        elif layer is self.map_layer:
            self.restyle(map_visible=False)

    def _close_slide(self) -> None:
        try:
            self.current.close()
        except OvascopeError:  # its annotations cannot be saved, so it stays
            self._show_slide()
            raise

    @property
    def heat(self) -> Heatmap | None:
        """The map that NAAR is measured on, even while another is shown."""
        return self.maps.heat

    def restyle(self, **style: Any) -> None:
        """Set `threshold`, `opacity`, `colours`, `map_visible` or `in_grid`."""
        for name, value in style.items():
            setattr(self, name, value)
        self._show_map()
        if self.map_layer is not None:
            self._colour(self.map_layer)
            self.map_layer.visible = self.map_visible
        self.map_changed.emit()

    def put_map_away(self, asker: object) -> None:
        self._wanting_room.add(asker)
        self._map_put_away |= self.map_visible
        self.restyle(map_visible=False)

    def bring_map_back(self, asker: object) -> None:
        """Once nothing else wants the room, and only if it was showing before."""
        self._wanting_room.discard(asker)
        if self._map_put_away and not self._wanting_room:
            self._map_put_away = False
            self.restyle(map_visible=True)

    def _colour(self, layer: Image) -> None:
        kind = self.maps.choice.kind if self.maps.choice else Kind.LOOKS
        layer.contrast_limits = _LIMITS.get(kind, (0, 1))
        layer.colormap = {Kind.EVIDENCE: SIGNED, Kind.AREAS: AREAS}.get(kind, self.colours)
        layer.opacity = self.opacity**0.5 if kind is Kind.EVIDENCE else self.opacity  # that one is mostly clear
        layer.colorbar.visible = kind is not Kind.AREAS

    def _show_map(self) -> None:
        result, shown = self.analysis.result, self.maps.shown
        unwanted = not self.map_visible and self.map_layer not in self.viewer.layers
        if result is None or shown is None or self.in_grid or unwanted:
            self.guard.discard(self.map_layer)
            self.map_layer = self._drawn = None
            self.pointed.emit(None)
            return
        if self._drawn == (shown, self.threshold) and self.map_layer in self.viewer.layers:
            return
        self._drawn = (shown, self.threshold)
        self._cells, options = map_layer(result.slide, shown.patches, shown.values)
        data = np.where(np.abs(self._cells) >= self.threshold, self._cells, np.nan)
        layer, layers = self.map_layer, self.viewer.layers
        if layer is None or layer not in layers:
            spare_lasting_objects()
            layer = self.map_layer = Image(data, contrast_limits=(0, 1), visible=self.map_visible, **options)
            self.guard.pin(layer, options)
            self.add_under_outlines(layer)
            layer.colorbar.update({"box": True, "size": (16, 110), "font_size": 8})
        else:
            self.guard.pin(layer, options)
            layer.data = data
        self._colour(layer)
        layer.name = "Heatmap (provisional)" if result.partial else "Heatmap"

    def add_under_outlines(self, layer: Image) -> None:
        layers = self.viewer.layers
        with layers.selection.events.blocker_all():  # the user may be drawing on the selected layer
            active = layers.selection.active
            layers.insert(1, layer)
            layers.selection.active = active

    def _on_point(self) -> None:
        value = None
        has_scores = self.maps.choice and self.maps.choice.kind is not Kind.AREAS
        if has_scores and self.map_layer is not None and len(position := self.viewer.cursor.position) >= 2:
            row, column = np.rint(self.map_layer.world_to_data(position)).astype(int)
            if 0 <= row < self._cells.shape[0] and 0 <= column < self._cells.shape[1]:
                value = None if np.isnan(self._cells[row, column]) else float(self._cells[row, column])
        self.pointed.emit(value)

    def _on_pan(self) -> None:
        if self.current.slide:
            self._view.cover(*self.on_screen().bounds)
        self.moved.emit()

    @property
    def magnification(self) -> float | None:
        slide = self.current.slide
        return self.camera.zoom * _UM_PER_SCREEN_PX_AT_1X if slide and slide.mpp else None

    def magnify(self, power: float) -> None:
        if self.magnification is not None:
            self.camera.zoom = power / _UM_PER_SCREEN_PX_AT_1X

    def fit(self) -> None:
        """Show the whole slide. napari's own reset would make room for hidden layers too."""
        if slide := self.current.slide:
            size = np.array([slide.height, slide.width]) * world_per_pixel(slide)
            room = self.viewer.canvas.viewbox_size(self.viewer.layers)
            self.camera.zoom = _FILL * min(room / turned_size(size, self.rotation.degrees))
            self.camera.center = tuple(size / 2)

    def fly_to(self, x: float, y: float, side: float | None = None) -> None:
        """Centre on a level-0 pixel, and zoom to show `side` pixels."""
        unit = world_per_pixel(self.current.require_slide())
        self.camera.center = (y * unit, x * unit)
        if side:
            self.camera.zoom = min(self.viewer.canvas.viewbox_size(self.viewer.layers)) / (side * unit)

    def on_screen(self) -> shapely.Polygon:
        """In level-0 pixels. It is no upright box when the view is turned."""
        return shapely.Polygon(self.rotation.corners()[:, ::-1] / world_per_pixel(self.current.require_slide()))
