"""Finding one scan that is in a cohort twice, in files that differ: described, encoded or scaled anew.

A small signature of each bag picks a few candidates, and only those are compared patch by patch.
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from ovascope.core.progress import Job, Progress
from ovascope.features.similarity import unit

_DIRECTIONS = 48
_CANDIDATES = 2
_MOST_SIZE_RATIO = 1.5
_PATCHES_COMPARED = 64
# A patch's distance to the other bag, over that to its own bag's nearest patch. It is about 1 for different slides.
_TWIN_RATIO = 0.5
_FEW_PATCHES, _TWIN_RATIO_OF_FEW = 8, 0.1  # a few patches can match by chance


def signature(features: NDArray) -> NDArray:
    """How a slide's patches vary, along fixed directions."""
    projected = _centred(features) @ _directions(features.shape[1])
    return (projected.T @ projected / len(projected))[np.triu_indices(_DIRECTIONS)]


def find_twins(
    features_of: Callable[[int], NDArray], signatures: Sequence[NDArray], sizes: Sequence[int]
) -> Job[list[tuple[int, int]]]:
    """Pairs of slides, by their numbers. `sizes` counts each slide's patches."""
    pairs, twins = _candidates(np.array(signatures), np.array(sizes)), []
    for done, pair in enumerate(pairs):
        yield Progress("Looking for copies of one scan", done, len(pairs))
        if _are_twins(*map(features_of, pair)):
            twins.append(pair)
    return twins


def _candidates(signatures: NDArray, sizes: NDArray) -> list[tuple[int, int]]:
    signatures, pairs = unit(signatures - signatures.mean(axis=0)), set()
    for number, size in enumerate(sizes):
        possible = np.maximum(sizes, size) <= _MOST_SIZE_RATIO * np.minimum(sizes, size)
        possible[number] = False
        ranked = np.argsort(-(signatures @ signatures[number]), kind="stable")
        nearest = ranked[possible[ranked]][:_CANDIDATES].tolist()
        pairs |= {(min(number, other), max(number, other)) for other in nearest}
    return sorted(pairs)


def _are_twins(first: NDArray, second: NDArray) -> bool:
    if np.array_equal(first, second):
        return True
    fewest = min(len(first), len(second))
    if fewest < 2:
        return False
    ratio = _TWIN_RATIO_OF_FEW if fewest < _FEW_PATCHES else _TWIN_RATIO
    first, second = _centred(first), _centred(second)
    return _found_in(first, second, ratio) and _found_in(second, first, ratio)


def _found_in(bag: NDArray, other: NDArray, ratio: float) -> bool:
    """Whether most patches of `bag` have a far closer match in `other` than in `bag` itself."""
    rows = np.random.default_rng(0).permutation(len(bag))[:_PATCHES_COMPARED]
    within = bag[rows] @ bag.T
    within[np.arange(len(rows)), rows] = -1
    to_own, to_other = 1 - within.max(axis=1), 1 - (bag[rows] @ other.T).max(axis=1)
    return bool(np.mean(to_other < ratio * to_own) > 0.5)


def _centred(features: NDArray) -> NDArray[np.float32]:
    """Without what all the patches share, which is most of what encoding or scaling changes."""
    features = features.astype(np.float32)
    return unit(features - features.mean(axis=0))


@cache
def _directions(width: int) -> NDArray[np.float32]:
    return np.random.default_rng(0).standard_normal((width, _DIRECTIONS), np.float32)
