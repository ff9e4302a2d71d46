"""A cascade or flat model. Its networks, and torch, load on first use."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ovascope.core.digests import digest_of
from ovascope.core.progress import Job, Progress
from ovascope.features.bag import Bag
from ovascope.features.similarity import distance_to
from ovascope.models.card import card_of
from ovascope.models.manifest import Manifest
from ovascope.models.model import Model
from ovascope.models.prediction import PatchScores, Prediction, Stage
from ovascope.models.scheme import GATE

if TYPE_CHECKING:
    from ovascope.models.ensemble import Ensemble

_TRAINED_WITH = "The model was trained with this slide, so only the fold that never saw it was asked."


@dataclass(frozen=True)
class TrainingSlides:
    """Which fold held out each training slide. Salted, so that it does not list the slides."""

    salt: str = ""
    folds: dict[str, int] = field(default_factory=dict)

    def key(self, identity: str) -> str:
        return digest_of(self.salt, identity)

    def fold_of(self, bag: Bag) -> int | None:
        """A copy of a slide under another description has another identity, but the same features."""
        if not self.folds:
            return None
        fold = self.folds.get(self.key(bag.identity))
        return self.folds.get(self.key(features_digest(bag.features))) if fold is None else fold


def features_digest(features: NDArray) -> str:
    return hashlib.sha256(np.ascontiguousarray(features).data).hexdigest()


class TrainedModel(Model):
    def __init__(self, folder: Path, manifest: Manifest, slides: TrainingSlides) -> None:
        self.folder, self.manifest, self.training_slides = folder, manifest, slides
        self.name, self.location = manifest.name, str(folder)
        self.digest = digest_of(manifest.as_stored())
        self.features, self.also_takes = manifest.features, manifest.imported_features
        self.patch_um = manifest.features.patch_um or manifest.patch_um
        self.synthetic = manifest.synthetic
        self.preface = "Call" if manifest.gate else "If this is carcinoma"
        if self.synthetic:
            self.preface = "Synthetic example"

    def card(self) -> dict[str, str]:
        return card_of(self.manifest, bool(self.training_slides.folds))

    def to_json(self) -> dict[str, Any]:
        stored = self.manifest.as_stored()
        return {key: value for key, value in stored.items() if key not in ("format", "format_version")}

    @cached_property
    def _ensemble(self) -> "Ensemble":
        from ovascope.models.ensemble import Ensemble

        return Ensemble(self.folder, self.manifest)

    def prepare(self, weights: Path | None = None) -> Job[None]:
        yield Progress(f"Loading {self.name}")
        _ = self._ensemble

    def _predict(self, bag: Bag) -> Prediction:
        manifest, features = self.manifest, bag.features
        own = self.training_slides.fold_of(bag)
        folds = list(range(len(manifest.thresholds))) if own is None else [own]
        outputs = manifest.scheme.outputs
        explained = [self._ensemble.explain(features, f"stage{n + 1}", folds) for n in range(len(outputs))]
        logits, scores = zip(*explained, strict=True)
        prediction = manifest.scheme.predict(logits, [manifest.thresholds[n] for n in folds], manifest.calibrations)
        kind = "response" if manifest.aggregator in ("mean", "max") else "attention"
        maps = [
            PatchScores(stage.number, f"{stage.title} {kind}", stage.target, columns[:, names.index(stage.target)])
            for stage, names, columns in zip(prediction.stages, outputs, scores, strict=True)
        ]
        return replace(
            prediction,
            gate=self._ask_gate(features, folds),
            distance=distance_to(self._ensemble.centroids, features),
            limits=manifest.familiarity,
            maps=maps,
            notes=[] if own is None else [_TRAINED_WITH],
        )

    def _ask_gate(self, features: NDArray, folds: list[int]) -> Stage | None:
        if not (gate := self.manifest.gate):
            return None
        logits, _ = self._ensemble.explain(features, "gate", folds)
        stage = GATE.stage(1, logits, [gate.thresholds[n] for n in folds], gate.calibration)
        return replace(stage, title="Gate", number=0)
