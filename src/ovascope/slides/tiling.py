"""Cutting a slide's tissue into 256 px patches at 20x."""

import cv2
import numpy as np

from ovascope.core.errors import OvascopeError, ScaleError
from ovascope.core.progress import Job
from ovascope.slides.overview import read_overview
from ovascope.slides.patches import Patches
from ovascope.slides.slide import Box, Slide
from ovascope.slides.source import Pixels
from ovascope.slides.tissue import TissueRule, black_as_glass, not_brightfield, tissue_mask

PATCH_PX = 256
TARGET_MPP = 0.5
FEWEST_PATCHES = 10
OVERVIEW_PX_PER_PATCH = 8  # the overview is 1/32 of the 20x image
_COARSEST_MPP = 1.0
_CLOSE_ENOUGH = 0.05
_LEAST_TISSUE = 0.2


def patch_size(slide: Slide) -> int:
    """The side of a patch in level-0 pixels."""
    if slide.mpp is None:
        raise ScaleError(
            f"{slide.path.name} does not state a believable scale, and Ovascope never guesses one. "
            "Give its µm per pixel (--mpp on the command line): about 0.5 at 20x, 0.25 at 40x."
        )
    if slide.mpp > _COARSEST_MPP:
        raise ScaleError(
            f"{slide.path.name} has {slide.mpp:.4g} µm per pixel, too coarse to analyse. "
            f"Use a scan of {_COARSEST_MPP:g} µm per pixel (10x) or finer."
        )
    wanted = TARGET_MPP / slide.mpp
    nearest = min((level.downsample for level in slide.scanned_levels), key=lambda d: abs(d / wanted - 1))
    close = abs(nearest / wanted - 1) <= _CLOSE_ENOUGH + 1e-9
    return round(PATCH_PX * (nearest if close else wanted))


def scale_notes(slide: Slide) -> list[str]:
    notes = [slide.scale.note] if slide.scale and slide.scale.note else []
    if slide.mpp and TARGET_MPP * (1 + _CLOSE_ENOUGH) < slide.mpp <= _COARSEST_MPP:
        notes.append(f"The scan ({slide.mpp:.3g} µm/px) is coarser than 20x, so its patches were enlarged.")
    return notes


def find_patches(slide: Slide, rule: TissueRule = TissueRule.DEFAULT) -> Job[Patches]:
    """The grid's patches that are over a fifth tissue, row by row."""
    size = patch_size(slide)
    overview = yield from read_overview(slide, size / OVERVIEW_PX_PER_PATCH)
    slide.overview = overview.pixels
    kind = not_brightfield(overview.pixels) if slide.source.colour else "a greyscale or fluorescence image"
    if kind:
        raise NotBrightfieldError(f"{slide.path.name} is {kind}. It can be viewed, but only H&E gets a subtype.")
    # Damage may hide tissue. Those patches stay in, to be counted when they cannot be read.
    mask = tissue_mask(overview.pixels, rule) | overview.damaged
    ys, xs = (
        np.rint(np.arange(0, full + 1, size) * reduced / full).astype(int)
        for full, reduced in zip((slide.height, slide.width), mask.shape, strict=True)
    )
    summed = cv2.integral(mask.astype(np.uint8))[np.ix_(ys, xs)]
    share = np.diff(np.diff(summed, axis=0), axis=1) / np.outer(np.diff(ys), np.diff(xs))
    return Patches(np.argwhere(share > _LEAST_TISSUE)[:, ::-1].astype(np.int64) * size, size)


class NotBrightfieldError(OvascopeError):
    """The image cannot be an H&E section."""


def shortage(slide: Slide, count: int) -> str | None:
    """Why a slide of `count` patches cannot be analysed, if it cannot."""
    if count >= FEWEST_PATCHES:
        return None
    found = f"only {count} patches of tissue" if count else "no tissue"
    return (
        f"{slide.path.name} has {found}; at least {FEWEST_PATCHES} patches of 128 µm are needed. "
        "Check that it is the right file and that its scale is right."
    )


def read_patch(slide: Slide, x: int, y: int, size: int) -> Pixels:
    return black_as_glass(slide.read(Box(x, y, size, size), PATCH_PX, PATCH_PX))
