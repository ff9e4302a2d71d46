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
from ovascope.models.decision import NO_CARCINOMA, Decision
from ovascope.models.manifest import Manifest
from ovascope.models.model import Map, Model, Prediction
from ovascope.models.scheme import GATE

if TYPE_CHECKING:
    from ovascope.models.ensemble import Ensemble

_SIZE_FACTOR = 4  # a maximum grows with the number of patches, so a call can turn on size alone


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
        self.name, self.location, self.digest = manifest.name, str(folder), digest_of(manifest.as_stored())
        self.features, self.also_takes, self.synthetic = (
            manifest.features,
            manifest.imported_features,
            manifest.synthetic,
        )
        self.preface = "Synthetic example" if self.synthetic else "Call" if manifest.gate else "If this is carcinoma"

    def card(self) -> dict[str, str]:
        return card_of(self.manifest, bool(self.training_slides.folds))

    def to_json(self) -> dict[str, Any]:
        return {
            key: value for key, value in self.manifest.as_stored().items() if key not in ("format", "format_version")
        }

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
        logits, scores = zip(
            *(self._ensemble.explain(features, f"stage{n + 1}", folds) for n in range(len(outputs))), strict=True
        )
        decision = manifest.scheme.decide(logits, [manifest.thresholds[n] for n in folds], manifest.calibrations)
        kind = "response" if manifest.aggregator in ("mean", "max") else "attention"
        maps = [
            Map(stage.number, f"{stage.title} {kind}", stage.target, columns[:, names.index(stage.target)])
            for stage, names, columns in zip(decision.stages, outputs, scores, strict=True)
        ]
        notes = (
            []
            if own is None
            else ["The model was trained with this slide, so only the fold that never saw it was asked."]
        )
        return Prediction(self._judge_familiarity(self._ask_gate(decision, features, folds), features), maps, notes)

    def _ask_gate(self, decision: Decision, features: NDArray, folds: list[int]) -> Decision:
        if not (gate := self.manifest.gate):
            return decision
        logits, _ = self._ensemble.explain(features, "gate", folds)
        verdict = GATE.decide([logits], [gate.thresholds[n] for n in folds], [gate.calibration])
        stage = replace(verdict.stages[0], title="Gate", number=0)
        if stage.outcome == stage.target:
            return replace(decision, gate=stage, doubts=[*verdict.doubts, *decision.doubts])
        return Decision(None, reason=NO_CARCINOMA, gate=stage, doubts=verdict.doubts)

    def _judge_familiarity(self, decision: Decision, features: NDArray) -> Decision:
        limits, centroids = self.manifest.familiarity, self._ensemble.centroids
        distance = distance_to(centroids, features)
        far = f"it lies {distance / limits.usual:.1f} times as far from the training slides as they do from one another"
        if distance >= limits.refused_from:
            reason = (
                f"This slide is unlike any that the model knows: {far}. "
                "Check the organ, the stain, the scale and the focus."
            )
            return replace(decision, call=None, reason=reason, doubts=(), distance=distance)
        doubts = list(decision.doubts)
        if distance >= limits.flagged_from:
            doubts.append(f"Unfamiliar slide: {far}.")
        fewest, most = limits.patches
        if not fewest / _SIZE_FACTOR <= len(features) <= most * _SIZE_FACTOR:
            doubts.append(
                f"Unfamiliar size: {len(features):,} patches, where the training slides had {fewest:,} to {most:,}."
            )
        return replace(decision, doubts=doubts, distance=distance)
