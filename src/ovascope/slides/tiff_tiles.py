"""Rectangles from a TIFF file's tiles or strips, each decoded once. Safe in threads."""

import logging
import threading
import weakref
from itertools import product
from pathlib import Path

import numpy as np
import simplejpeg
import tifffile
from cachetools import LRUCache
from numpy.typing import NDArray
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG, TiffPage

from ovascope.core.errors import OvascopeError
from ovascope.slides.source import Pixels, UnreadableTileError, on_white

CACHE_BYTES = 160 << 20  # two rows of tiles across the widest slides
MOST_SEGMENT_BYTES = 1 << 30
_PLAIN_RGB = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"  # tells libjpeg that the samples are not YCbCr

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # what matters is raised, and reaches the user that way


def is_plain_jpeg(page: TiffPage) -> bool:
    colours = page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR) and page.shaped[-1] == 3
    return colours and page.compression == COMPRESSION.JPEG and page.dtype == np.uint8 and page.is_tiled


class TiffTiles:
    def __init__(self, path: Path) -> None:
        self.file = tifffile.TiffFile(path)
        self.levels: list[list[TiffPage | tifffile.TiffFrame]] = []  # a page for each channel, or one for all
        self.white: float | None = None  # the value that shows as full brightness, for pages of more than 8 bits
        self._path = path
        weakref.finalize(self, self.file.close)  # the viewer lets a slide go while a worker may still be reading it
        self._lock = threading.Lock()
        self._cache: LRUCache[tuple[int, int], NDArray] = LRUCache(CACHE_BYTES, lambda tile: tile.nbytes)

    def read(self, level: int, x: int, y: int, width: int, height: int) -> Pixels:
        key = self.levels[level][0].keyframe
        samples = self.samples(level, x, y, width, height)
        if key.photometric == PHOTOMETRIC.PALETTE and key.colormap is not None:
            return (key.colormap.T >> 8).astype(np.uint8)[samples[..., 0]]
        if samples.dtype != np.uint8:
            samples = (samples * np.float32(255 / (self.white or 65535))).clip(0, 255).round().astype(np.uint8)
        if samples.shape[2] < 3:
            return np.repeat(samples[..., :1], 3, axis=2)
        return on_white(samples[..., :4]) if key.shaped[0] * key.shaped[-1] == 4 else samples[..., :3]

    def samples(self, level: int, x: int, y: int, width: int, height: int) -> NDArray:
        planes = [(page, plane) for page in self.levels[level] for plane in range(page.keyframe.shaped[0])]
        parts = [self._plane(page, plane, x, y, width, height) for page, plane in planes[:4]]
        return parts[0] if len(parts) == 1 else np.dstack(parts)

    def _plane(
        self, page: TiffPage | tifffile.TiffFrame, plane: int, x: int, y: int, width: int, height: int
    ) -> NDArray:
        key = page.keyframe
        assert key.dtype is not None
        blank = np.iinfo(key.dtype).max if key.dtype.kind == "u" else 1
        out = np.full((height, width, key.shaped[-1]), blank, key.dtype)
        right, bottom = min(x + width, key.imagewidth), min(y + height, key.imagelength)
        down, across = segment_shape(key)
        rows, columns = -(-key.imagelength // down), -(-key.imagewidth // across)
        for row, column in product(
            range(max(y, 0) // down, -(-bottom // down)), range(max(x, 0) // across, -(-right // across))
        ):
            tile = self._segment(page, (plane * rows + row) * columns + column)
            if tile is not None:  # an unscanned tile stays white
                top, left = row * down, column * across
                y0, y1, x0, x1 = max(y, top), min(bottom, top + down), max(x, left), min(right, left + across)
                out[y0 - y : y1 - y, x0 - x : x1 - x] = tile[y0 - top : y1 - top, x0 - left : x1 - left]
        return out

    def _segment(self, page: TiffPage | tifffile.TiffFrame, index: int) -> NDArray | None:
        key, name = page.keyframe, (page.offset, index)
        if _in_one_piece(key):
            row_bytes = key.nbytes // key.imagelength
            start, size = (
                page.dataoffsets[0] + index * 16 * row_bytes,
                min(16, key.imagelength - index * 16) * row_bytes,
            )
        else:
            start, size = page.dataoffsets[index], page.databytecounts[index]
        with self._lock:
            if (tile := self._cache.get(name)) is not None or not size:
                return tile
            self.file.filehandle.seek(start)
            content = self.file.filehandle.read(size)
        if len(content) < size:
            raise OvascopeError(f"{self._path.name} is cut short, or its drive is gone. Copy it again.")
        try:
            tile = _decode(key, content, index)
        except (ValueError, RuntimeError) as error:
            raise UnreadableTileError(f"{self._path.name} has a damaged tile: {error}") from error
        with self._lock:
            if tile.nbytes > self._cache.maxsize:
                self._cache = LRUCache(tile.nbytes, self._cache.getsizeof)
            self._cache[name] = tile
        return tile

    def close(self) -> None:
        with self._lock:
            self._cache.clear()
            self.file.close()


def _in_one_piece(page: TiffPage) -> bool:
    """Uncompressed rows, which can be read a few at a time however large the file's strips are."""
    return page.is_final and not page.is_tiled and page.planarconfig == PLANARCONFIG.CONTIG


def segment_shape(page: TiffPage) -> tuple[int, int]:
    if page.is_tiled:
        return page.tilelength, page.tilewidth
    return 16 if _in_one_piece(page) else page.rowsperstrip, page.imagewidth


def _decode(page: TiffPage, content: bytes, index: int) -> NDArray:
    if _in_one_piece(page):
        return np.frombuffer(content, page.dtype).reshape(-1, page.imagewidth, page.shaped[-1])
    if not is_plain_jpeg(page):
        segment = page.decode(content, index, jpegtables=page.jpegtables)[0]
        assert segment is not None
        return segment[0]
    # tifffile's decoder passes over damage inside a JPEG stream and returns wrong pixels; this one raises.
    marker = _PLAIN_RGB if page.photometric == PHOTOMETRIC.RGB else b""
    tables = page.jpegtables[2:-2] if page.jpegtables else b""
    tile = simplejpeg.decode_jpeg(content[:2] + marker + tables + content[2:], strict=True)
    if tile.shape[:2] != segment_shape(page):
        raise ValueError("it is not of the stated size")
    return tile
