"""Any tool's patch scores against annotations."""

from typing import Literal

import numpy as np

from ovascope.alignment.chance import with_p_value
from ovascope.alignment.metrics import ALL, Alignment, Heat, class_coverage
from ovascope.annotations.coverage import chosen_patches
from ovascope.annotations.regions import Annotations
from ovascope.core.errors import OvascopeError
from ovascope.slides.patches import Patches


def align_scores(
    patches: Patches, scores: np.ndarray, kind: Literal["logits", "weights"] | None, annotations: Annotations, seed: int
) -> list[Alignment]:
    if kind is None and (scores < 0).any():
        raise OvascopeError(
            "Some scores are negative, so they may be logits, which give another NAAR than weights do. "
            "Say which they are: --scores logits or --scores weights."
        )
    chosen = chosen_patches(patches, annotations.regions)
    if not chosen.any():
        return [Alignment(ALL, reason="the Region and Ignore annotations leave no patch")]
    patches, scores = patches if chosen.all() else patches[chosen], scores[chosen].astype(float)
    heat = Heat(np.exp(scores - scores.max()) if kind == "logits" else scores)
    classes = class_coverage(patches, annotations.regions) or [(ALL, np.zeros(len(patches)))]
    return [with_p_value(heat.against(covered, name), patches, heat, covered, seed) for name, covered in classes]
