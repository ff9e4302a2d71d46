"""Several models, or bare extractors, over one slide."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ovascope.analysis import Result, result_of
from ovascope.annotations.regions import Annotations
from ovascope.core.errors import OvascopeError
from ovascope.core.progress import Job, Progress
from ovascope.features.bag import Bag
from ovascope.features.extraction import extract
from ovascope.features.extractors import Extractor
from ovascope.features.weights import find_weights
from ovascope.models.model import Model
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
        one, other = self.results[first].reading, self.results[second].reading
        if not (one.heats and other.heats):
            return None
        keys = (reading.patches.corners @ (1 << 32, 1) for reading in (one, other))
        _, here, there = np.intersect1d(next(keys), next(keys), return_indices=True)
        return (one.patches[here], one.heats[0].values[here], other.heats[0].values[there]) if len(here) else None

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


def comparing(slide: Slide, models: Sequence[Model], annotations: Annotations, device: str = "auto") -> Job[Comparison]:
    if imported := [model.name for model in models if model.features.imported]:
        raise OvascopeError(f"{imported[0]} takes only imported features, so it cannot join a comparison.")
    for model in models:
        yield from model.prepare()
    bags = yield from extract(slide, [model.features for model in models], device=device)
    yield Progress("Applying the models")
    return Comparison([result_of(slide, model, bag, annotations) for model, bag in zip(models, bags, strict=True)])


def exploring(slide: Slide, extractors: Sequence[Extractor], device: str = "auto") -> Job[list[Bag]]:
    specs = []
    for extractor in extractors:
        specs.append((yield from find_weights(extractor)).spec(TissueRule.DEFAULT))
    return (yield from extract(slide, specs, device=device))
