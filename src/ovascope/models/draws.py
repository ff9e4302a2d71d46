"""Draws: the equal handfuls of a slide's patches that a model of the sampled recipe sees in place of the whole."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ovascope.slides.patches import Patches

_ENOUGH_DRAWS, _ENOUGH_TURNS = 32, 8  # either leaves next to no chance in the mean of the draws
_FOCI, _FOCUS_PATCHES = 8, 16


def random_draws(patches: int, size: int) -> NDArray[np.intp]:
    """Rows of `size` patch numbers, in which every patch has as many turns as the next.

    A maximum or an attention over a whole slide changes with its size. Their mean over such rows does not.
    """
    once_each = patches / size
    count = math.ceil(max(once_each, min(_ENOUGH_DRAWS, _ENOUGH_TURNS * once_each)))
    rng = np.random.RandomState(0)  # the one generator that NumPy promises never to change
    turns = np.resize(rng.permutation(patches), count * size)
    return rng.permutation(turns).reshape(count, size)


def local_draws(patches: Patches, scores: NDArray, size: int) -> NDArray[np.intp]:
    """A row for each of the highest-scoring patches: itself first, then only its neighbours."""
    centres = patches.corners[np.argsort(-scores)[:_FOCI]]
    _, neighbours = KDTree(patches.corners).query(centres, range(1, min(_FOCUS_PATCHES, len(patches)) + 1))
    return neighbours[:, np.arange(size) % neighbours.shape[1]]


def plausible_means(by_draw: NDArray, size: int, sample: int, population: int) -> NDArray:
    """What the mean of the rows might become if all `population` patches were read, and not a `sample`.

    It strays less than one draw does, by the square root of how many draws the sample would fill (Hoeffding's
    bound for U-statistics), and not at all once the sample is everything.
    """
    mean = by_draw.mean(axis=0)
    strays = math.sqrt(size / sample * (1 - sample / population)) * (by_draw - mean)
    return np.concatenate([mean + strays, mean - strays])
