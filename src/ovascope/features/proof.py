"""Whether another tool's features are what one of our extractors gives. A name or a width proves nothing."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ovascope.core.errors import OvascopeError
from ovascope.core.progress import Job, Progress
from ovascope.features.imported import read_bag
from ovascope.features.similarity import unit
from ovascope.features.weights import Weights
from ovascope.slides.opening import open_slide
from ovascope.slides.tiling import PATCH_PX, patch_size, read_patch

_SLIDES, _PATCHES = 5, 8
_LEAST_COSINE = 0.995  # another library's resizing stays above this; other weights or scaling fall far below
_SAME_SIZE = 0.05
# TRIDENT and CLAM cut 256 px at a scan's nominal 20x or 40x, which scanners put between 0.44 and 0.55 µm/px.
_NOMINAL_SIZE = 0.15


def reproduce(cases: Sequence[tuple[Path, float | None, Path]], weights: Weights, device: str) -> Job[None]:
    """Extract a sample of the same patches from each (slide, scale, feature file), and raise unless they match."""
    from ovascope.features.encoder import get_encoder

    chosen = cases[:: max(1, len(cases) // _SLIDES)][:_SLIDES]
    for done, (path, mpp, file) in enumerate(chosen):
        yield Progress(f"Comparing the features with {weights.extractor.name}'s", done, len(chosen))
        with open_slide(path, mpp) as slide:
            bag = read_bag(file, slide.mpp)
            if bag.patches is None or not _is_20x(bag.patches.size, patch_size(slide)):
                raise OvascopeError(f"The patches of {file.name} are not known to be 128 µm across, as ours are.")
            rows = np.argsort(bag.patches.corners[:, 1])[:: max(1, len(bag) // _PATCHES)][:_PATCHES]
            pixels = [read_patch(slide, x, y, bag.patches.size) for x, y in bag.patches.corners[rows].tolist()]
        ours, theirs = get_encoder(weights, device)(np.stack(pixels)).astype(np.float32), bag.features[rows]
        same = ours.shape == theirs.shape and (unit(ours) * unit(theirs)).sum(axis=1).min() >= _LEAST_COSINE
        if not (same and abs(np.linalg.norm(ours) / np.linalg.norm(theirs.astype(np.float32)) - 1) < 0.02):
            raise OvascopeError(f"Ovascope's {weights.extractor.name} does not reproduce {file.name}.")


def _is_20x(their_px: int, our_px: int) -> bool:
    """Both are a patch's side at level 0."""
    nominal = their_px % PATCH_PX == 0
    return abs(their_px / our_px - 1) <= (_NOMINAL_SIZE if nominal else _SAME_SIZE)
