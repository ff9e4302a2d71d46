"""A trained model, ready to be applied. Its networks, and torch, load on first use."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ovascope.core.digests import digest_of
from ovascope.core.errors import OvascopeError
from ovascope.features.bag import Bag
from ovascope.models.manifest import Manifest
from ovascope.models.scheme import Decision

if TYPE_CHECKING:
    from ovascope.models.ensemble import Ensemble


@dataclass(frozen=True, eq=False)
class Prediction:
    decision: Decision
    maps: list[NDArray[np.float32]]  # for each stage, a score for each patch
    fold: int | None = None  # the one fold that was asked, because the others trained on this slide


@dataclass(frozen=True)
class TrainingSlides:
    """Which fold held out each training slide. Salted, so that it does not list the slides."""

    salt: str = ""
    folds: dict[str, int] = field(default_factory=dict)

    def key(self, identity: str) -> str:
        return digest_of(self.salt, identity)


@dataclass(eq=False)
class Model:
    folder: Path
    manifest: Manifest
    training_slides: TrainingSlides

    @cached_property
    def _ensemble(self) -> "Ensemble":
        from ovascope.models.ensemble import Ensemble

        return Ensemble(self.folder, self.manifest)

    def predict(self, bag: Bag) -> Prediction:
        manifest = self.manifest
        if bag.spec != manifest.features:
            raise OvascopeError(
                f"The model {manifest.name} takes only features made as its own were, and these differ: "
                f"{manifest.features.differences(bag.spec)}."
            )
        fold = self.training_slides.folds.get(self.training_slides.key(bag.identity))
        folds = list(range(len(manifest.thresholds))) if fold is None else [fold]
        logits, scores = self._ensemble.explain(bag.features, folds)
        if not all(np.isfinite(values).all() for values in (*logits, *scores)):
            raise OvascopeError(f"The model {manifest.name} gave numbers that are not finite. Train it again.")
        decision = manifest.scheme.decide(logits, [manifest.thresholds[number] for number in folds])
        stages = zip(decision.stages, manifest.scheme.outputs, scores, strict=True)
        maps = [score[:, names.index(stage.target)] for stage, names, score in stages]
        return Prediction(decision, maps, fold)
