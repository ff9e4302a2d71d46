"""An open slide, whatever its format."""

import io
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image, ImageCms

from ovascope.core.digests import digest_of, file_digest, sampled_digest
from ovascope.core.errors import OvascopeError
from ovascope.core.progress import Job
from ovascope.slides.scale import find_scale
from ovascope.slides.source import READER_REVISION, Box, Level, Pixels, Source, level_for

SYNTHETIC_MARK = "Drawn by Ovascope: synthetic, not tissue"


class Slide:
    def __init__(self, path: Path, name: str, source: Source, mpp: float | None = None) -> None:
        self.path = path
        self.name = name
        self.source = source
        self.scale = find_scale(source, mpp)
        self.width, self.height, _ = source.levels[0]
        self.overview: Pixels | None = None  # kept from tissue detection, since a flat image takes long to read
        self._digests: dict[Path, str] = {}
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
        return digest_of([sampled_digest(f) for f in largest] or self.source.series, *self._named_size)

    @property
    def _named_size(self) -> tuple[int, int]:
        """Stored work knows a file of several scenes by its first."""
        return self.source.first_scene or (self.width, self.height)

    def digest(self) -> Job[str]:
        """The identity by which feature files and models know the slide."""
        return digest_of(self.source.series, (yield from self._file_digests(self.source.files)), *self._named_size)

    def pixels_digest(self) -> Job[str]:
        """It changes with any byte of any file, and with the way they are read. It finds cached work."""
        return digest_of(READER_REVISION, sorted((yield from self._file_digests(self.all_files))))

    @property
    def all_files(self) -> list[Path]:
        return [*self.source.files, *self.source.companions]

    def _file_digests(self, files: list[Path]) -> Job[list[str]]:
        for file in files:
            if file not in self._digests:
                digest = yield from file_digest(file)
                self.require_unchanged()
                self._digests[file] = digest
        return [self._digests[file] for file in files]

    def _file_states(self) -> list[tuple[int, int]]:
        return [(stat.st_size, stat.st_mtime_ns) for stat in map(Path.stat, self.all_files)]

    def require_unchanged(self) -> None:
        """Otherwise one slide's pixels could be cached under another's digest."""
        if self._file_states() != self._opened:
            raise OvascopeError(f"{self.path.name} has changed since it was opened. Open it again.")

    @property
    def scanned_levels(self) -> list[Level]:
        return self.source.levels[: len(self.source.levels) - self.source.derived]

    def level_for(self, downsample: float, for_display: bool = False) -> int:
        return level_for(self.source.levels if for_display else self.scanned_levels, downsample)

    def read(self, box: Box, width: int, height: int, level: int | None = None) -> Pixels:
        """`box`, which lies within the slide, as an image of `width` by `height` pixels, in the colours stored."""
        level = self.level_for(box.width / width) if level is None else level
        return self.source.read_box(level, box, width, height)

    def true_colours(self, pixels: Pixels) -> Pixels:
        """For people's eyes: through the scanner's ICC profile, to sRGB. Extractors get the colours as stored."""
        transform = self.source.icc_profile and _to_srgb(self.source.icc_profile)
        return np.array(transform.apply(Image.fromarray(pixels))) if transform else pixels

    def close(self) -> None:
        self.source.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Slide({self.name!r}, {self.width} x {self.height} px, mpp={self.mpp})"


@lru_cache(maxsize=4)
def _to_srgb(profile: bytes) -> ImageCms.ImageCmsTransform | None:
    """None if the profile is damaged, or is not for RGB."""
    try:
        scanner = ImageCms.getOpenProfile(io.BytesIO(profile))
        intent = ImageCms.Intent(ImageCms.getDefaultIntent(scanner))
        shared = ImageCms.Flags.NOCACHE  # its one-pixel cache is not safe in threads
        return ImageCms.buildTransform(scanner, ImageCms.createProfile("sRGB"), "RGB", "RGB", intent, flags=shared)
    except (ImageCms.PyCMSError, ValueError):
        return None
