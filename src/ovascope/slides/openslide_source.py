"""The scanner formats that OpenSlide reads."""

from pathlib import Path

import numpy as np
import openslide

from ovascope.core.errors import OvascopeError
from ovascope.slides.source import Level, Pixels, Source, UnreadableTileError, on_white
from ovascope.slides.tiff_tiles import CACHE_BYTES, TiffTiles, is_plain_jpeg

_LOSSLESS = (1, 5, 8)  # none, LZW, Deflate


class OpenSlideSource(Source):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._handle = handle = _open(path)
        sizes = zip(handle.level_dimensions, handle.level_downsamples, strict=True)
        self.levels = [Level(*size, downsample) for size, downsample in sizes]
        facts = dict(handle.properties)

        def pair(key: str, axes: str = "xy") -> tuple[float, float] | None:
            x, y = (facts.get(key.format(axis)) for axis in axes)
            return (float(x), float(y)) if x and y else None

        self.mpp = pair("openslide.mpp-{}")
        self.objective = float(facts.get("openslide.objective-power", 0)) or None
        self.description = facts.get("openslide.comment", "")
        self.glass_centre_nm = pair("hamamatsu.{}OffsetFromSlideCentre", "XY")
        x, y = pair("openslide.bounds-{}") or (0, 0)
        self.origin = (int(x), int(y))
        vendor = facts.get("openslide.vendor")
        self.series = facts.get("openslide.quickhash-1", "")
        if vendor == "mirax":  # the pixels are in a folder beside the file
            self.files = sorted(f for f in path.with_suffix("").iterdir() if f.suffix.lower() == ".dat")
        else:  # any file of a DICOM series stands for the whole, which its series identifier names
            self.files = [] if vendor == "dicom" else [path]

        self._tiles = _direct_tiles(path, self.levels) if vendor == "aperio" else None

    def read(self, level: int, x: int, y: int, width: int, height: int) -> Pixels:
        if self._tiles:
            return self._tiles.read(level, x, y, width, height)
        downsample = self.levels[level].downsample
        region = ((round(x * downsample), round(y * downsample)), level, (width, height))
        try:
            image = self._handle.read_region(*region)
        except openslide.OpenSlideError:
            # One bad tile spoils a handle for good, and it may have been another thread's tile.
            handle = self._reopen()
            try:
                image = handle.read_region(*region)
            except openslide.OpenSlideError as error:
                raise UnreadableTileError(f"{self._path.name} has a damaged tile: {error}") from error
            self._handle = handle
        return on_white(np.asarray(image))

    def _reopen(self) -> openslide.OpenSlide:
        try:
            return _open(self._path)
        except openslide.OpenSlideError as error:
            raise OvascopeError(f"{self._path} can no longer be read. Was it moved or its drive removed?") from error

    def close(self) -> None:
        self._handle.close()
        if self._tiles:
            self._tiles.close()


def _open(path: Path) -> openslide.OpenSlide:
    handle = openslide.OpenSlide(path)
    handle.set_cache(openslide.OpenSlideCache(CACHE_BYTES))  # its own is so small that most tiles are decoded twice
    return handle


def _direct_tiles(path: Path, levels: list[Level]) -> TiffTiles | None:
    """JPEG and lossless tiles decode several times faster straight from the file, to the same pixels."""
    tiles = TiffTiles(path)
    pages = {(p.imagewidth, p.imagelength): p for p in (f.aspage() for f in tiles.file.pages) if p.is_tiled}
    chosen = [pages.get(level[:2]) for level in levels]
    if all(page and (is_plain_jpeg(page) or page.compression in _LOSSLESS) for page in chosen):
        tiles.levels = [[page] for page in chosen if page]
        return tiles
    tiles.close()
    return None
