"""The order in which patches are extracted, for a sample or when someone is watching."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ovascope.slides.patches import Patches

Choice: TypeAlias = Callable[[Patches], NDArray[np.bool_]]
_SINGLES = 2048
_RUN_CELLS = (8, 4)  # across and down
_PLASTIC = 1.324717957244746  # is to the plane what the golden ratio is to a line (Roberts's R2 sequence)


def spread_order(patches: Patches, among: NDArray[np.bool_] | None = None) -> NDArray[np.intp]:
    """An order whose every beginning is an even sample of the tissue. Patches that are not `among` come last.

    A patch's rank follows from its place on the slide alone, so two copies of a scan get the same sample.
    After the first two thousand, blocks of neighbours take the place of single patches, since neighbours
    share the file's tiles.
    """
    cells = patches.corners // patches.size
    last = np.zeros(len(patches), bool) if among is None else ~among
    singles, rest = np.split(np.lexsort((_dither(cells), last)), [_SINGLES])
    rest = np.sort(rest)
    return np.concatenate([singles, rest[np.lexsort((_dither(cells[rest] // _RUN_CELLS), last[rest]))]])


def _dither(cells: NDArray[np.int64]) -> NDArray[np.float64]:
    """From 0 to 1. The cells under any threshold lie evenly apart, and in no repeating pattern."""
    columns, rows = cells.T
    return (0.5 + columns / _PLASTIC + rows / _PLASTIC**2) % 1


def first_patches(patches: Patches, count: int, among: NDArray[np.bool_] | None = None) -> NDArray[np.bool_]:
    """The first `count` of the spread order."""
    first = np.zeros(len(patches), bool)
    first[spread_order(patches, among)[:count]] = True
    return first if among is None else first & among


def even_sample(patches: Patches, done: NDArray[np.bool_], among: NDArray[np.bool_] | None = None) -> NDArray[np.bool_]:
    """The unbroken beginning of the spread order: a sample that no request has biased."""
    order = spread_order(patches, among)
    sample = np.zeros(len(patches), bool)
    sample[order] = np.logical_and.accumulate(done[order])
    return sample if among is None else sample & among


class Watcher:
    """Asks for a spread order, and lets another thread move some patches to the front."""

    def __init__(self) -> None:
        self.wanted: Choice | None = None

    def batches(
        self, patches: Patches, todo: NDArray[np.bool_], size: int, among: NDArray[np.bool_] | None = None
    ) -> Iterator[NDArray[np.intp]]:
        order, todo = spread_order(patches, among), todo.copy()
        asked, first = None, np.zeros(len(patches), bool)
        for number in range(len(patches)):
            if (wanted := self.wanted) is not asked and wanted is not None:
                asked, first = wanted, wanted(patches)
            # Every fourth batch follows the plain order, which alone feeds the provisional call.
            pool = todo & first if number % 4 and (todo & first).any() else todo
            if not len(rows := order[pool[order]][:size]):
                return
            todo[rows] = False
            yield rows
