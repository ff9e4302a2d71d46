"""Lossless pyramids in the cache, for slides that cannot be browsed as they are."""

import os
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import repeat
from pathlib import Path
from typing import BinaryIO

import numpy as np
import tifffile
import zstandard

from ovascope.core.cache import mark_used, trim
from ovascope.core.digests import is_quick_to_digest
from ovascope.core.errors import OvascopeError
from ovascope.core.files import atomic
from ovascope.core.folders import cache_folder
from ovascope.core.progress import Job, Progress, finish
from ovascope.slides.slide import Slide
from ovascope.slides.source import Level, Pixels, Source, UnreadableTileError, resize
from ovascope.slides.tiff_page import describe_page
from ovascope.slides.tiff_tiles import TiffTiles

_BAND = 256  # rows read at once; each level's tiles are as tall as this band is there
_TILES = {1: (256, 256), 4: (64, 512), 16: (16, 1024)}  # by reduction
_MOST_COARSEST_PIXELS = 60e6  # napari reads the coarsest level whole


def needs_pyramid(slide: Slide) -> bool:
    width, height, _ = slide.source.levels[-1]
    return not slide.source.derived and (slide.source.sequential or width * height > _MOST_COARSEST_PIXELS)


def with_cached_pyramid(slide: Slide) -> Slide:
    """Never keeps the caller waiting: the pyramid of a slide that has moved is found by `build_pyramid`."""
    if needs_pyramid(slide) and all(map(is_quick_to_digest, slide.all_files)):
        _attach(slide, finish(_locate(slide)))
    return slide


def _locate(slide: Slide) -> Job[Path]:
    """By the whole content, since the copy's pixels are analysed in place of the slide's."""
    return cache_folder("pyramids") / f"{(yield from slide.pixels_digest())}.tiff"


def _attach(slide: Slide, path: Path) -> None:
    with suppress(FileNotFoundError, ValueError, LookupError, struct.error):  # a damaged one is built again
        slide.source = _Pyramid(slide.source, path)
        mark_used(path)


def _reductions(source: Source) -> list[int]:
    """A source that can jump needs no copy of its own pixels."""
    return [1, 4, 16] if source.sequential and len(source.levels) == 1 else [4, 16]


class _Pyramid(Source):
    def __init__(self, scan: Source, path: Path) -> None:
        vars(self).update(scan.facts())
        with tifffile.TiffFile(path) as file:
            pages = [describe_page(page) for page in file.pages]
        if len(pages) != len(_reductions(scan)):
            raise ValueError("levels are missing")
        self._scan, self._path, self._tiles = scan, path, TiffTiles(path, [[page] for page in pages])
        made = zip(pages[-2:], (4, 16), strict=True)
        self.levels = scan.levels + [Level(p.width, p.height, scan.levels[-1].downsample * r) for p, r in made]
        self.derived = 2
        self.sequential = scan.sequential and len(pages) == self.derived  # no longer, if its own pixels were copied

    def read(self, level: int, x: int, y: int, width: int, height: int) -> Pixels:
        stored = level - len(self.levels) + len(self._tiles.levels)
        if stored < 0:
            return self._scan.read(level, x, y, width, height)
        try:
            return self._tiles.read(stored, x, y, width, height)
        except OvascopeError as error:  # the copy's fault, which must not be counted against the slide
            with suppress(OSError):
                self._path.unlink()
            raise OvascopeError("This slide's cached pyramid was damaged. Open the slide again.") from error

    def close(self) -> None:
        self._tiles.close()
        self._scan.close()


def build_pyramid(slide: Slide) -> Job[Slide]:
    _attach(slide, path := (yield from _locate(slide)))
    if needs_pyramid(slide):
        yield from _write(slide, path)
        trim(keep=path)
        _attach(slide, path)
    return slide


def _write(slide: Slide, path: Path) -> Job[None]:
    """One pass over the slide: this thread decodes a band while another compresses the one before."""
    width, height, _ = slide.source.levels[-1]
    with atomic(path) as draft, draft.open("w+b") as file, ThreadPoolExecutor(1) as packer:
        writer = _Writer(file, width, height, _reductions(slide.source))
        packing = packer.submit(lambda: None)
        for top in range(0, height, _BAND):
            yield Progress("Preparing the slide for viewing", top, height)
            band = _read_band(slide.source, top, width)
            packing.result()
            packing = packer.submit(writer.add, band)
        packing.result()
        writer.finish()
        slide.require_unchanged()


def _read_band(source: Source, top: int, width: int, left: int = 0) -> Pixels:
    try:
        return source.read(len(source.levels) - 1, left, top, width, _BAND)
    except UnreadableTileError:
        if source.sequential:  # this copy will be analysed, so it must not hide the damage
            raise
        if width <= _BAND:
            return np.full((_BAND, width, 3), 255, np.uint8)
        half = width // 2
        return np.hstack([_read_band(source, top, half, left), _read_band(source, top, width - half, left + half)])


class _Writer:
    """tifffile writes one level after another. So the levels are written empty, the tiles of all of them
    are appended as they come, and the levels are then pointed at their tiles."""

    def __init__(self, file: BinaryIO, width: int, height: int, reductions: list[int]) -> None:
        self._file = file
        self._compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)  # so that damage shows
        self._places: dict[int, list[tuple[int, int]]] = {reduction: [] for reduction in reductions}
        with tifffile.TiffWriter(file, bigtiff=True) as tiff:
            for reduction in reductions:
                shape, tile = (-(-height // reduction), -(-width // reduction), 3), _TILES[reduction]
                empty = repeat(b"\0", -(-shape[0] // tile[0]) * -(-shape[1] // tile[1]))
                tiff.write(empty, shape=shape, dtype=np.uint8, tile=tile, compression="zstd", metadata=None)
        file.seek(0, os.SEEK_END)

    def add(self, band: Pixels) -> None:
        for reduction, (down, across) in _TILES.items():
            if reduction > 1:
                if spare := -band.shape[1] % 4:
                    band = np.pad(band, ((0, 0), (0, spare), (0, 0)), "edge")
                band = resize(resize(band, band.shape[1] // 2, down * 2), band.shape[1] // 4, down)
            for left in range(0, band.shape[1] if reduction in self._places else 0, across):
                tile = band[:, left : left + across]
                if tile.shape[1] < across:
                    tile = np.pad(tile, ((0, 0), (0, across - tile.shape[1]), (0, 0)))
                packed = self._compressor.compress(np.ascontiguousarray(tile).data)
                self._places[reduction].append((self._file.tell(), len(packed)))
                self._file.write(packed)

    def finish(self) -> None:
        self._file.seek(0)
        with tifffile.TiffFile(self._file) as tiff:
            for page, places in zip(tiff.pages, self._places.values(), strict=True):
                offsets, sizes = zip(*places, strict=True)
                page.aspage().tags["TileOffsets"].overwrite(offsets, dtype="Q")
                page.aspage().tags["TileByteCounts"].overwrite(sizes, dtype="Q")
