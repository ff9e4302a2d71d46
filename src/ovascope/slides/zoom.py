"""A slide as lazy arrays that halve in size, which is what a viewer wants whatever the file holds."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import Any

import numpy as np
from cachetools import LRUCache

from ovascope.core.errors import OvascopeError
from ovascope.slides.slide import Slide
from ovascope.slides.source import Box, Pixels

_TILE = 256
_CACHE_BYTES = 256 << 20
_SMALLEST_SIDE = 1024
_UNREADABLE = 200  # grey, unlike glass
_readers = ThreadPoolExecutor(min(8, os.cpu_count() or 1), "ovascope-view")
_scout = ThreadPoolExecutor(1, "ovascope-ahead")
_AHEAD = 3  # tiles round the view: over half a screen


class ZoomLevel:
    """Slices like an array of rows x columns x RGB, and reads only what is asked for."""

    dtype, ndim, chunks = np.dtype(np.uint8), 3, (_TILE, _TILE, 3)

    def __init__(self, slide: Slide, step: int, cache: LRUCache, lock: threading.Lock) -> None:
        self.shape = (max(1, round(slide.height / step)), max(1, round(slide.width / step)), 3)
        self.size = int(np.prod(self.shape, dtype=np.int64))
        self._slide, self._level = slide, slide.level_for(step, for_display=True)
        self._step, self._cache, self._lock = step, cache, lock
        self._last: list[tuple[int, int]] = []  # the spans of the latest slice
        self.on_unreadable: Callable[[], object] = lambda: None

    def _tile(self, corner: tuple[int, int]) -> Pixels:
        with self._lock:
            tile = self._cache.get((self._step, corner))
        if tile is None:
            tile = self._read_tile(corner)
            with self._lock:
                self._cache[self._step, corner] = tile
        return tile

    def _read_tile(self, corner: tuple[int, int]) -> Pixels:
        (top, left), slide = corner, self._slide
        height, width = min(_TILE, self.shape[0] - top), min(_TILE, self.shape[1] - left)
        # napari stretches each level over the whole slide, so the same factors are used here.
        down, across = slide.height / self.shape[0], slide.width / self.shape[1]
        box = Box(left * across, top * down, width * across, height * down)
        try:
            return slide.true_colours(slide.read(box, width, height, self._level))
        except (OvascopeError, OSError):
            self.on_unreadable()
            return np.full((height, width, 3), _UNREADABLE, np.uint8)

    def __getitem__(self, key: Any) -> Pixels:
        key = (*(key if isinstance(key, tuple) else (key,)), slice(None), slice(None))
        spans, within = [], []
        for part, size in zip(key[:2], self.shape, strict=False):
            start, stop, step = part.indices(size) if isinstance(part, slice) else (part % size, part % size + 1, 1)
            spans.append((start, max(start, stop)))
            within.append(slice(None, None, step) if isinstance(part, slice) else 0)
        (y0, y1), (x0, x1) = self._last = spans
        out = np.empty((y1 - y0, x1 - x0, 3), np.uint8)
        corners = self._corners(spans)
        for (top, left), tile in zip(corners, _readers.map(self._tile, corners), strict=True):
            piece = tile[max(y0 - top, 0) : y1 - top, max(x0 - left, 0) : x1 - left]
            out[max(top - y0, 0) :, max(left - x0, 0) :][: piece.shape[0], : piece.shape[1]] = piece
        return out[within[0], within[1], key[2]]

    def _corners(self, spans: list[tuple[int, int]], margin: int = 0) -> list[tuple[int, int]]:
        rows, columns = (
            range(max(0, start // _TILE - margin) * _TILE, min(size, stop + margin * _TILE), _TILE)
            for (start, stop), size in zip(spans, self.shape, strict=False)
        )
        return list(product(rows, columns))

    def read_around(self) -> None:
        """Start on the tiles round the latest slice, nearest first, until another slice is asked for."""

        def read(spans: list[tuple[int, int]]) -> None:
            for corner in dict.fromkeys(c for margin in range(_AHEAD + 1) for c in self._corners(spans, margin)):
                if self._last is spans:
                    self._tile(corner)

        if self._last:
            _scout.submit(read, self._last)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __len__(self) -> int:
        return self.shape[0]


def zoom_levels(slide: Slide) -> list[ZoomLevel]:
    cache: LRUCache = LRUCache(_CACHE_BYTES, lambda tile: tile.nbytes)
    lock = threading.Lock()
    levels = [ZoomLevel(slide, 1, cache, lock)]
    while max(levels[-1].shape) > _SMALLEST_SIDE or len(levels) < 2:
        levels.append(ZoomLevel(slide, 2 ** len(levels), cache, lock))
    return levels
