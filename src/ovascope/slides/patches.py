"""Where a slide's patches lie."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_MOST_RASTER_SIDE = 4096


@dataclass(frozen=True, eq=False)
class Raster:
    """One value per cell, NaN where there is no patch. `x`, `y` and `cell` are in level-0 pixels."""

    values: NDArray[np.float32]
    x: int
    y: int
    cell: float


@dataclass(frozen=True, eq=False)
class Patches:
    """Squares of one size, in level-0 pixels. Those of other tools need not lie on one grid."""

    corners: NDArray[np.int64]  # (x, y) of each top-left corner
    size: int

    def __len__(self) -> int:
        return len(self.corners)

    def __getitem__(self, chosen: NDArray) -> "Patches":
        """All of them are the same object, which finds what is cached for it."""
        return self if chosen.dtype == bool and chosen.all() else Patches(self.corners[chosen], self.size)

    def raster(self, values: NDArray) -> Raster:
        """Paint each patch with its value. Where patches overlap, their values are averaged."""
        origin = self.corners.min(axis=0)
        offsets = self.corners - origin
        steps = self.size // int(np.gcd.reduce(offsets.ravel(), initial=self.size))
        steps = max(1, min(steps, 32, _MOST_RASTER_SIDE * self.size // int(offsets.max() + self.size)))
        cell = self.size / steps
        columns, rows = np.rint(offsets / cell).astype(int).T
        total = np.zeros((rows.max() + steps, columns.max() + steps), np.float32)
        count = np.zeros_like(total)
        for row, column, value in zip(rows.tolist(), columns.tolist(), values.tolist(), strict=True):
            total[row : row + steps, column : column + steps] += value
            count[row : row + steps, column : column + steps] += 1
        mean = np.divide(total, count, out=np.full_like(total, np.nan), where=count > 0)
        return Raster(mean, int(origin[0]), int(origin[1]), cell)
