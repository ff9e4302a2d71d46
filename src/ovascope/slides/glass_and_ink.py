"""What is not tissue on an overview of 16 µm per pixel: glass, in the colour that the scanner gave it, and pen ink."""

import cv2
import numpy as np
from numpy.typing import NDArray

from ovascope.slides.source import Pixels

_WINDOW_PX = 7  # just under a patch
_MOST_SPREAD = 2.0  # of 255; tissue has more texture than this, and so has mucin
_PADDING = 253  # white that was never scanned, after JPEG
_MOST_SATURATION, _LEAST_VALUE = 70, 128
_MOST_GREY_SATURATION = 5
_MOST_DIMMING = 0.05  # of glass within the tissue, against that round it
_STEP_PX = 4  # glass changes slowly, so its colour is worked out at every fourth pixel
_EDGE = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))
_SQUARE = np.ones((3, 3), np.uint8)
_MOST_INK_SPREAD = 3.0  # of 255, over 80 µm
_LEAST_STROKE_PX = 64  # a patch


def spread(pixels: Pixels, side: int) -> NDArray[np.float32]:
    """The standard deviation round each pixel in green, which both stains absorb."""
    green = cv2.extractChannel(pixels, 1)
    mean = cv2.boxFilter(green, cv2.CV_32F, (side, side))
    return np.sqrt(np.abs(cv2.sqrBoxFilter(green, cv2.CV_32F, (side, side)) - mean * mean))


def glass_colour(overview: Pixels) -> Pixels:
    """For each pixel, the colour of the nearest glass. White if the image shows none."""
    sampled = np.s_[::_STEP_PX, ::_STEP_PX]
    colours = cv2.blur(overview, (3, 3))[sampled]
    glass = _find_glass(colours, spread(overview, _WINDOW_PX)[sampled] < _MOST_SPREAD)
    if not glass.any():
        return np.full_like(overview, 255)
    _, nearest = cv2.distanceTransformWithLabels(np.uint8(~glass), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)
    field = colours[glass][nearest - 1]  # labels count the glass pixels row by row, from 1
    return field.repeat(_STEP_PX, 0).repeat(_STEP_PX, 1)[: overview.shape[0], : overview.shape[1]]


def _find_glass(colours: Pixels, even: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Even and pale areas. One that tissue encloses must also be as bright as the rest, or it is a pool of fluid."""
    _, saturation, value = cv2.split(cv2.cvtColor(np.ascontiguousarray(colours), cv2.COLOR_RGB2HSV))
    pale = even & (saturation <= _MOST_SATURATION) & (value >= _LEAST_VALUE)
    if not pale.any():
        return pale
    padding = pale & (colours.min(axis=2) >= _PADDING)
    outside = np.pad(padding[1:-1, 1:-1], 1, constant_values=True) if min(pale.shape) > 2 else np.ones_like(pale)
    near_outside = cv2.dilate(np.uint8(outside), np.ones((5, 5), np.uint8)) > 0
    _, area = cv2.connectedComponents(np.uint8(pale))
    outer = ~padding & np.isin(area, area[pale & near_outside])
    brightness = colours.mean(axis=2)
    if outer.any():
        dimmest = (1 - _MOST_DIMMING) * np.median(brightness[outer])
    else:  # the brightest may be white padding, and glass is darker than that
        dimmest = (1 - 2 * _MOST_DIMMING) * brightness[pale].max()
    return outer | (pale & ~padding & (brightness >= dimmest))


def without_tint(overview: Pixels, glass: Pixels) -> Pixels:
    """The overview as it would be on grey glass of the same brightness. Where the glass is grey, it stays as it is."""
    _, saturation, value = cv2.split(cv2.cvtColor(glass, cv2.COLOR_RGB2HSV))
    if saturation.max() <= _MOST_GREY_SATURATION:
        return overview
    transmitted = cv2.divide(overview, glass, scale=255)  # at most 255, so that white padding takes no colour
    balanced = cv2.multiply(transmitted, cv2.merge([value] * 3), scale=1 / 255)
    return cv2.copyTo(balanced, np.uint8(saturation > _MOST_GREY_SATURATION), overview.copy())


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
