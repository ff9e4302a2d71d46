"""From patches to features, in threads. Each patch is read once, for however many extractors want it."""

import os
from collections import deque
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ovascope.features.devices import cores, keep_to_one_core
from ovascope.slides.patches import Patches
from ovascope.slides.slide import Slide
from ovascope.slides.source import Pixels, UnreadableTileError
from ovascope.slides.tiling import PATCH_PX, read_patch
from ovascope.slides.tissue import is_blank

if TYPE_CHECKING:
    from ovascope.features.encoder import Encoder

Batch: TypeAlias = tuple[NDArray, NDArray]  # the rows of some patches, and their pixels or features
_MOST_READERS = 16


def usable_patch(slide: Slide, patches: Patches, row: int, keep_blank: bool) -> Pixels | None:
    x, y = patches.corners[row].tolist()
    try:
        pixels = read_patch(slide, x, y, patches.size)
    except UnreadableTileError:
        return None
    # The overview showed tissue here, so a blank patch has lost its pixels.
    return pixels if keep_blank or not is_blank(pixels) else None


def encode_patches(
    slide: Slide,
    patches: Patches,
    batches: Iterable[NDArray],
    encoders: Sequence["Encoder"],
    wanted: Sequence[NDArray],
    keep_blank: bool,
) -> Generator[list[Batch], None, None]:
    """For each batch of rows, each encoder's features of those that it has `wanted` and that can be read.

    A CPU runs a batch on each core: cores that share one batch wait for each other at every layer.
    """

    def read(rows: NDArray) -> Batch:
        pixels, good = encoders[0].buffer((len(rows), PATCH_PX, PATCH_PX, 3)), list[int]()
        for row in rows.tolist():
            if (patch := usable_patch(slide, patches, row, keep_blank)) is not None:
                pixels[len(good)] = patch
                good.append(row)
        return np.array(good, int), pixels[: len(good)]

    def encode(reading: Future[Batch]) -> list[Batch]:
        rows, pixels = reading.result()
        masks = (mask[rows] for mask in wanted)
        return [
            (rows[m], encoder(pixels if m.all() else pixels[m])) for encoder, m in zip(encoders, masks, strict=True)
        ]

    on_cpu = encoders[0].device.type == "cpu"
    lane_count = cores() if on_cpu else 1
    reader_count = max(1, lane_count // 2) if on_cpu else os.cpu_count() or 1
    reader_count = 1 if slide.source.sequential else min(reader_count, _MOST_READERS)
    readers = ThreadPoolExecutor(reader_count, "ovascope-read")
    lanes = ThreadPoolExecutor(lane_count, "ovascope-encode", keep_to_one_core)
    waiting: deque[Future[list[Batch]]] = deque()
    try:
        for rows in batches:
            waiting.append(lanes.submit(encode, readers.submit(read, rows)))
            if len(waiting) > reader_count + 2 * lane_count:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        lanes.shutdown(wait=False, cancel_futures=True)
        readers.shutdown(cancel_futures=True)
        lanes.shutdown()
