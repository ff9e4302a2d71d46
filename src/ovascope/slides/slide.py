"""An open slide, whatever its format."""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import cv2
import numpy as np

from ovascope.core.digests import digest_of, file_digest, sampled_digest
from ovascope.core.errors import OvascopeError
from ovascope.core.progress import Job
from ovascope.slides.scale import find_scale
from ovascope.slides.source import Level, Pixels, Source

SYNTHETIC_MARK = "Drawn by Ovascope: synthetic, not tissue"


class Box(NamedTuple):
    """A rectangle in level-0 pixels."""

    x: float
    y: float
    width: float
    height: float


class Slide:
    def __init__(self, path: Path, name: str, source: Source, mpp: float | None = None) -> None:
        self.path = path
        self.name = name
        self.source = source
        self.scale = find_scale(source, mpp)
        self.width, self.height, _ = source.levels[0]
        self.overview: Pixels | None = None  # kept from tissue detection, since a flat image takes long to read
        self._digest: str | None = None
        self._opened = self._file_states()
        self.synthetic = SYNTHETIC_MARK in source.description

    @property
    def mpp(self) -> float | None:
        return self.scale.mpp if self.scale else None

    def with_mpp(self, mpp: float) -> "Slide":
        return Slide(self.path, self.name, self.source, mpp)

    @cached_property
    def fingerprint(self) -> str:
        """A quick identity that survives moving and renaming. It finds the user's saved work."""
        largest = sorted(self.source.files, key=lambda file: file.stat().st_size)[-1:]
        return digest_of([sampled_digest(f) for f in largest] or self.source.series, self.width, self.height)

    def digest(self) -> Job[str]:
        """The identity of the slide's whole content. It finds cached features."""
        if self._digest is None:
            digests = []
            for file in self.source.files:
                digests.append((yield from file_digest(file)))
            self.require_unchanged()
            self._digest = digest_of(self.source.series, digests, self.width, self.height)
        return self._digest

    def _file_states(self) -> list[tuple[int, int]]:
        return [(stat.st_size, stat.st_mtime_ns) for stat in map(Path.stat, self.source.files)]

    def require_unchanged(self) -> None:
        """Otherwise one slide's pixels could be cached under another's digest."""
        if self._file_states() != self._opened:
            raise OvascopeError(f"{self.path.name} has changed since it was opened. Open it again.")

    @property
    def scanned_levels(self) -> list[Level]:
        return self.source.levels[: len(self.source.levels) - self.source.derived]

    def level_for(self, downsample: float, for_display: bool = False) -> int:
        """The coarsest level that is at least as fine as `downsample`, give or take its rounding."""
        levels = self.source.levels if for_display else self.scanned_levels
        return max((i for i, level in enumerate(levels) if level.downsample <= downsample * 1.02), default=0)

    def read(self, box: Box, width: int, height: int, level: int | None = None) -> Pixels:
        """`box`, which lies within the slide, as an image of `width` by `height` pixels."""
        if level is None:
            level = self.level_for(box.width / width)
        stored = self.source.levels[level]
        x, y, across, down = (round(side / stored.downsample) for side in box)
        x, y = min(x, stored.width - 1), min(y, stored.height - 1)
        # Rounding must not reach past the image's edge, which would draw a white rim.
        across, down = max(1, min(across, stored.width - x)), max(1, min(down, stored.height - y))
        return resize(self.source.read(level, x, y, across, down), width, height)

    def close(self) -> None:
        self.source.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Slide({self.name!r}, {self.width} x {self.height} px, mpp={self.mpp})"


def resize(pixels: Pixels, width: int, height: int) -> Pixels:
    if pixels.shape[:2] == (height, width):
        return pixels
    method = cv2.INTER_AREA if width <= pixels.shape[1] else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(pixels, (width, height), interpolation=method), np.uint8)
