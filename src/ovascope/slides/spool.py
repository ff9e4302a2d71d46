"""Decoding a flat image only once, by keeping its pixels in a nameless file that not even a kill leaves behind."""

import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import product
from typing import IO

import numpy as np
import zstandard

from ovascope.core.errors import OvascopeError
from ovascope.core.files import require_writable
from ovascope.core.folders import cache_folder
from ovascope.slides.slide import Slide
from ovascope.slides.source import Pixels, Source, UnreadableTileError

_TILE = 256
_QUICKEST = -20  # zstd's level: it shrinks bare glass, and only copies tissue
_MOST_OF_FREE_SPACE = 0.25


@contextmanager
def decoded_once(slide: Slide) -> Iterator[None]:
    """Within it, a slide that could only be read from the top is read in any order. A full disk does without."""
    scan = slide.source
    file = _room_for(3 * slide.width * slide.height) if scan.sequential and len(scan.levels) == 1 else None
    if file is None:
        yield
        return
    with file, ThreadPoolExecutor(1, "ovascope-decode") as decoder:
        slide.source = spool = _Spool(scan, file, decoder)
        try:
            yield
        finally:
            if slide.source is spool:
                slide.source = scan


def _room_for(size_bytes: int) -> IO[bytes] | None:
    folder = cache_folder("")
    with suppress(OSError, OvascopeError):
        require_writable(folder)
        folder.mkdir(parents=True, exist_ok=True)
        if size_bytes < _MOST_OF_FREE_SPACE * shutil.disk_usage(folder).free:
            return tempfile.TemporaryFile(dir=folder)
    return None


class _Spool(Source):
    def __init__(self, scan: Source, file: IO[bytes], decoder: ThreadPoolExecutor) -> None:
        vars(self).update(scan.facts(), sequential=False)
        self._scan, self._file, self._lock = scan, file, threading.Lock()
        self._decoder = decoder
        self._ahead: dict[int, Future[Pixels]] = {}  # by its top; it is decoded while the band before is in use
        self._bands: list[list[tuple[int, int]] | None] = []  # each tile's start and length; None for a damaged band

    def read(self, level: int, x: int, y: int, width: int, height: int) -> Pixels:
        full_width, full_height, _ = self.levels[0]
        rows = range(max(y, 0) // _TILE, -(-min(y + height, full_height) // _TILE))
        columns = range(max(x, 0) // _TILE, -(-min(x + width, full_width) // _TILE))
        with self._lock:
            while len(self._bands) < rows.stop:
                self._bands.append(self._copy_band(len(self._bands) * _TILE))
        out = np.full((height, width, 3), 255, np.uint8)
        for row, column in product(rows, columns):
            if (band := self._bands[row]) is None:  # the scan tells which pixels are lost
                return self._scan.read(level, x, y, width, height)
            top, left = row * _TILE - y, column * _TILE - x
            part = self._tile(*band[column])[max(-top, 0) : height - top, max(-left, 0) : width - left]
            out[max(top, 0) :, max(left, 0) :][: part.shape[0], : part.shape[1]] = part
        return out

    def _copy_band(self, top: int) -> list[tuple[int, int]] | None:
        width = -(-self.levels[0].width // _TILE) * _TILE
        for start in range(top, min(top + 2 * _TILE, self.levels[0].height), _TILE):
            if start not in self._ahead:
                self._ahead[start] = self._decoder.submit(self._scan.read, 0, 0, start, width, _TILE)
        try:
            band = self._ahead.pop(top).result()
        except UnreadableTileError:
            return None
        packer, places = zstandard.ZstdCompressor(_QUICKEST), []
        for left in range(0, width, _TILE):
            packed = packer.compress(np.ascontiguousarray(band[:, left : left + _TILE]).data)
            places.append((self._file.seek(0, os.SEEK_END), len(packed)))
            self._file.write(packed)
        return places

    def _tile(self, start: int, length: int) -> Pixels:
        with self._lock:
            self._file.seek(start)
            packed = self._file.read(length)
        return np.frombuffer(zstandard.decompress(packed), np.uint8).reshape(_TILE, _TILE, 3)

    def close(self) -> None:
        self._scan.close()
