"""A small summary of the training features, and how far from it a slide may lie."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from ovascope.features.similarity import distance_to, unit
from ovascope.models.prediction import OutOfDistribution

PATCHES_PER_SLIDE = 64
_MOST_CENTROIDS, _PATCHES_PER_CENTROID = 64, 20
_MOST_CLUSTERED = 100 * _MOST_CENTROIDS
_FEWEST_SLIDES = 3  # in a centroid, so that none is one patient's features
# Times the 95th percentile of held-out slides. Honest new slides lie further out than those do.
_FLAGGED, _REFUSED = 1.15, 1.45


class Summary(NamedTuple):
    centroids: NDArray[np.float32]
    limits: OutOfDistribution


def summarise(samples: Sequence[NDArray], folds: Sequence[int], sizes: Sequence[int], seed: int) -> Summary:
    """`samples` has random patches of each slide, and `folds` the fold that holds the slide out."""
    distances = []
    for fold in sorted(set(folds)):
        centroids = _centroids([s for s, f in zip(samples, folds, strict=True) if f != fold], seed)
        distances += [distance_to(centroids, s) for s, f in zip(samples, folds, strict=True) if f == fold]
    usual, high = np.percentile(distances, [50, 95]).clip(1e-4)
    limits = OutOfDistribution(
        usual=usual, flagged_from=_FLAGGED * high, refused_from=_REFUSED * high, patches=(min(sizes), max(sizes))
    )
    return Summary(_centroids(samples, seed), limits)


def _centroids(samples: Sequence[NDArray], seed: int) -> NDArray[np.float32]:
    samples = [one[: max(1, _MOST_CLUSTERED // len(samples))] for one in samples]
    patches = unit(np.concatenate(samples))
    owner = np.repeat(np.arange(len(samples)), [len(one) for one in samples])
    count = max(1, min(_MOST_CENTROIDS, len(patches) // _PATCHES_PER_CENTROID))
    with threadpool_limits(1):  # the same centroids on any number of cores
        clusters = KMeans(count, n_init=1, max_iter=30, random_state=seed).fit(patches)
    shared = [len(set(owner[clusters.labels_ == number])) >= _FEWEST_SLIDES for number in range(count)]
    return np.asarray(clusters.cluster_centers_[shared] if any(shared) else patches.mean(axis=0)[None], np.float32)
