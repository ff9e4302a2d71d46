"""What every kind of model offers: cascade, flat and zero-shot."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ovascope.core.errors import OvascopeError
from ovascope.core.progress import Job
from ovascope.features.bag import Bag
from ovascope.features.extractors import find_extractor
from ovascope.features.spec import FeatureSpec
from ovascope.features.weights import download_notice
from ovascope.models.decision import Decision


@dataclass(frozen=True, eq=False)
class Map:
    stage: int
    name: str  # such as "Stage 1 attention"
    target: str | None  # the class that it is drawn for, if that depends on the call
    scores: NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Prediction:
    decision: Decision
    maps: list[Map]
    notes: list[str] = field(default_factory=list)


class Model(ABC):
    name: str
    location: str  # what `load_model` takes to load it again
    digest: str  # changes whenever its calls could
    features: FeatureSpec
    also_takes: FeatureSpec | None = None
    synthetic = False
    preface: str  # what goes before a call, such as "If this is carcinoma"

    @property
    def title(self) -> str:
        return f"{self.name} (synthetic)" if self.synthetic else self.name

    def missing(self) -> str | None:
        """What must be fetched before the model can take a new slide."""
        spec = self.features
        if spec.imported:
            return None
        if not (extractor := find_extractor(spec.extractor)):
            return f"It needs the description of the extractor {spec.extractor}, a TOML file."
        return download_notice(extractor, spec.weights_sha256)

    @abstractmethod
    def card(self) -> dict[str, str]:
        """What a user should know of the model before trusting it."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]:
        """For a report."""

    @abstractmethod
    def prepare(self, weights: Path | None = None) -> Job[None]:
        """Load whatever `predict` needs, so that a fault shows before the long work and not after it."""

    def predict(self, bag: Bag) -> Prediction:
        if bag.spec not in (self.features, self.also_takes):
            raise OvascopeError(
                f"The model {self.name} takes only features made as its own were, and these differ: "
                f"{self.features.differences(bag.spec)}."
            )
        return self._predict(bag)

    @abstractmethod
    def _predict(self, bag: Bag) -> Prediction: ...
