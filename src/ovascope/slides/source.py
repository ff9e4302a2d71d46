"""What a reader of any slide format provides."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ovascope.core.errors import OvascopeError

Pixels: TypeAlias = NDArray[np.uint8]  # rows x columns x RGB


class Level(NamedTuple):
    width: int
    height: int
    downsample: float


class UnreadableTileError(OvascopeError):
    """Part of the file is damaged; the rest may be fine."""


class Source(ABC):
    levels: list[Level]
    files: list[Path]  # whose content is the slide's identity
    series: str = ""  # an identity that the format itself gives
    mpp: tuple[float, float] | None = None  # as the file claims, across and down
    objective: float | None = None
    description: str = ""
    colour: bool = True  # False for greyscale and for stacks of channels
    sequential: bool = False  # True if reading is only quick from top to bottom, in one thread
    derived: int = 0  # how many of the last levels Ovascope made; they are for looking at, not for analysis
    origin: tuple[int, int] = (0, 0)  # of the scanned area, from which QuPath counts
    glass_centre_nm: tuple[float, float] | None = None  # the image's centre, from the glass slide's

    @abstractmethod
    def read(self, level: int, x: int, y: int, width: int, height: int) -> Pixels:
        """A rectangle in the level's own pixels. What is transparent or outside the image is white."""

    @abstractmethod
    def close(self) -> None: ...


def on_white(rgba: Pixels) -> Pixels:
    rgb, alpha = rgba[..., :3], rgba[..., 3:]
    if alpha.min() == 255:
        return np.ascontiguousarray(rgb)
    return (255 - (255 - rgb).astype(np.uint16) * alpha // 255).astype(np.uint8)
