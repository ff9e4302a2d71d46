"""A slide, a model and annotations make one result. The viewer, the commands and the API all get it here."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ovascope.alignment.chance import with_p_value
from ovascope.alignment.metrics import Alignment, Heat, class_coverage
from ovascope.annotations.coverage import chosen_patches
from ovascope.annotations.files import read_annotations
from ovascope.annotations.regions import Annotations
from ovascope.core.errors import OvascopeError
from ovascope.core.progress import Job, Progress, finish, relay
from ovascope.features.bag import Bag
from ovascope.features.extraction import extract
from ovascope.features.imported import read_bag
from ovascope.features.order import Watcher, even_sample
from ovascope.models.decision import Decision
from ovascope.models.files import load_model
from ovascope.models.model import Model
from ovascope.slides.opening import open_slide
from ovascope.slides.patches import Patches
from ovascope.slides.slide import Slide
from ovascope.slides.tiling import FEWEST_PATCHES, patch_size, slide_notes

PROVISIONAL_FROM = 400  # patches; from 100, a quarter of the calls on test slides changed later


@dataclass(frozen=True, eq=False)
class Reading:
    """What the model made of the chosen patches. It outlives every edit that leaves that choice alone."""

    chosen: NDArray[np.bool_]
    patches: Patches
    decision: Decision
    heats: list[Heat]
    notes: list[str]


@dataclass(frozen=True, eq=False)
class Partial:
    """Which of a bag's rows hold features yet."""

    arrived: NDArray[np.bool_]
    sample: NDArray[np.bool_]  # those of them that are an even sample of the tissue


@dataclass(frozen=True, eq=False)
class Result:
    slide: Slide
    model: Model
    bag: Bag  # all of the tissue
    annotations: Annotations
    reading: Reading
    partial: Partial | None = None

    @property
    def provisional(self) -> bool:
        return self.partial is not None

    def own_scores(self, heat: Heat) -> NDArray:
        """`heat`, with -1 for the patches that only borrow a neighbour's score while the result is provisional."""
        return np.where(self.partial.arrived[self.reading.chosen], heat.values, -1) if self.partial else heat.values

    @property
    def doubts(self) -> Sequence[str]:
        """The reasons to distrust the call, if there are any."""
        return self.reading.decision.doubts

    @property
    def call(self) -> str | None:
        return self.reading.decision.call

    @property
    def reason(self) -> str | None:
        """Why there is no call."""
        return self.reading.decision.reason

    @property
    def probabilities(self) -> dict[str, float]:
        return self.reading.decision.probabilities

    @property
    def notes(self) -> list[str]:
        """What a reader should know before trusting the call."""
        drawn = "This slide is synthetic: a drawing, not tissue." if self.slide.synthetic else None
        own = [drawn, *slide_notes(self.slide), self.bag.damage, *self.bag.notes]
        return [note for note in (*own, *self.reading.notes, *self.annotations.notes) if note]

    @cached_property
    def quick_alignment(self) -> list[Alignment]:
        """`alignment` without its p-values, which take longer."""
        return [heat.against(covered, name) for heat, name, covered in self._pairs]

    @cached_property
    def alignment(self) -> list[Alignment]:
        """NAAR and AMR for each stage's map, against each class of annotation and all together."""
        return [
            with_p_value(row, self.reading.patches, heat, covered)
            for row, (heat, _, covered) in zip(self.quick_alignment, self._pairs, strict=True)
        ]

    @cached_property
    def _pairs(self) -> list[tuple[Heat, str, NDArray]]:
        classes = class_coverage(self.reading.patches, self.annotations.regions)
        return [(heat, *pair) for heat in self.reading.heats for pair in classes]

    def annotated(self, annotations: Annotations) -> "Result":
        """The result with other annotations. The model runs again only if Region or Ignore changed."""
        if annotations is self.annotations:
            return self
        chosen = _choose(self.bag, annotations)
        same = np.array_equal(chosen, self.reading.chosen)
        return replace(
            self,
            annotations=annotations,
            reading=self.reading if same else _read(self.model, self.bag, chosen, self.partial),
        )


def analyse(
    slide: Slide | str | Path,
    model: Model | str | Path,
    annotations: Annotations | str | Path | None = None,
    *,
    weights: str | Path | None = None,
    features: str | Path | None = None,
    device: str = "auto",
) -> Result:
    """Apply a model to a slide. `weights` is the extractor's file; `features` replaces extraction."""
    slide = slide if isinstance(slide, Slide) else open_slide(slide)
    model = model if isinstance(model, Model) else load_model(model)
    if isinstance(annotations, str | Path):
        annotations = read_annotations(annotations, slide)
    weights, features = (Path(path) if path else None for path in (weights, features))
    return finish(analysing(slide, model, annotations or Annotations(), device, weights, features))


def analysing(
    slide: Slide,
    model: Model,
    annotations: Annotations,
    device: str = "auto",
    weights: Path | None = None,
    features: Path | None = None,
    watcher: Watcher | None = None,
) -> Job[Result]:
    """With a `watcher`, provisional results are yielded on the way, as `Progress.news`."""
    spec = model.features
    if not features:
        patch_size(slide)  # a missing scale is told before anything is loaded or downloaded
    yield from model.prepare(weights)
    if features:
        bag = yield from _imported(slide, features)
    elif spec.imported:
        raise OvascopeError(
            f"The model {model.name} was trained on {spec.made_by} features whose weights are unknown, so it "
            "takes only such features. Give this slide's feature file (--features on the command line)."
        )
    else:
        job = extract(slide, [spec], {spec.extractor: weights} if weights else None, device, watcher)
        (bag,) = yield from relay(job, _Previews(slide, model, annotations)) if watcher else job
    yield Progress("Applying the model")
    return result_of(slide, model, bag, annotations)


def result_of(slide: Slide, model: Model, bag: Bag, annotations: Annotations, partial: Partial | None = None) -> Result:
    return Result(slide, model, bag, annotations, _read(model, bag, _choose(bag, annotations), partial), partial)


class _Previews:
    """Turns extraction's progress into provisional results, as often as a twentieth of the time allows."""

    def __init__(self, slide: Slide, model: Model, annotations: Annotations) -> None:
        self._slide, self._model, self._annotations = slide, model, annotations
        self._due, self._began = 0.0, time.monotonic()

    def __call__(self, progress: Progress) -> Progress:
        start = time.monotonic()
        if not progress.news or start < self._due or not 0 < progress.done < progress.total:
            return replace(progress, news=None)
        draft, slide = progress.news[0], self._slide
        bag = Bag(draft.features, draft.patches, draft.spec, finish(slide.digest()), synthetic=slide.synthetic)
        partial = Partial(draft.done.copy(), even_sample(draft.patches, draft.done))
        result = result_of(slide, self._model, bag, self._annotations, partial)
        spent = time.monotonic() - start
        self._due = time.monotonic() + self._pause(spent)
        return replace(progress, news=result)

    def _pause(self, spent: float) -> float:
        """Longer as the map settles, since drawing it takes time from extraction."""
        return max(1.0, 20 * spent, min(30, (time.monotonic() - self._began) / 3))


def _imported(slide: Slide, path: Path) -> Job[Bag]:
    bag = read_bag(path, slide.mpp)
    if bag.patches is None:
        raise OvascopeError(" ".join(bag.notes))
    outside = (bag.patches.corners >= (slide.width, slide.height)).any()
    if outside or (not bag.spec.imported and bag.identity != (yield from slide.digest())):
        raise OvascopeError(f"{path.name} was not made from {slide.path.name}. Give this slide's own feature file.")
    return bag


def _choose(bag: Bag, annotations: Annotations) -> NDArray[np.bool_]:
    assert bag.patches is not None
    return chosen_patches(bag.patches, annotations.regions)


def _read(model: Model, bag: Bag, chosen: NDArray[np.bool_], partial: Partial | None) -> Reading:
    assert bag.patches is not None
    patches, count = bag.patches if chosen.all() else bag.patches[chosen], int(chosen.sum())
    notes = [f"The Region and Ignore annotations leave {count} of {len(bag)} patches."] if count < len(bag) else []
    seen = chosen & partial.arrived if partial else chosen
    if count < min(FEWEST_PATCHES, len(bag)) or not seen.any():
        reason = f"At least {FEWEST_PATCHES} patches are needed."
        return Reading(chosen, patches, Decision(None, reason=reason), [], notes)
    prediction = model.predict(bag.only(seen))
    decision, maps = prediction.decision, prediction.maps
    if partial:
        sample = chosen & partial.sample
        if sample.sum() < PROVISIONAL_FROM:
            decision = Decision(None, reason=f"A provisional call needs {PROVISIONAL_FROM} patches from all over.")
        elif not np.array_equal(sample, seen):
            decision = model.predict(bag.only(sample)).decision
        nearest = KDTree(bag.patches.corners[seen]).query(patches.corners)[1]
        maps = [replace(one, scores=one.scores[nearest]) for one in maps]
        notes.insert(0, f"Provisional: {seen.sum():,} of {count:,} patches are in. The call and the map may change.")
    # Probabilities are withheld with the call, since they would give the subtype away.
    if model.synthetic and not bag.synthetic:
        decision = Decision(None, reason="This model was trained on synthetic slides and knows no real tissue.")
    elif bag.too_damaged:
        decision = Decision(None, reason="Too much of the slide could not be read. Copy or scan it again.")
    notes += prediction.notes
    if bag.spec.imported:
        notes.append("The features are imported: nothing proves that they were made as the training features were.")
    marks = " (synthetic model)" * model.synthetic + ", provisional" * bool(partial)
    targets = (f" for {one.target}" if one.target and decision.call else "" for one in maps)
    heats = [Heat(one.scores, one.stage, one.name + target + marks) for one, target in zip(maps, targets, strict=True)]
    return Reading(chosen, patches, decision, heats, notes)
