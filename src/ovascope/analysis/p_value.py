"""How often a map differs as much between inside and outside an annotation by chance."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from scipy.special import ndtri

from ovascope.slides.patches import Patches

_DRAWS = 1000  # the first is the map as it is
_LEAST_ON_TISSUE = 0.5
_FEWEST_PLACES = 20  # with fewer, no p-value could fall under 0.05
_MOST_SIDE = 512
_LEAK = 0.03  # of the strongest pattern, which ranking bends into the others
_PATTERNS = 48
_LANDMARKS = 128
_BLOCK = 512  # patches at a time, which stay in the processor's cache
_NEGLIGIBLE = 1e-12  # of the largest variance


def p_value(patches: Patches, heat: NDArray, covered: NDArray, seed: int = 0) -> float | None:
    """Two-sided, against scrambled maps that are as smooth as this one. None if the annotation has no room to move.

    Neighbouring patches are alike, so shuffling them would find significance everywhere. Moving the annotation
    is fair only to a map's fine detail: against a broad slope, some places on the tissue always stand out.
    So the detail is scored with the annotation moved, and each broad pattern is turned upside down at random.
    """
    rng = np.random.default_rng(seed)
    scores = _normal_scores(heat)
    patterns = broad_patterns(patches)
    amounts = scores @ patterns
    from_detail = _moved_excess(patches, scores - patterns @ amounts, covered, rng)
    if from_detail is None:
        return None
    signs = rng.choice([-1, 1], (_DRAWS, len(amounts)))
    signs[0] = 1
    excess = from_detail + signs @ (amounts * (covered @ patterns))
    # Ranks that lean the other way are no evidence for the NAAR that this p stands beside.
    observed = excess[0] * np.sign(covered @ (heat - heat.mean()))
    # On a plain slope, that bend alone would single out a small annotation at the tissue's tip.
    allowance = _LEAK * np.abs(amounts).max(initial=0) * np.linalg.norm(covered - covered.mean())
    return float(np.mean(np.abs(excess) >= observed - allowance))


def _normal_scores(heat: NDArray) -> NDArray[np.float64]:
    """Ranks on a bell curve of mean 0. A few very hot patches would otherwise tie all the patterns together."""
    _, level, counts = np.unique(heat, return_inverse=True, return_counts=True)
    mid_ranks = counts.cumsum() - counts / 2
    scores = ndtri(mid_ranks / len(heat))[level]
    return scores - scores.mean()


def _moved_excess(patches: Patches, values: NDArray, covered: NDArray, rng: np.random.Generator) -> NDArray | None:
    """The sum of `values` under the annotation: where it is, and then at random places.

    It is mirrored and shifted, wrapping round the tissue's bounding box, and every place that leaves half of it
    on tissue counts. One Fourier transform scores all the shifts.
    """
    offsets = patches.corners - patches.corners.min(axis=0)
    columns, rows = np.rint(offsets / max(patches.size, offsets.max() / _MOST_SIDE)).astype(int).T
    shape = (rows.max() + 1, columns.max() + 1)

    def on_grid(weights: NDArray | None) -> NDArray:
        return np.bincount(rows * shape[1] + columns, weights, shape[0] * shape[1]).reshape(shape)

    tissue = on_grid(None)
    annotation = on_grid(covered) / np.maximum(tissue, 1)
    mirrored = np.fft.rfft2([annotation, annotation[::-1], annotation[:, ::-1], annotation[::-1, ::-1]]).conj()

    def under_annotation(grid: NDArray) -> NDArray:
        return np.fft.irfft2(np.fft.rfft2(grid) * mirrored, shape).ravel()

    area = under_annotation(tissue)
    places = np.flatnonzero((area >= _LEAST_ON_TISSUE * area[0]) & (area < len(patches) - 1e-6))
    if len(places) < _FEWEST_PLACES or places[0] != 0:
        return None
    places = np.resize(np.concatenate([[0], rng.permutation(places[1:])]), _DRAWS)
    # A sum over less tissue varies less, so each is brought to the spread that it has in the true place.
    spread = np.sqrt(area[places] * (len(patches) - area[places]))
    return under_annotation(on_grid(values))[places] * spread[0] / spread


@lru_cache(maxsize=4)
def broad_patterns(patches: Patches) -> NDArray[np.float64]:
    """Orthonormal columns of mean 0, the broadest first: the principal components of smooth random maps.

    How much of each a random map holds is nearly independent of the others, whatever the tissue's shape.
    They are worked out from a sample of the patches (Nyström's method).
    """
    in_order = patches.corners[np.lexsort(patches.corners.T)]
    landmarks = np.random.default_rng(0).permutation(in_order)[:_LANDMARKS]
    between = cdist(landmarks, landmarks)
    reach = max(between.max(), patches.size) / 3.5
    whitening = _unit_components(_covariance(between / reach))
    blocks = np.array_split(patches.corners, 1 + len(patches) // _BLOCK)
    loadings = np.vstack([_covariance(cdist(block, landmarks) / reach) @ whitening for block in blocks])
    loadings -= loadings.mean(axis=0)
    return loadings @ _unit_components(loadings.T @ loadings)[:, :_PATTERNS]


def _covariance(distance: NDArray) -> NDArray[np.float64]:
    """Matérn's, of smoothness 3/2, under a far stronger and wider Gaussian, which makes plain slopes come first."""
    return (1 + distance) * np.exp(-distance) + 1000 * np.exp(-(distance**2) / 32)


def _unit_components(covariance: NDArray) -> NDArray[np.float64]:
    """The principal axes, the largest first, each divided by its standard deviation."""
    variances, axes = np.linalg.eigh(covariance)
    kept = variances > _NEGLIGIBLE * variances[-1]
    return (axes[:, kept] / np.sqrt(variances[kept]))[:, ::-1]
