"""When to make a partial result while patches are arriving."""

import time
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ovascope.annotations.coverage import chosen_patches
from ovascope.annotations.regions import Annotations
from ovascope.features.bag import Bag
from ovascope.features.order import spread_order


def checkpoint(read: int, population: int) -> int:
    """How many of the patches `read` count toward the call. Fixed steps make it the same on any machine."""
    if read == population:
        return read
    step = 1 << max(6, read.bit_length() - 3)  # 256, 320, 384, 448, 512, 640, ...
    return read - read % step


class Checkpoints:
    """Notices when the even sample has grown enough for another try at settling."""

    def __init__(self, annotations: Annotations) -> None:
        self._annotations = annotations
        self._orders: dict[int, NDArray[np.intp]] = {}
        self._reached: dict[int, int] = {}

    def passed(self, bags: Sequence[Bag]) -> bool:
        before = dict(self._reached)
        for number, bag in enumerate(bags):
            if bag.arrived is None or bag.patches is None:
                continue
            if number not in self._orders:
                chosen = chosen_patches(bag.patches, self._annotations.regions)
                self._orders[number] = spread_order(bag.patches, chosen)[: chosen.sum()]
            order = self._orders[number]
            read = int(np.logical_and.accumulate(bag.arrived[order]).sum())
            self._reached[number] = checkpoint(read, len(order))
        return self._reached != before


class Pace:
    """Keeps partial results to a twentieth of the time, and makes them rarer as the map sharpens."""

    def __init__(self) -> None:
        self._began = self._asked = time.monotonic()
        self._due = 0.0

    def is_due(self) -> bool:
        self._asked = time.monotonic()
        return self._asked >= self._due

    def rest(self) -> None:
        now = time.monotonic()
        self._due = now + max(1.0, 20 * (now - self._asked), min(30, (now - self._began) / 3))
