"""The hottest part of a heatmap as regions."""

import math
from dataclasses import replace

import numpy as np
import shapely
from numpy.typing import NDArray

from ovascope.annotations.regions import Region, areas_of, make_region
from ovascope.slides.patches import Patches


def hotspot(patches: Patches, heat: NDArray, share: float) -> Region:
    """One region, of as many islands as it takes, over the hottest `share` of the patches."""
    corners = patches.corners[np.argsort(-heat, kind="stable")[: math.ceil(share * len(patches))]]
    shape = shapely.union_all(shapely.box(*corners.T, *(corners + patches.size).T)).simplify(0)
    return replace(make_region(areas_of(shape), "Hotspot", (230, 0, 140)), model_made=True)
