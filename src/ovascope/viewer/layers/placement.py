"""Layers for a slide and its maps. World coordinates are µm from the slide's corner, or pixels without a scale."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ovascope.slides.patches import Patches
from ovascope.slides.slide import Slide


def world_per_pixel(slide: Slide) -> float:
    return slide.mpp or 1.0


def placement(slide: Slide, cell: float = 1, x: float = 0, y: float = 0, image: bool = True) -> dict[str, Any]:
    """napari centres an image's pixel on its coordinate, so images are moved by half a cell."""
    unit = world_per_pixel(slide)
    half = cell / 2 if image else 0
    return {
        "scale": (cell * unit,) * 2,
        "translate": ((y + half) * unit, (x + half) * unit),
        "units": ("µm" if slide.mpp else "pixel",) * 2,
    }


def slide_options(slide: Slide) -> dict[str, Any]:
    options = {"name": slide.name, "rgb": True, "multiscale": True, "contrast_limits": (0, 255), "cache": False}
    return options | {"interpolation2d": "linear", **placement(slide)}


def map_layer(slide: Slide, patches: Patches, values: NDArray) -> tuple[NDArray, dict[str, Any]]:
    """`values` has a number for each patch, or a colour. Where there is no patch, the layer is clear."""
    rasters = [patches.raster(column) for column in values.reshape(len(patches), -1).T]
    first = rasters[0]
    options = placement(slide, first.cell, first.x, first.y) | {"interpolation2d": "nearest"}
    if values.ndim == 1:
        return first.values, options
    colours = np.dstack([*(raster.values for raster in rasters), ~np.isnan(first.values)])
    return (np.nan_to_num(colours) * 255).astype(np.uint8), options | {"rgb": True}
