"""How often a NAAR so far from 1 comes by chance."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ovascope.alignment.metrics import Alignment, Heat
from ovascope.slides.patches import Patches

_MOVES = 999
_LEAST_ON_TISSUE = 0.5
_FEWEST_PLACES = 20  # with fewer, no p-value could fall under 0.05
_MOST_SIDE = 512


def with_p_value(row: Alignment, patches: Patches, heat: Heat, covered: NDArray, seed: int = 0) -> Alignment:
    return row if row.reason else replace(row, p_value=p_value(patches, heat.values, covered, seed))


def p_value(patches: Patches, heat: NDArray, covered: NDArray, seed: int = 0) -> float | None:
    """Two-sided, from moving the annotation over the tissue. None if it has too little room to move.

    Neighbouring patches are alike, so shuffling them would find significance everywhere. The annotation
    keeps its shape instead: it is mirrored and shifted, wrapping round the tissue's bounding box, and every
    place that leaves half of it on tissue counts. One Fourier transform scores all the shifts.
    """
    offsets = patches.corners - patches.corners.min(axis=0)
    columns, rows = np.rint(offsets / max(patches.size, offsets.max() / _MOST_SIDE)).astype(int).T
    shape = (rows.max() + 1, columns.max() + 1)

    def on_grid(values: NDArray | None) -> NDArray:
        return np.bincount(rows * shape[1] + columns, values, shape[0] * shape[1]).reshape(shape)

    tissue = on_grid(None)
    annotation = on_grid(covered) / np.maximum(tissue, 1)
    mirrored = np.fft.rfft2([annotation, annotation[::-1], annotation[:, ::-1], annotation[::-1, ::-1]]).conj()
    area, excess = (
        np.fft.irfft2(np.fft.rfft2(grid) * mirrored, shape).ravel() for grid in (tissue, on_grid(heat - heat.mean()))
    )
    places = np.flatnonzero((area >= _LEAST_ON_TISSUE * area[0]) & (area < len(heat) - 1e-6))
    if len(places) < _FEWEST_PLACES or places[0] != 0:
        return None
    places = np.concatenate([[0], np.random.default_rng(seed).permutation(places[1:])[:_MOVES]])
    # Mean heat inside less mean heat outside, which stays comparable as the area on tissue changes.
    contrast = np.abs(excess[places]) / (area[places] * (len(heat) - area[places]))
    return float(np.mean(contrast >= contrast[0] * (1 - 1e-9) - 1e-15))
