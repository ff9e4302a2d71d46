"""Telling tissue from glass and pen ink on an overview of 16 µm per pixel."""

from enum import StrEnum

import cv2
import numpy as np
from numpy.typing import NDArray

from ovascope.slides.source import Pixels

_ELLIPSE = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))
_SQUARE = np.ones((3, 3), np.uint8)
_BLACK = 8  # JPEG leaves a black background a little above zero


class TissueRule(StrEnum):
    DEFAULT = "default"  # the paper's rule, less pen ink
    PAPER = "paper"


def tissue_mask(overview: Pixels, rule: TissueRule) -> NDArray[np.bool_]:
    hsv = cv2.cvtColor(black_as_glass(overview), cv2.COLOR_RGB2HSV)
    stained = hsv[..., 1] > 15
    clean = ~_ink(hsv) if rule == TissueRule.DEFAULT else np.ones_like(stained)
    mask = cv2.morphologyEx((stained & clean).astype(np.uint8), cv2.MORPH_CLOSE, _ELLIPSE, iterations=2)
    mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, _ELLIPSE, iterations=2)
    return (mask > 0) & clean  # closing bridges a stroke that crosses tissue


def _ink(hsv: NDArray) -> NDArray[np.bool_]:
    """Strokes in colours that haematoxylin, eosin and blood do not have."""
    hue, saturation, value = hsv[..., 0].astype(np.int16) * 2, hsv[..., 1], hsv[..., 2]
    green = (hue >= 70) & (hue <= 200) & (saturation > 25)
    blue = (hue > 200) & (hue <= 230) & (saturation > 70)
    navy = (hue > 230) & (hue <= 250) & (saturation > 190)
    # Red ink over eosin looks like blood, so it counts only where it joins a stroke of pure red.
    pure_red = ((hue >= 354) | (hue <= 12)) & (saturation > 195)
    reddish = ((hue >= 344) | (hue <= 12)) & (saturation > 165)
    count, blob = cv2.connectedComponents(reddish.astype(np.uint8))
    red = np.zeros_like(reddish)
    pure, whole = (np.bincount(blob[part], minlength=count) for part in (pure_red, reddish))
    red[reddish] = (pure > 0.3 * whole)[blob[reddish]]
    black = (value < 70) & (saturation < 90)
    strokes = cv2.morphologyEx((green | blue | navy | red | black).astype(np.uint8), cv2.MORPH_OPEN, _SQUARE)
    return cv2.dilate(strokes, _ELLIPSE) > 0  # a stroke's edge is a blend of ink and what lies under it


def black_as_glass(pixels: Pixels) -> Pixels:
    """Whiten black background, as UBC-OCEAN has. Black specks inside a nucleus stay."""
    if not cv2.countNonZero(_black(pixels[::3])):  # an area that counts has three rows, even at an edge
        return pixels
    black = _black(pixels)
    areas = cv2.morphologyEx(black, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    return pixels | (cv2.dilate(areas, _SQUARE, iterations=2) & black)[..., None]


def _black(pixels: Pixels) -> NDArray:
    return cv2.inRange(pixels, (0, 0, 0), (_BLACK,) * 3)


def not_brightfield(overview: Pixels) -> str | None:
    """What the image is, if it cannot be a stained section seen in transmitted light."""
    pixels = overview.reshape(-1, 3)[:: max(1, overview.size // 3_000_000)]
    darkest, brightest = pixels.min(axis=1), pixels.max(axis=1)
    content = (brightest > _BLACK) & (darkest < 255)
    if not content.any():
        return None
    if np.median(darkest[content]) < 25:
        return "a fluorescence or dark-field image"
    if (brightest - darkest).max() <= 3 and (brightest[content] < 200).mean() > 0.01:
        return "a greyscale image"
    return None
