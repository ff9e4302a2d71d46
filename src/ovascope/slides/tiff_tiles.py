"""Rectangles from a TIFF file's tiles or strips, each decoded once. Safe in threads."""

import threading
import weakref
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from ovascope.core.errors import OvascopeError
from ovascope.slides.source import Level, Pixels, Source, UnreadableTileError, on_white, resize
from ovascope.slides.tiff_page import Page

CACHE_BYTES = 160 << 20  # two rows of tiles across the widest slides


class TiffTiles(Source):
    """One image and its reduced copies. Each level has a page for each channel, or one for all."""

    def __init__(self, path: Path, pages: list[list[Page]]) -> None:
        self.files, self._path, self._pages = [path], path, pages
        full = pages[0][0]
        reduced = [channels[0] for channels in pages]
        self.levels = [Level(p.width, p.height, (full.width / p.width + full.height / p.height) / 2) for p in reduced]
        self.sequential = not full.tiled
        self.missing_tiles = full.missing_tiles()
        self._open()
        self._white = None if full.dtype == np.uint8 else self._find_white()

    def _open(self) -> None:
        self._file = self._path.open("rb")
        weakref.finalize(self, self._file.close)  # the viewer lets a slide go while a worker may still be reading it
        self._lock = threading.Lock()
        self._cache: LRUCache[tuple[Page, int], NDArray] = LRUCache(CACHE_BYTES, lambda tile: tile.nbytes)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_file", "_lock", "_cache")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open()

    @property
    def needs_isolation(self) -> bool:
        return not all(page.plain for channels in self._pages for page in channels)

    def _find_white(self) -> float:
        """Cameras fill 10, 12 or 16 of a sample's bits, and the file seldom says which."""
        level = len(self.levels) - 1
        width, height, _ = self.levels[level]
        rows = [self._samples(level, 0, y, width, 1) for y in range(0, height, max(1, height // 8))]
        brightest = float(np.nanmax(rows))
        return 2.0 ** np.ceil(np.log2(brightest + 1)) - 1 if brightest > 1 else 1.0

    def read(self, level: int, x: int, y: int, width: int, height: int) -> Pixels:
        page = self._pages[level][0]
        samples = self._samples(level, x, y, width, height)
        if page.palette is not None:
            return page.palette[samples[..., 0]]
        if self._white:
            samples = (samples * np.float32(255 / self._white)).clip(0, 255).round().astype(np.uint8)
        if samples.shape[2] < 3:
            return np.repeat(samples[..., :1], 3, axis=2)
        return on_white(samples[..., :4]) if page.planes * page.samples == 4 else samples[..., :3]

    def _samples(self, level: int, x: int, y: int, width: int, height: int) -> NDArray:
        planes = [(page, plane) for page in self._pages[level] for plane in range(page.planes)]
        parts = [self._plane(level, page, plane, x, y, width, height) for page, plane in planes[:4]]
        return parts[0] if len(parts) == 1 else np.dstack(parts)

    def _plane(self, level: int, page: Page, plane: int, x: int, y: int, width: int, height: int) -> NDArray:
        blank = np.iinfo(page.dtype).max if page.dtype.kind == "u" else 1
        out = np.full((height, width, page.samples), blank, page.dtype)
        right, bottom = min(x + width, page.width), min(y + height, page.height)
        down, across = page.tile_shape
        rows, columns = page.grid
        for row, column in product(
            range(max(y, 0) // down, -(-bottom // down)), range(max(x, 0) // across, -(-right // across))
        ):
            top, left = row * down, column * across
            tile = self._tile(level, page, (plane * rows + row) * columns + column, left, top)
            if tile is not None:
                y0, y1 = max(y, top), min(bottom, top + down)
                x0, x1 = max(x, left), min(right, left + across)
                out[y0 - y : y1 - y, x0 - x : x1 - x] = tile[y0 - top : y1 - top, x0 - left : x1 - left]
        return out

    def _tile(self, level: int, page: Page, index: int, left: int, top: int) -> NDArray | None:
        with self._lock:
            tile = self._cache.get((page, index))
        if tile is not None:
            return tile
        tile = self._decoded(page, index) if page.sizes[index] else self._redrawn(level, page, left, top)
        if tile is not None:
            with self._lock:
                if tile.nbytes > self._cache.maxsize:
                    self._cache = LRUCache(tile.nbytes, self._cache.getsizeof)
                self._cache[page, index] = tile
        return tile

    def _decoded(self, page: Page, index: int) -> NDArray:
        size = int(page.sizes[index])
        with self._lock:
            self._file.seek(page.offsets[index])
            content = self._file.read(size)
        if len(content) < size:
            raise OvascopeError(f"{self._path.name} is cut short, or its drive is gone. Copy it again.")
        try:
            return page.decode(content, index)
        except (ValueError, RuntimeError) as error:
            raise UnreadableTileError(f"{self._path.name} has a damaged tile: {error}") from error

    def _redrawn(self, level: int, page: Page, left: int, top: int) -> NDArray | None:
        """Scanners drop the odd tile of a reduced level. It is made from the finer level, if that holds anything."""
        if page.samples != 3 or page.dtype != np.uint8:
            return None
        down, across = page.tile_shape
        shape = (min(across, page.width - left), min(down, page.height - top))

        def within(finer: int) -> list[int]:
            factor = self.levels[level].downsample / self.levels[finer].downsample
            return [int(side * factor) for side in (left, top, *shape)]

        if not any(self._pages[finer][0].holds_tiles(*within(finer)) for finer in range(level)):
            return None
        return resize(self.read(level - 1, *within(level - 1)), *shape)

    def close(self) -> None:
        with self._lock:
            self._cache.clear()
            self._file.close()
