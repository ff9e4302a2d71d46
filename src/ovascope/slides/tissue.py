"""Telling tissue from glass and pen ink on an overview of 16 µm per pixel."""

from enum import StrEnum
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ovascope.slides.glass_and_ink import glass_colour, ink_mask, without_tint
from ovascope.slides.source import Pixels

TISSUE_REVISION = 3  # raise it when a rule may pick other patches than before; cached work is then redone
_ELLIPSE, _THIN_ELLIPSE = (cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side)) for side in (7, 5))
_SQUARE = np.ones((3, 3), np.uint8)
_BLACK = 8  # JPEG leaves a black background a little above zero
_LEAST_SATURATION = 15
_LEAST_CORE_PX = 44  # 0.7 mm
_LEAST_CONTRAST = 8  # of 255, by which anything that can be seen is darker than the glass


class TissueRule(StrEnum):
    DEFAULT = "default"  # the paper's rule on glass of any tint, with needle cores, and less pen ink and blank patches
    PAPER = "paper"


class TissueMasks(NamedTuple):
    tissue: NDArray[np.bool_]  # with the gaps that closing bridges
    visible: NDArray[np.bool_]  # where anything differs from glass; everywhere, under the paper's rule


def tissue_masks(overview: Pixels, rule: TissueRule) -> TissueMasks:
    overview = black_as_glass(overview)
    if rule == TissueRule.PAPER:
        return TissueMasks(_opened(_closed(_stained(overview))), np.ones(overview.shape[:2], bool))
    glass = glass_colour(overview)
    balanced = without_tint(overview, glass)
    stained = _stained(balanced)
    clean = ~ink_mask(balanced, stained)
    stained &= clean
    closed = _closed(stained)
    broad = _opened(closed)
    tissue = (broad | _cores(closed, broad, stained)) & clean  # closing bridges a stroke that crosses tissue
    like_glass = cv2.inRange(cv2.subtract(glass, overview), (0, 0, 0), (_LEAST_CONTRAST,) * 3) > 0
    return TissueMasks(tissue, stained | ~like_glass)


def _stained(overview: Pixels) -> NDArray[np.bool_]:
    return cv2.cvtColor(overview, cv2.COLOR_RGB2HSV)[..., 1] > _LEAST_SATURATION


def _closed(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return cv2.morphologyEx(np.uint8(mask), cv2.MORPH_CLOSE, _ELLIPSE, iterations=2) > 0


def _opened(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return cv2.morphologyEx(np.uint8(mask), cv2.MORPH_OPEN, _ELLIPSE, iterations=2) > 0


def _cores(closed: NDArray[np.bool_], broad: NDArray[np.bool_], stained: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Opening takes all that is under 200 µm wide. What is 80 µm wide, long and solid is tissue, not dust."""
    strips = cv2.morphologyEx(np.uint8(closed), cv2.MORPH_OPEN, _THIN_ELLIPSE) > 0
    cores = np.zeros_like(strips)
    for mask in (strips, strips & ~broad):  # cores by themselves, and those that touch a broad piece
        count, piece, boxes, _ = cv2.connectedComponentsWithStats(np.uint8(mask))
        narrow, solid = (np.bincount(piece[mask & part], minlength=count) for part in (~broad, stained))
        area = boxes[:, cv2.CC_STAT_AREA]
        long = np.hypot(boxes[:, cv2.CC_STAT_WIDTH], boxes[:, cv2.CC_STAT_HEIGHT]) >= _LEAST_CORE_PX
        cores |= (long & (narrow > area / 5) & (solid > area / 2))[piece]
    return cores


def is_blank(patch: Pixels) -> bool:
    """Even and bright, as glass is, and as a tile that is not there is."""
    mean, deviation = cv2.meanStdDev(patch[::8])
    return bool(deviation.max() < 1 and mean.min() > 200)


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
