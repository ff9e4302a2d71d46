"""What a reader of any slide format provides."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ovascope.core.errors import OvascopeError

Pixels: TypeAlias = NDArray[np.uint8]  # rows x columns x RGB
READER_REVISION = 2  # raise it when a file may give other pixels than before; cached work is then redone
_HALVED_FROM = 16  # OpenCV halves five times as fast as it reduces otherwise, and so large a reduction hides the step


class Level(NamedTuple):
    width: int
    height: int
    downsample: float


class Box(NamedTuple):
    """A rectangle in level-0 pixels."""

    x: float
    y: float
    width: float
    height: float


class UnreadableTileError(OvascopeError):
    """Part of the file is damaged; the rest may be fine."""


class Source(ABC):
    levels: list[Level]
    files: list[Path]  # whose content is the slide's identity
    companions: tuple[Path, ...] = ()  # other files that hold its pixels
    series: str = ""  # an identity that the format itself gives
    first_scene: tuple[int, int] | None = None  # its width and height, if there are several
    mpp: tuple[float, float] | None = None  # as the file claims, across and down
    objective: float | None = None
    description: str = ""
    notes: tuple[str, ...] = ()  # how the file was read, where there was a choice
    colour: bool = True  # False for greyscale and for stacks of channels
    icc_profile: bytes | None = None
    missing_tiles: NDArray[np.int64] = np.empty((0, 4), np.int64)  # of level 0, as x, y, width, height
    sequential: bool = False  # True if reading is only quick from top to bottom, in one thread
    derived: int = 0  # how many of the last levels Ovascope made; they are for looking at, not for analysis
    origin: tuple[int, int] = (0, 0)  # of the scanned area, from which QuPath counts
    glass_centre_nm: tuple[float, float] | None = None  # the image's centre, from the glass slide's

    @abstractmethod
    def read(self, level: int, x: int, y: int, width: int, height: int) -> Pixels:
        """A rectangle in the level's own pixels. What is transparent, missing or outside the image is white."""

    @abstractmethod
    def close(self) -> None: ...

    @property
    def needs_isolation(self) -> bool:
        """Whether reading runs a decoder that a bad file might crash or hang."""
        return True

    def facts(self) -> dict[str, Any]:
        """All but the pixels, for a source that stands in for this one."""
        return {name: getattr(self, name) for name in Source.__annotations__}

    def read_box(self, level: int, box: Box, width: int, height: int) -> Pixels:
        """`box`, which lies within the image, as `width` by `height` pixels."""
        stored = self.levels[level]
        x, y, across, down = (round(side / stored.downsample) for side in box)
        x, y = min(x, stored.width - 1), min(y, stored.height - 1)
        # Rounding must not reach past the image's edge, which would draw a white rim.
        across, down = max(1, min(across, stored.width - x)), max(1, min(down, stored.height - y))
        return resize(self.read(level, x, y, across, down), width, height)


def level_for(levels: list[Level], downsample: float) -> int:
    """The coarsest level that is at least as fine as `downsample`, give or take its rounding."""
    return max((n for n, level in enumerate(levels) if level.downsample <= downsample * 1.02), default=0)


def resize(pixels: Pixels, width: int, height: int) -> Pixels:
    if pixels.shape[:2] == (height, width):
        return pixels
    import cv2  # a reader's process seldom needs it, and starts sooner without

    if pixels.shape[1] >= _HALVED_FROM * width and pixels.shape[0] >= _HALVED_FROM * height:
        pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    method = cv2.INTER_AREA if width <= pixels.shape[1] else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(pixels, (width, height), interpolation=method), np.uint8)


def on_white(rgba: Pixels) -> Pixels:
    rgb, alpha = rgba[..., :3], rgba[..., 3:]
    if alpha.min() == 255:
        return np.ascontiguousarray(rgb)
    return (255 - (255 - rgb).astype(np.uint16) * alpha // 255).astype(np.uint8)
