"""Telling an outline that crosses itself here and there from a scribble, which takes minutes to untangle."""

import numpy as np
import shapely

from ovascope.core.errors import OvascopeError

_SPARE_CROSSINGS = 10_000  # beyond one for each edge, which a shaky hand or a traced mask can reach


class TangleError(OvascopeError):
    """An outline crosses itself too often to enclose anything in particular."""


def refuse_tangle(ring: shapely.LinearRing) -> None:
    points = shapely.get_coordinates(ring)
    ends = np.stack([points[:-1], points[1:]], axis=1)
    edges = shapely.linestrings(ends[(points[:-1] != points[1:]).any(axis=1)])
    tree = shapely.STRtree(edges)
    most = len(edges) + _SPARE_CROSSINGS
    # In random order and in batches that double, so that the count stops soon after it passes the limit.
    order = np.random.default_rng(0).permutation(len(edges))
    crossings = 0.0
    for batch in np.split(order, 2 ** np.arange(len(edges).bit_length())):
        meetings = tree.query(edges[batch], "intersects").shape[1]
        crossings += (meetings - 3 * len(batch)) / 2  # each edge also meets itself and its two neighbours
        if crossings > most:
            raise TangleError(
                f"The outline that starts at ({points[0, 0]:.0f}, {points[0, 1]:.0f}) crosses itself over "
                f"{most:,} times, so it is a scribble and no region. Draw round the region's edge instead."
            )
