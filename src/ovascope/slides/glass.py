"""The colour that the scanner gave a slide's glass, found on an overview of 16 µm per pixel."""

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
