"""Stain augmentation: some patches of each training slide are encoded again, as if another lab had stained them."""

import zlib
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ovascope.features.bag import Bag, Restained
from ovascope.features.order import first_patches
from ovascope.slides.slide import Slide
from ovascope.slides.tiling import read_patch

if TYPE_CHECKING:
    from ovascope.features.encoder import Encoder

# The optical densities of haematoxylin, eosin and DAB in red, green and blue (Ruifrok and Johnston, 2001).
_STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])
_DENSITY = -np.log(np.arange(1, 257) / 256).astype(np.float32)
_SPREAD = 0.25  # of the logarithm of each stain's strength
RESTAINED_PATCHES = 48  # of each slide: an eighth of the usual sample


def restained(pixels: NDArray[np.uint8], rng: np.random.Generator) -> NDArray[np.uint8]:
    """With more or less of each stain, as in Tellez et al. (2019)."""
    mixing = np.linalg.inv(_STAINS) @ np.diag(rng.lognormal(0, _SPREAD, 3)) @ _STAINS
    density = _DENSITY[pixels] @ mixing.astype(np.float32)
    return (256 * np.exp(-density) - 1).clip(0, 255).astype(np.uint8)


def with_restained(bag: Bag, slide: Slide, encoder: "Encoder") -> Bag:
    """Each slide gets its own change of stain, so a cohort shows many."""
    assert bag.patches is not None
    rows = np.flatnonzero(first_patches(bag.patches, RESTAINED_PATCHES))
    pixels = np.array([read_patch(slide, x, y, bag.patches.size) for x, y in bag.patches.corners[rows].tolist()])
    rng = np.random.default_rng(zlib.crc32(bag.identity.encode()))
    return replace(bag, restained=Restained(rows, encoder(restained(pixels, rng))))
