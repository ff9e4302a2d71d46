"""Several models, or bare extractors, over one slide."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ovascope.analysis.result import Result
from ovascope.annotations.regions import Annotations
from ovascope.core.progress import Job
from ovascope.features.bag import Bag
from ovascope.features.extraction import extract
from ovascope.features.extractors import Extractor
from ovascope.features.weights import find_weights
from ovascope.slides.patches import Patches
from ovascope.slides.slide import Slide
from ovascope.slides.tissue import TissueRule


@dataclass(frozen=True, eq=False)
class Comparison:
    results: list[Result]

    def annotated(self, annotations: Annotations) -> "Comparison":
        return replace(self, results=[result.annotated(annotations) for result in self.results])

    def _shared(self, first: int, second: int) -> tuple[Patches, NDArray, NDArray] | None:
        """Two Stage 1 maps on the patches that both have; their tissue rules may differ."""
        one, other = self.results[first].prediction, self.results[second].prediction
        if not (one.heatmaps and other.heatmaps):
            return None
        places = [prediction.patches.corners @ (1 << 32, 1) for prediction in (one, other)]
        _, here, there = np.intersect1d(places[0], places[1], return_indices=True)
        if not len(here) or one.patches.size != other.patches.size:
            return None
        return one.patches[here], one.heatmaps[0].values[here], other.heatmaps[0].values[there]

    def difference(self, first: int = 0, second: int = 1) -> tuple[Patches, NDArray] | None:
        """From -1, where only the second map is hot, to 1."""
        return (shared[0], shared[1] - shared[2]) if (shared := self._shared(first, second)) else None

    @cached_property
    def agreement(self) -> list[list[float | None]]:
        """Spearman's correlation between each two Stage 1 maps."""
        from scipy.stats import spearmanr

        def rho(shared: tuple[Patches, NDArray, NDArray] | None) -> float | None:
            return float(spearmanr(*shared[1:]).statistic) if shared and all(map(np.ptp, shared[1:])) else None

        numbers = range(len(self.results))
        return [[rho(self._shared(first, second)) for second in numbers] for first in numbers]


def exploring(slide: Slide, extractors: Sequence[Extractor], device: str = "auto") -> Job[list[Bag]]:
    specs = []
    for extractor in extractors:
        specs.append((yield from find_weights(extractor)).spec(TissueRule.DEFAULT))
    return (yield from extract(slide, specs, device=device))
