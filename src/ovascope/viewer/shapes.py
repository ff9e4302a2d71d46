"""Shapes layers of outlines."""

from collections.abc import Sequence

import numpy as np
from napari.layers import Shapes

from ovascope.slides.slide import Slide
from ovascope.viewer.layers import placement
from ovascope.viewer.rings import Ring


def empty_layer(slide: Slide, name: str) -> Shapes:
    layer = Shapes(ndim=2, name=name, opacity=1, **placement(slide, image=False))
    layer.current_face_color = "transparent"
    return layer


def add_rings(layer: Shapes, rings: Sequence[Ring], width: float) -> None:
    if rings:
        colours = np.array([(*ring.region.colour, 255) for ring in rings if ring.region]) / 255
        layer.add_polygons([r.vertices for r in rings], edge_color=colours, face_color="transparent", edge_width=width)


def near_enough(width: float, wanted: float) -> bool:
    """A change of line width triangulates every outline again, so a small one is not worth it."""
    return 0.6 < width / wanted < 1.7
