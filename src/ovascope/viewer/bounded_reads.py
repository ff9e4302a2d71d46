"""napari reads pixels on the window's thread, which must not wait long for a reader that hangs."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, Self

import numpy as np

from ovascope.slides.source import Pixels
from ovascope.slides.zoom import ZoomLevel

PATIENCE_SECONDS = 2.0
_UNREAD = np.uint8(200)  # grey, unlike glass


class BoundedReads:
    """One slide's reads. One that is late gives grey, as do all until it ends."""

    def __init__(self, on_late: Callable[[Future[Pixels]], object]) -> None:
        self._on_late = on_late
        self._thread = ThreadPoolExecutor(1, "ovascope-screen")
        self._late: Future[Pixels] | None = None

    def read(self, level: ZoomLevel, key: Any) -> Pixels:
        if self._late is None:
            reading = self._thread.submit(level.__getitem__, key)
            if wait([reading], PATIENCE_SECONDS).done:
                return reading.result()
            self._late = reading
            reading.add_done_callback(self._resume)
            self._on_late(reading)
        return np.broadcast_to(_UNREAD, level.shape)[key].copy()

    def _resume(self, _: Future[Pixels]) -> None:
        self._late = None


class BoundedLevel:
    """Stands in for a zoom level."""

    def __init__(self, level: ZoomLevel, reads: BoundedReads) -> None:
        self.shape, self.size, self.ndim = level.shape, level.size, level.ndim
        self.dtype, self.chunks, self.read_around = level.dtype, level.chunks, level.read_around
        self._level, self._reads = level, reads

    def __getitem__(self, key: Any) -> Pixels:
        return self._reads.read(self._level, key)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __deepcopy__(self, memo: object) -> Self:
        """For napari's Duplicate Layer. Nothing can write to a slide."""
        return self
