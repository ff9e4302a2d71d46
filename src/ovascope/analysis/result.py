"""One model's result on one slide, from its features and its annotations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ovascope.analysis.alignment import Alignment, Heatmap, score_map
from ovascope.analysis.doubts import Decision, decide, too_few_patches
from ovascope.annotations.coverage import chosen_patches
from ovascope.annotations.regions import Annotations
from ovascope.features.bag import Bag
from ovascope.features.order import even_sample
from ovascope.models.model import Model
from ovascope.slides.patches import Patches
from ovascope.slides.slide import Slide
from ovascope.slides.tiling import slide_notes


@dataclass(frozen=True, eq=False)
class SlidePrediction:
    """What the model made of the chosen patches. It outlives every edit that leaves that choice alone."""

    chosen: NDArray[np.bool_]
    patches: Patches
    decision: Decision
    heatmaps: list[Heatmap]
    notes: list[str]


@dataclass(frozen=True, eq=False)
class Result:
    slide: Slide
    model: Model
    bag: Bag  # all of the tissue
    annotations: Annotations
    prediction: SlidePrediction

    @property
    def provisional(self) -> bool:
        return self.bag.arrived is not None

    def own_scores(self, heat: Heatmap) -> NDArray:
        """`heat`, with -1 for the patches that only borrow a neighbour's score while the result is provisional."""
        arrived = self.bag.arrived
        return heat.values if arrived is None else np.where(arrived[self.prediction.chosen], heat.values, -1)

    @property
    def doubts(self) -> Sequence[str]:
        """The reasons to distrust the call, if there are any."""
        return self.prediction.decision.doubts

    @property
    def call(self) -> str | None:
        return self.prediction.decision.call

    @property
    def reason(self) -> str | None:
        """Why there is no call."""
        return self.prediction.decision.reason

    @property
    def probabilities(self) -> dict[str, float]:
        return self.prediction.decision.probabilities

    @property
    def notes(self) -> list[str]:
        """What a reader should know before trusting the call."""
        drawn = "This slide is synthetic: a drawing, not tissue." if self.slide.synthetic else None
        own = [drawn, *slide_notes(self.slide), self.bag.damage, *self.bag.notes]
        return [note for note in (*own, *self.prediction.notes, *self.annotations.notes) if note]

    @cached_property
    def quick_alignment(self) -> list[Alignment]:
        """`alignment` without its p-values, which take longer."""
        return [row for heat in self.prediction.heatmaps for row in score_map(heat, self.annotations)]

    @cached_property
    def alignment(self) -> list[Alignment]:
        """NAAR, AMR and p for each stage's map, against each class of annotation and all together."""
        return [row for heat in self.prediction.heatmaps for row in score_map(heat, self.annotations, p_seed=0)]

    def annotated(self, annotations: Annotations) -> "Result":
        """The result with other annotations. The model runs again only if Region or Ignore changed."""
        if annotations is self.annotations:
            return self
        if np.array_equal(_choose(self.bag, annotations), self.prediction.chosen):
            return replace(self, annotations=annotations)
        return result_of(self.slide, self.model, self.bag, annotations)


def result_of(slide: Slide, model: Model, bag: Bag, annotations: Annotations) -> Result:
    return Result(slide, model, bag, annotations, _predict(model, bag, _choose(bag, annotations)))


def _choose(bag: Bag, annotations: Annotations) -> NDArray[np.bool_]:
    assert bag.patches is not None
    return chosen_patches(bag.patches, annotations.regions)


def _predict(model: Model, bag: Bag, chosen: NDArray[np.bool_]) -> SlidePrediction:
    assert bag.patches is not None
    patches, count = bag.patches[chosen], int(chosen.sum())
    notes = [f"The Region and Ignore annotations leave {count} of {len(bag)} patches."] if count < len(bag) else []
    seen = chosen if bag.arrived is None else chosen & bag.arrived
    if refusal := too_few_patches(count if seen.any() else 0, bag):
        return SlidePrediction(chosen, patches, refusal, [], notes)
    analysed = bag.only(seen)
    prediction = model.predict(analysed)
    marks = " (synthetic model)" if model.synthetic else ""
    if bag.arrived is None:
        decision = decide(model, analysed, prediction)
        nearest = np.arange(count)
    else:
        # Patches that were asked for first would bias the call, so they feed only the map.
        sample = bag.only(chosen & even_sample(bag.patches, bag.arrived))
        of_sample = model.predict(sample) if 0 < len(sample) < len(analysed) else prediction
        decision = decide(model, sample, of_sample, provisional=True)
        nearest = KDTree(bag.patches.corners[seen]).query(patches.corners)[1]
        notes.insert(0, f"Provisional: {len(analysed):,} of {count:,} patches are in. The call and the map may change.")
        marks += ", provisional"
    notes += prediction.notes
    if bag.spec.imported:
        notes.append("The features are imported: nothing proves that they were made as the training features were.")
    heatmaps = []
    for one in prediction.maps:
        target = f" for {one.target}" if one.target and decision.call else ""
        heatmaps.append(Heatmap(patches, one.scores[nearest], one.stage, one.name + target + marks))
    return SlidePrediction(chosen, patches, decision, heatmaps, notes)
