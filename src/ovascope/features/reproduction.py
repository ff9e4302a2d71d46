"""Whether another tool's features are what one of our extractors gives. A name or a width proves nothing."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from ovascope.core.errors import OvascopeError
from ovascope.core.progress import Job, Progress
from ovascope.features.imported import check_scale, read_bag
from ovascope.features.similarity import unit
from ovascope.features.weights import Weights
from ovascope.slides.slide import Slide
from ovascope.slides.tiling import DEFAULT_MAGNIFICATION, PATCH_PX, patch_um, read_patch

_SLIDES, _PATCHES = 5, 8
_LEAST_COSINE = 0.995  # another library's resizing stays above this; other weights or scaling fall far below


def reproduce(
    slides: Sequence[tuple[Callable[[], Slide], Path]],
    weights: Weights,
    device: str,
    magnification: int = DEFAULT_MAGNIFICATION,
) -> Job[None]:
    """Extract a sample of the same patches again, and raise unless they match. Each pair is an opener and a file."""
    from ovascope.features.encoder import get_encoder

    width_um = patch_um(magnification)
    chosen = slides[:: max(1, len(slides) // _SLIDES)][:_SLIDES]
    for done, (open_slide, file) in enumerate(chosen):
        yield Progress(f"Comparing the features with {weights.extractor.name}'s", done, len(chosen))
        with open_slide() as slide:
            bag = read_bag(file, slide.mpp)
            if bag.patches is None or slide.mpp is None:
                raise OvascopeError(
                    f"The patches of {file.name} are not known to be {width_um:g} µm across, as ours are."
                )
            check_scale(bag, file, slide.mpp, width_um, nominal=bag.patches.size % PATCH_PX == 0)
            rows = np.argsort(bag.patches.corners[:, 1])[:: max(1, len(bag) // _PATCHES)][:_PATCHES]
            pixels = [read_patch(slide, x, y, bag.patches.size) for x, y in bag.patches.corners[rows].tolist()]
        ours, theirs = get_encoder(weights, device)(np.stack(pixels)).astype(np.float32), bag.features[rows]
        same = ours.shape == theirs.shape and (unit(ours) * unit(theirs)).sum(axis=1).min() >= _LEAST_COSINE
        if not (same and abs(np.linalg.norm(ours) / np.linalg.norm(theirs.astype(np.float32)) - 1) < 0.02):
            raise OvascopeError(f"Ovascope's {weights.extractor.name} does not reproduce {file.name}.")
