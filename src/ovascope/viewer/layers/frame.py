"""A frame round one patch. The map is put away meanwhile, so that the tissue is seen as it is."""

import numpy as np
from napari.layers import Image
from psygnal import Signal

from ovascope.core.errors import OvascopeError
from ovascope.viewer.layers.placement import placement
from ovascope.viewer.layers.scene import Scene

_CELLS = 96  # across the patch
_RIM = [(255, 230, 0, 255), (255, 230, 0, 255), (0, 0, 0, 255)]  # from the inside out, so it shows on glass too
_PATCHES_ON_SCREEN = 2.5


class Frame:
    changed = Signal()

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.layer: Image | None = None
        scene.jobs.connect(self.clear, scene.current.left)
        scene.jobs.connect(self._give_way, scene.map_changed)
        scene.guard.deleted.connect(self._on_deleted)

    def show(self, x: int, y: int, size: int) -> None:
        """Go to the patch with this corner and side, in level-0 pixels."""
        scene, cell = self.scene, size / _CELLS
        if scene.in_grid:
            raise OvascopeError("A patch can be framed only in the single view. End the comparison first.")
        where = placement(scene.current.require_slide(), cell, x - len(_RIM) * cell, y - len(_RIM) * cell)
        if self.layer is None:
            self.layer = Image(_picture(), rgb=True, name="Frame", interpolation2d="nearest", **where)
            scene.guard.pin(self.layer, where)
            scene.add_under_outlines(self.layer)
        else:
            scene.guard.pin(self.layer, where)
        scene.put_map_away(self)
        scene.fly_to(x + size / 2, y + size / 2, side=_PATCHES_ON_SCREEN * size)
        self.changed.emit()

    def clear(self) -> None:
        layer, self.layer = self.layer, None
        self.scene.guard.discard(layer)
        self.scene.bring_map_back(self)
        self.changed.emit()

    def _give_way(self) -> None:
        if self.scene.in_grid and self.layer is not None:
            self.clear()

    def _on_deleted(self, layer: object) -> None:
        if layer is self.layer:
            self.clear()


def _picture() -> np.ndarray:
    picture = np.zeros((_CELLS, _CELLS, 4), np.uint8)
    for colour in _RIM:
        framed = np.full((len(picture) + 2, len(picture) + 2, 4), colour, np.uint8)
        framed[1:-1, 1:-1] = picture
        picture = framed
    return picture
