"""The order in which patches are extracted when someone is watching."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from ovascope.slides.patches import Patches

_SINGLES, _RUN = 512, 32


def spread_order(patches: Patches) -> NDArray[np.intp]:
    """An order whose every beginning is an even sample of the tissue.

    The patches are laid along a Z curve, which keeps neighbours together, and picked from it in golden-ratio
    steps, which always fall into the widest gap. After the first few hundred, short runs of the curve are
    picked in place of single patches, since neighbours share the file's tiles.
    """
    cells = (patches.corners - patches.corners.min(axis=0)) // patches.size
    curve = sum(((cells >> bit & 1) << (2 * bit, 2 * bit + 1)).sum(axis=1) for bit in range(16))
    count = len(patches)
    singles = _golden_ranks(count)[:_SINGLES]
    runs = (_golden_ranks(-(-count // _RUN))[:, None] * _RUN + np.arange(_RUN)).ravel()
    return np.argsort(curve, kind="stable")[np.concatenate([singles, runs[(runs < count) & ~np.isin(runs, singles)]])]


def _golden_ranks(count: int) -> NDArray[np.intp]:
    return np.argsort(np.argsort(np.arange(count) * (np.sqrt(5) - 1) / 2 % 1))


class Watcher:
    """Asks for a spread order, and lets another thread move some patches to the front."""

    def __init__(self) -> None:
        self.wanted: Callable[[Patches], NDArray[np.bool_]] | None = None

    def batches(self, patches: Patches, todo: NDArray[np.bool_], size: int) -> Iterator[NDArray[np.intp]]:
        order, todo = spread_order(patches), todo.copy()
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


def even_sample(patches: Patches, done: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The unbroken beginning of the spread order: a sample that no request has biased."""
    order = spread_order(patches)
    sample = np.zeros(len(patches), bool)
    sample[order] = np.logical_and.accumulate(done[order])
    return sample
