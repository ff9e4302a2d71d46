"""The broad patterns that a smooth map can have on one piece of tissue."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from ovascope.slides.patches import Patches

_PATTERNS = 48
_LANDMARKS = 128
_BLOCK = 512  # patches at a time, which stay in the processor's cache
_NEGLIGIBLE = 1e-12  # of the largest variance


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
