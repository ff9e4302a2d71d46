"""A whole slide at low resolution, read block by block so that any size fits in memory."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from ovascope.core.errors import OvascopeError
from ovascope.core.progress import Job, Progress
from ovascope.slides.slide import Slide
from ovascope.slides.source import Box, Pixels, UnreadableTileError, resize

_CELL = 8  # overview pixels; damage is located this finely
_MOST_DAMAGED_CELLS = 2000


@dataclass
class Overview:
    pixels: Pixels
    damaged: NDArray[np.bool_]  # white in `pixels`, because the file could not be read there


def read_overview(slide: Slide, downsample: float, for_display: bool = False) -> Job[Overview]:
    height, width = (max(1, int(side / downsample)) for side in (slide.height, slide.width))
    overview = Overview(np.full((height, width, 3), 255, np.uint8), np.zeros((height, width), bool))
    level = slide.level_for(downsample, for_display)
    reduction = downsample / slide.source.levels[level].downsample
    down, across = (_CELL * max(1, round(side / reduction / _CELL)) for side in (512, 4096))
    corners = list(product(range(0, height, down), range(0, width, across)))
    for done, (top, left) in enumerate(corners):
        yield Progress("Reading the overview", done, len(corners))
        _fill(overview, slide, level, range(top, min(top + down, height)), range(left, min(left + across, width)))
    return overview


def _fill(overview: Overview, slide: Slide, level: int, rows: range, columns: range) -> None:
    """Read a block; around a damaged tile, read what is left of it, from a finer level if need be."""
    window, side = np.s_[rows.start : rows.stop, columns.start : columns.stop], max(len(rows), len(columns))
    down, across = np.divide((slide.height, slide.width), overview.damaged.shape)
    box = Box(columns.start * across, rows.start * down, len(columns) * across, len(rows) * down)
    try:
        overview.pixels[window] = slide.read(box, len(columns), len(rows), level)
    except UnreadableTileError as error:
        if level > 0 and side <= 4 * _CELL:
            _fill(overview, slide, level - 1, rows, columns)
        elif side > _CELL:
            half = _CELL * math.ceil(side / 2 / _CELL)
            for top, left in product(range(0, len(rows), half), range(0, len(columns), half)):
                _fill(overview, slide, level, rows[top : top + half], columns[left : left + half])
        else:
            overview.damaged[window] = True
            if np.count_nonzero(overview.damaged) > _MOST_DAMAGED_CELLS * _CELL**2:
                raise OvascopeError(f"{slide.path.name} is damaged throughout. Copy or scan it again.") from error


def thumbnail(slide: Slide, side: int) -> Job[Pixels]:
    """The slide in true colours, with `side` pixels along its longer edge."""
    downsample = max(slide.width, slide.height) / side
    if slide.overview is not None and max(slide.overview.shape) >= side:
        pixels = resize(slide.overview, *(max(1, int(full / downsample)) for full in (slide.width, slide.height)))
    else:
        pixels = (yield from read_overview(slide, downsample, for_display=True)).pixels
    return slide.true_colours(pixels)
