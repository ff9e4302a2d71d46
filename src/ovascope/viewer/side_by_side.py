"""Several maps of one slide in napari's grid, which links their pan and zoom."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from napari.layers import Image, Shapes
from numpy.typing import NDArray

from ovascope.annotations.regions import Annotations
from ovascope.slides.patches import Patches
from ovascope.viewer.layers import map_layer, placement
from ovascope.viewer.outlines import Outlines
from ovascope.viewer.rings import rings_of
from ovascope.viewer.shapes import add_rings, empty_layer, near_enough

_LAYERS_PER_CELL = 3  # the slide, a map, the outlines


@dataclass(frozen=True, eq=False)
class Cell:
    title: str
    patches: Patches
    values: NDArray  # from 0 to 1, or a colour for each patch
    signed: bool = False  # from -1 to 1


class SideBySide:
    """A layer lives in one cell only, so each cell gets its own. The first has the outlines that can be edited."""

    def __init__(self, outlines: Outlines) -> None:
        self.outlines, self.scene, self.viewer = outlines, outlines.scene, outlines.viewer
        self.maps: list[Image] = []
        self._cells: Sequence[Cell] = ()
        self._added: list[Any] = []
        self._hidden: list[Any] = []
        self._mirrored: tuple[Annotations, float] | None = None
        session = self.scene.session
        for signal in (session.annotations_changed, outlines.lines_fitted):
            signal.connect(session.guard(self._mirror))
        self.scene.map_changed.connect(self._restyle)

    def show(self, cells: Sequence[Cell]) -> None:
        slide, layers = self.scene.session.require_slide(), self.viewer.layers
        if (
            len(cells) == len(self.maps)
            and all(layer in layers for layer in self._added)
            and all(
                new.values.ndim == old.values.ndim and new.signed == old.signed
                for new, old in zip(cells, self._cells, strict=True)
            )
        ):
            self._cells = cells
            for cell, layer in zip(cells, self.maps, strict=True):
                layer.data, options = map_layer(slide, cell.patches, cell.values)
                layer.name, layer.scale, layer.translate = cell.title, options["scale"], options["translate"]
            return
        self.close()
        self.outlines.use("pan_zoom")
        self.scene.restyle(in_grid=True)
        original, order = self.scene.slide_layer, list[Any]()
        assert original is not None
        for cell in cells:
            data, options = map_layer(slide, cell.patches, cell.values)
            if cell.values.ndim == 1:
                options |= {"contrast_limits": (-1 if cell.signed else 0, 1), "colormap": "PuOr_r"}
            self.maps.append(Image(data, name=cell.title, **options))
            if order:
                copy = Image(
                    original.data, name="Slide", rgb=True, contrast_limits=(0, 255), cache=False, **placement(slide)
                )
                order += [copy, self.maps[-1], empty_layer(slide, "Outlines")]
                order[-1].editable = False
            else:
                order += [original, self.maps[-1], self.outlines.layer]
        self._cells, self._added = cells, [layer for layer in order if layer not in layers]
        self._hidden = [layer for layer in layers if layer not in order and layer.visible]
        for layer in self._hidden:
            layer.visible = False
        for place, layer in enumerate(order):
            layers.move(layers.index(layer), place) if layer in layers else layers.insert(place, layer)
        for layer in self.maps:
            layer.name_overlay.update({"visible": True, "font_size": 9, "position": "top_left"})
        self._restyle()
        self._mirror()
        grid = self.viewer.canvas.grid
        grid.stride, grid.shape, grid.spacing, grid.enabled = _LAYERS_PER_CELL, (-1, -1), 4, True
        layers.selection.active = self.outlines.layer
        self.viewer.reset_view()

    def close(self) -> None:
        if not self.maps:
            return
        grid = self.viewer.canvas.grid
        grid.enabled, grid.stride = False, 1
        added, self.maps, self._added, self._mirrored = self._added, [], [], None
        for layer in added:
            self.scene.discard(layer)
        for layer in self._hidden:
            layer.visible = True
        self.scene.restyle(in_grid=False)
        self.viewer.reset_view()

    def _restyle(self) -> None:
        for cell, layer in zip(self._cells, self.maps, strict=False):
            # Stain showing through would pass for a difference.
            layer.opacity, layer.visible = 1 if cell.signed else self.scene.opacity, self.scene.map_visible
            if cell.values.ndim == 1:
                layer.colorbar.update(
                    {"box": True, "visible": cell.signed or layer is self.maps[0], "size": (12, 70), "font_size": 7}
                )
                if not cell.signed:
                    layer.colormap = self.scene.colours

    def _mirror(self) -> None:
        if not self.maps:
            return
        annotations, width = self.scene.session.annotations, self.outlines.line_width()
        if self._mirrored and self._mirrored[0] is annotations and near_enough(self._mirrored[1], width):
            return
        self._mirrored = (annotations, width)
        for layer in self._added:
            if isinstance(layer, Shapes):
                layer.remove(list(range(layer.nshapes)))
                add_rings(layer, [ring for region in annotations for ring in rings_of(region)], width)
