"""Which of a slide's patches to extract, and how damaged a slide is of which only a sample was extracted."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ovascope.core.digests import digest_of
from ovascope.core.progress import Job, Progress
from ovascope.features.bag import Bag
from ovascope.features.order import Choice, first_patches
from ovascope.features.pipeline import usable_patch
from ovascope.slides.patches import Patches
from ovascope.slides.slide import Slide
from ovascope.slides.tiling import TissuePatches

_PROBES = 256  # a slide that is too damaged shows it in this many patches, but for two times in a million


@dataclass(frozen=True)
class Request:
    sample: int | None = None  # None for every patch
    among: Choice | None = None

    def allowed(self, patches: Patches) -> NDArray[np.bool_] | None:
        return self.among(patches) if self.among else None

    def chosen(self, patches: Patches) -> NDArray[np.bool_]:
        if self.sample is None:
            return np.ones(len(patches), bool)
        return first_patches(patches, self.sample, self.allowed(patches))

    def part_of(self, whole: Bag) -> Bag:
        """What extraction would have given. Unreadable patches keep their places in the order."""
        assert whole.patches is not None
        chosen = self.chosen(Patches(np.vstack([whole.patches.corners, whole.unreadable]), whole.patches.size))
        return whole if chosen.all() else as_sample(whole.only(chosen[: len(whole)]), len(chosen))


def as_sample(bag: Bag, tissue_patches: int) -> Bag:
    """`bag` comes with the whole slide's provenance, which a sample must not keep."""
    assert bag.patches is not None
    return replace(
        bag, tissue_patches=tissue_patches, provenance=digest_of(bag.provenance, bag.patches.corners.tolist())
    )


def find_unreadable(
    slide: Slide, patches: TissuePatches, tried: NDArray[np.bool_], failed: NDArray[np.bool_], keep_blank: bool
) -> Job[NDArray[np.bool_]]:
    """All the slide's unreadable patches, once an even sample shows any: a sample's share of them is only a guess."""
    tried, failed = tried | patches.lost, failed | patches.lost
    for group in (first_patches(patches, _PROBES), np.ones(len(patches), bool)):
        rows = np.flatnonzero(group & ~tried)
        for done, row in enumerate(rows.tolist()):
            yield Progress("Looking for damage", done, len(rows))
            failed[row] = usable_patch(slide, patches, row, keep_blank) is None
        if not failed.any():
            break
        tried |= group
    return failed
