"""Pen ink on an overview of 16 µm per pixel."""

import cv2
import numpy as np
from numpy.typing import NDArray

from ovascope.slides.glass import spread
from ovascope.slides.source import Pixels

_EDGE = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))
_SQUARE = np.ones((3, 3), np.uint8)
_MOST_INK_SPREAD = 3.0  # of 255, over 80 µm
_LEAST_STROKE_PX = 64  # a patch


def ink_mask(overview: Pixels, stained: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Strokes in colours that haematoxylin, eosin and blood do not have, or without their texture."""
    hue, saturation, value = cv2.split(cv2.cvtColor(overview, cv2.COLOR_RGB2HSV))
    hue = hue.astype(np.int16) * 2
    green = (hue >= 70) & (hue <= 200) & (saturation > 25)
    blue = (hue > 200) & (hue <= 230) & (saturation > 70)
    navy = (hue > 230) & (hue <= 250) & (saturation > 190)
    # Red ink over eosin looks like blood, so it counts only where it joins a stroke of pure red.
    pure_red = ((hue >= 354) | (hue <= 12)) & (saturation > 195)
    red = _blobs_of(((hue >= 344) | (hue <= 12)) & (saturation > 165), pure_red, least_share=0.3)
    black = (value < 70) & (saturation < 90)
    violet = _violet(overview, hue, saturation, stained)
    strokes = cv2.morphologyEx(np.uint8(green | blue | navy | red | black | violet), cv2.MORPH_OPEN, _SQUARE)
    return cv2.dilate(strokes, _EDGE) > 0  # a stroke's edge is a blend of ink and what lies under it


def _violet(overview: Pixels, hue: NDArray, saturation: NDArray, stained: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Violet is haematoxylin's colour too. Ink is even, and some of it lies on glass.

    Over tissue it has texture, so there it counts only where it is strong and joins such a stroke.
    """
    strong = (hue > 230) & (hue <= 320) & (saturation > 150)
    coloured = strong | ((hue > 230) & (hue <= 282) & (saturation > 50))
    even = coloured & (spread(overview, 5) < _MOST_INK_SPREAD)
    count, blob, sizes, _ = cv2.connectedComponentsWithStats(np.uint8(even))
    beside_glass = cv2.dilate(np.uint8(~stained), _EDGE, iterations=2) > 0
    on_glass = np.bincount(blob[even & beside_glass], minlength=count) > 0
    pure = (on_glass & (sizes[:, cv2.CC_STAT_AREA] >= _LEAST_STROKE_PX))[blob]
    pure = cv2.dilate(np.uint8(pure), _EDGE) > 0  # evenness ends short of a stroke's edge
    return (pure & coloured) | _blobs_of(strong, pure, least_share=0.1)


def _blobs_of(mask: NDArray[np.bool_], certain: NDArray[np.bool_], least_share: float) -> NDArray[np.bool_]:
    """The connected parts of `mask` in which over a share of the pixels is `certain`."""
    count, blob = cv2.connectedComponents(np.uint8(mask))
    sure, whole = (np.bincount(blob[part], minlength=count) for part in (mask & certain, mask))
    return (sure > least_share * whole)[blob]
