"""Files that hold several pictures: scenes, which are laid side by side, and focal planes, of which one is taken."""

import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from typing import NamedTuple

import numpy as np

from ovascope.slides.source import Box, Level, Pixels, Source, UnreadableTileError, level_for

_STEP_PX = 1024  # scenes start at its multiples, and at least half of it apart, so that no patch holds two
_MOST_REDUCTION = 8  # of a scene's own coarsest level, in a level of the whole
_SPOTS = 10  # a side, at which pictures are compared
_SPOT_PX = 192
_ALIKE = 12  # of 255, in any spot's mean colour


class _Placed(NamedTuple):
    scene: Source
    box: Box
    scale: float  # the first scene's pixels in one of its own


class Scenes(Source):
    """The first scene keeps its own coordinates. The others follow in rows, at its scale."""

    def __init__(self, scenes: Sequence[Source]) -> None:
        first = scenes[0]
        vars(self).update(first.facts())
        self._placed = placed = _lay_out(scenes)
        width = max(one.box.x + one.box.width for one in placed)
        height = max(one.box.y + one.box.height for one in placed)
        coarsest = _MOST_REDUCTION * min(one.scene.levels[-1].downsample * one.scale for one in placed)
        factors = [1.0, *(level.downsample for level in first.levels[1:] if level.downsample <= coarsest)]
        self.levels = [Level(math.ceil(width / factor), math.ceil(height / factor), factor) for factor in factors]
        self.first_scene = first.levels[0][:2]
        self.sequential = any(scene.sequential for scene in scenes)
        self.missing_tiles = np.vstack(
            [(one.scene.missing_tiles * one.scale + (*one.box[:2], 0, 0)).astype(np.int64) for one in placed]
        )
        told = f"The file holds {len(scenes)} scenes. They are laid side by side, and analysed as one slide."
        self.notes = (told, *dict.fromkeys(note for scene in scenes for note in scene.notes))

    @property
    def needs_isolation(self) -> bool:
        return any(one.scene.needs_isolation for one in self._placed)

    def read(self, level: int, x: int, y: int, width: int, height: int) -> Pixels:
        out = np.full((height, width, 3), 255, np.uint8)
        downsample = self.levels[level].downsample
        for scene, box, scale in self._placed:
            left, top, across, down = (round(side / downsample) for side in box)
            x0, x1 = max(x, left), min(x + width, left + across)
            y0, y1 = max(y, top), min(y + height, top + down)
            if x0 < x1 and y0 < y1:
                step = downsample / scale
                own = Box((x0 - left) * step, (y0 - top) * step, (x1 - x0) * step, (y1 - y0) * step)
                part = scene.read_box(level_for(scene.levels, step), own, x1 - x0, y1 - y0)
                out[y0 - y : y1 - y, x0 - x : x1 - x] = part
        return out

    def close(self) -> None:
        for one in self._placed:
            one.scene.close()


def _lay_out(scenes: Sequence[Source]) -> list[_Placed]:
    def after(end: float) -> int:
        return _STEP_PX * math.ceil(end / _STEP_PX + 0.5)

    placed: list[_Placed] = []
    columns, first_mpp = math.ceil(math.sqrt(len(scenes))), scenes[0].mpp
    x = y = 0
    for number, scene in enumerate(scenes):
        if number and number % columns == 0:
            x, y = 0, after(max(one.box.y + one.box.height for one in placed))
        scale = scene.mpp[0] / first_mpp[0] if scene.mpp and first_mpp else 1.0
        width, height = (round(side * scale) for side in scene.levels[0][:2])
        placed.append(_Placed(scene, Box(x, y, width, height), scale))
        x = after(x + width)
    return placed


def _spots(picture: Source, share: float) -> list[Pixels]:
    """Squares all over a picture, at full resolution. Their side is `share` of its width."""
    width, height, _ = picture.levels[0]
    side = max(1, min(round(share * width), height))
    spots = []
    for y, x in product(np.linspace(0, height - side, _SPOTS), np.linspace(0, width - side, _SPOTS)):
        spots.append(np.full((side, side, 3), 255, np.uint8))
        with suppress(UnreadableTileError):
            spots[-1] = picture.read(0, round(x), round(y), side, side)
    return spots


def same_picture(first: Source, second: Source) -> bool:
    """Whether they show the same, at any focus or size. Where that cannot be seen, both are kept."""
    (width, height, _), (other_width, other_height, _) = first.levels[0], second.levels[0]
    if abs(other_width * height / width - other_height) >= 2:
        return False
    share = min(1, _SPOT_PX / max(width, other_width))
    one, other = (np.array([spot.mean(axis=(0, 1)) for spot in _spots(p, share)]) for p in (first, second))
    return bool(np.ptp(one, axis=0).max() > 2 * _ALIKE and np.abs(one - other).max() < _ALIKE)


def sharpest(planes: Sequence[Source]) -> Source:
    """The focal plane with the most fine detail. It says that it was chosen."""
    if len(planes) == 1:
        return planes[0]
    best = int(np.argmax([_detail(plane) for plane in planes]))
    planes[best].notes += (f"The file holds {len(planes)} focal planes. The sharpest, number {best + 1}, is used.",)
    return planes[best]


def _detail(plane: Source) -> float:
    """The steepness of green, which both stains absorb. Blocks of 2 by 2 keep a camera's noise from counting."""
    green = np.array(_spots(plane, min(1, _SPOT_PX / plane.levels[0].width)), np.float32)[..., 1]
    blocks = green[:, :-1:2, :-1:2] + green[:, 1::2, :-1:2] + green[:, :-1:2, 1::2] + green[:, 1::2, 1::2]
    return float(sum(np.square(np.diff(blocks, axis=axis)).sum() for axis in (1, 2)))
