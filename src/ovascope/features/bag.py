"""One slide's features."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from ovascope.features.spec import FeatureSpec
from ovascope.slides.patches import Patches

# With more of its tissue unreadable than this, a slide gets no call and is not trained on.
MOST_UNREADABLE = 0.05


@dataclass(frozen=True, eq=False)
class Bag:
    features: NDArray[np.floating]  # a row for each patch
    patches: Patches | None  # None if another tool's file does not say where they lie
    spec: FeatureSpec
    identity: str  # the slide's digest; for imported features, their own
    unreadable: NDArray[np.int64] = field(default_factory=lambda: np.empty((0, 2), np.int64))  # corners
    synthetic: bool = False
    notes: tuple[str, ...] = ()
    provenance: str = ""  # a digest of all that shaped our own features; see `features.cache.provenance`

    def __len__(self) -> int:
        return len(self.features)

    def only(self, chosen: NDArray[np.bool_]) -> "Bag":
        if chosen.all():
            return self
        patches = None if self.patches is None else self.patches[chosen]
        return replace(self, features=self.features[chosen], patches=patches)

    @property
    def damage(self) -> str | None:
        lost, total = len(self.unreadable), len(self) + len(self.unreadable)
        return f"{lost} of {total} patches could not be read and were left out." if lost else None

    @property
    def too_damaged(self) -> bool:
        return len(self.unreadable) > MOST_UNREADABLE * (len(self) + len(self.unreadable))
