"""Cutting a slide's tissue into 256 px patches at 20x, 10x or 5x."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from ovascope.core.errors import OvascopeError, ScaleError
from ovascope.core.progress import Job
from ovascope.slides.overview import read_overview
from ovascope.slides.patches import Patches
from ovascope.slides.slide import Slide
from ovascope.slides.source import Box, Pixels
from ovascope.slides.tissue import TissueRule, black_as_glass, not_brightfield, tissue_masks

PATCH_PX = 256
MAGNIFICATIONS = (20, 10, 5)
DEFAULT_MAGNIFICATION = 20
FEWEST_PATCHES = 10
OVERVIEW_PX_PER_PATCH = 8  # at 20x; the overview has 16 µm per pixel at any magnification
_MOST_ENLARGEMENT = 2
_CLOSE_ENOUGH = 0.05
_LEAST_TISSUE = 0.2
_TISSUE_ROUND_A_HOLE = 0.25
_SQUARE = np.ones((3, 3), np.uint8)


@dataclass(frozen=True, eq=False)
class TissuePatches(Patches):
    lost: NDArray[np.bool_]  # where the file lacks the tissue's tiles


def target_mpp(magnification: int) -> float:
    if magnification not in MAGNIFICATIONS:
        raise OvascopeError(f"Patches cannot be cut at {magnification}x. Choose a magnification of 20, 10 or 5.")
    return 10 / magnification


def patch_um(magnification: int) -> float:
    return PATCH_PX * target_mpp(magnification)


def patch_size(slide: Slide, magnification: int = DEFAULT_MAGNIFICATION) -> int:
    """The side of a patch in level-0 pixels."""
    if slide.mpp is None:
        raise ScaleError(
            f"{slide.path.name} does not state a believable scale, and Ovascope never guesses one. "
            "Give its µm per pixel (--mpp on the command line): about 0.5 at 20x, 0.25 at 40x."
        )
    if slide.mpp > (coarsest := _MOST_ENLARGEMENT * target_mpp(magnification)):
        raise ScaleError(
            f"{slide.path.name} has {slide.mpp:.4g} µm per pixel, too coarse to analyse at {magnification}x. "
            f"Use a scan of {coarsest:g} µm per pixel ({magnification / _MOST_ENLARGEMENT:g}x) or finer."
        )
    return _side(slide, magnification)


def _side(slide: Slide, magnification: int) -> int:
    assert slide.mpp is not None
    wanted = target_mpp(magnification) / slide.mpp
    nearest = min((level.downsample for level in slide.scanned_levels), key=lambda d: abs(d / wanted - 1))
    close = abs(nearest / wanted - 1) <= _CLOSE_ENOUGH + 1e-9
    return round(PATCH_PX * (nearest if close else wanted))


def slide_notes(slide: Slide, magnification: int = DEFAULT_MAGNIFICATION) -> list[str]:
    """What a reader should know of how the slide was read and scaled."""
    notes = list(slide.source.notes)
    if slide.scale and slide.scale.note:
        notes.append(slide.scale.note)
    if slide.mpp and 1 + _CLOSE_ENOUGH < slide.mpp / target_mpp(magnification) <= _MOST_ENLARGEMENT:
        notes.append(
            f"The scan ({slide.mpp:.3g} µm/px) is coarser than {magnification}x, so its patches were enlarged."
        )
    return notes


def find_patches(
    slide: Slide, rule: TissueRule = TissueRule.DEFAULT, magnification: int = DEFAULT_MAGNIFICATION
) -> Job[TissuePatches]:
    """The grid's patches that are over a fifth tissue, row by row."""
    size = patch_size(slide, magnification)
    overview = yield from read_overview(slide, _side(slide, DEFAULT_MAGNIFICATION) / OVERVIEW_PX_PER_PATCH)
    slide.overview = overview.pixels
    kind = not_brightfield(overview.pixels) if slide.source.colour else "a greyscale or fluorescence image"
    if kind:
        raise NotBrightfieldError(f"{slide.path.name} is {kind}. It can be viewed, but only H&E gets a subtype.")
    tissue, visible = tissue_masks(overview.pixels, rule)
    lost = _lost_tissue(slide, overview.pixels, tissue & visible)
    ys, xs = (
        np.rint(np.arange(0, full + 1, size) * reduced / full).astype(int)
        for full, reduced in zip((slide.height, slide.width), tissue.shape, strict=True)
    )

    def shares(mask: NDArray[np.bool_], margin: int = 0) -> NDArray:
        summed = cv2.integral(np.uint8(mask))
        top, bottom = ys[:-1, None] + margin, ys[1:, None] - margin
        left, right = xs[:-1] + margin, xs[1:] - margin
        inside = summed[bottom, right] - summed[bottom, left] - summed[top, right] + summed[top, left]
        return inside / ((bottom - top) * (right - left))

    # Damage may hide tissue. Those patches stay in, to be counted as unreadable.
    hidden = overview.damaged | lost
    blank = shares(visible | hidden, margin=1) == 0  # a patch's rim may show a little of its neighbours
    chosen = (shares(tissue | hidden) > _LEAST_TISSUE) & ~blank
    corners = np.argwhere(chosen)[:, ::-1].astype(np.int64) * size
    return TissuePatches(corners, size, lost=shares(lost, margin=1)[chosen] > 0)


def _lost_tissue(slide: Slide, overview: Pixels, tissue: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Where a missing tile held tissue. Many files leave out the tiles of bare glass, and that is no loss."""
    missing = np.zeros_like(tissue)
    if not len(tiles := slide.source.missing_tiles):
        return missing
    scale = np.divide(tissue.shape[::-1], (slide.width, slide.height))
    starts, ends = (np.rint(corners * scale).astype(int) for corners in (tiles[:, :2], tiles[:, :2] + tiles[:, 2:]))
    for (left, top), (right, bottom) in zip(starts.tolist(), ends.tolist(), strict=True):
        missing[top:bottom, left:right] = True
    # Where no level shows what was there, tissue that runs right up to a hole went on into it.
    unseen = missing & (overview.min(axis=2) >= 250)
    count, hole = cv2.connectedComponents(np.uint8(unseen))
    beside = cv2.dilate(hole.astype(np.float32), _SQUARE).astype(int)
    rim, touched = (np.bincount(beside[~unseen & part], minlength=count) for part in (True, tissue))
    edge = np.concatenate([hole[0], hole[-1], hole[:, 0], hole[:, -1]])
    background = np.bincount(edge, minlength=count) > len(edge) / 2
    cut = (touched > _TISSUE_ROUND_A_HOLE * rim) & ~background
    lost = np.where(unseen, cut[hole], missing & tissue)
    return cv2.morphologyEx(np.uint8(lost), cv2.MORPH_OPEN, _SQUARE) > 0  # less the blur of tissue next to a tile


def touches_missing_tile(slide: Slide, x: int, y: int, size: int) -> bool:
    starts, sizes = np.hsplit(slide.source.missing_tiles, 2)
    return bool(((starts < (x + size, y + size)) & (starts + sizes > (x, y))).all(axis=1).any())


class NotBrightfieldError(OvascopeError):
    """The image cannot be an H&E section."""


def shortage(slide: Slide, count: int, magnification: int = DEFAULT_MAGNIFICATION) -> str | None:
    """Why a slide of `count` patches cannot be analysed, if it cannot."""
    if count >= FEWEST_PATCHES:
        return None
    found = f"only {count} patches of tissue" if count else "no tissue"
    return (
        f"{slide.path.name} has {found}; at least {FEWEST_PATCHES} patches of {patch_um(magnification):g} µm "
        "are needed. Check that it is the right file and that its scale is right."
    )


def read_patch(slide: Slide, x: int, y: int, size: int) -> Pixels:
    return black_as_glass(slide.read(Box(x, y, size, size), PATCH_PX, PATCH_PX))
