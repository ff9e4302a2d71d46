"""The analysis of a slide by one model or several. The viewer, the commands and the API all run it here."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ovascope.analysis.result import Result, result_of
from ovascope.annotations.files import read_annotations
from ovascope.annotations.regions import Annotations
from ovascope.core.errors import OvascopeError
from ovascope.core.progress import Job, Progress, finish, relay
from ovascope.features.bag import Bag
from ovascope.features.extraction import extract
from ovascope.features.folders import find_features
from ovascope.features.imported import check_scale, read_bag
from ovascope.features.order import Watcher
from ovascope.models.files import load_model
from ovascope.models.model import Model
from ovascope.slides.opening import open_slide
from ovascope.slides.slide import Slide
from ovascope.slides.tiling import patch_size


@dataclass(frozen=True)
class ModelInputs:
    model: Model
    weights: Path | None = None  # its extractor's, if they are not the published or remembered ones
    features: Path | None = None  # a file, or a folder of them, in place of extraction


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
    inputs = ModelInputs(model, Path(weights) if weights else None, Path(features) if features else None)
    return finish(analysing(slide, [inputs], annotations or Annotations(), device))[0]


def analysing(
    slide: Slide,
    inputs: Sequence[ModelInputs],
    annotations: Annotations,
    device: str = "auto",
    watcher: Watcher | None = None,
) -> Job[list[Result]]:
    """A result for each model. With a `watcher`, provisional ones come on the way, as `Progress.news`."""
    to_extract = [one for one in inputs if not one.features]
    for one in to_extract:  # told before anything is loaded or downloaded
        patch_size(slide)
        if (spec := one.model.features).imported:
            raise OvascopeError(
                f"The model {one.model.name} was trained on {spec.made_by} features whose weights are unknown, so it "
                "takes only such features. Give this slide's feature file (--features on the command line)."
            )
    imported = {}
    for one in inputs:
        yield from one.model.prepare(one.weights)
        if one.features:
            imported[one] = yield from _import(slide, one.model, one.features)

    def results(extracted: Sequence[Bag]) -> list[Result]:
        bags = imported | dict(zip(to_extract, extracted, strict=True))
        return [result_of(slide, one.model, bags[one], annotations) for one in inputs]

    pace = _Pace()

    def preview(progress: Progress) -> Progress:
        if not (progress.news and pace.is_due() and 0 < progress.done < progress.total):
            return replace(progress, news=None)
        provisional = results(progress.news)
        pace.rest()
        return replace(progress, news=provisional)

    weights = {one.model.features.extractor: one.weights for one in to_extract if one.weights}
    bags = yield from relay(
        extract(slide, [one.model.features for one in to_extract], weights, device, watcher), preview
    )
    yield Progress("Applying the model")
    return results(bags)


class _Pace:
    """Keeps provisional results to a twentieth of the time, and makes them rarer as the map settles."""

    def __init__(self) -> None:
        self._began = self._asked = time.monotonic()
        self._due = 0.0

    def is_due(self) -> bool:
        self._asked = time.monotonic()
        return self._asked >= self._due

    def rest(self) -> None:
        now = time.monotonic()
        self._due = now + max(1.0, 20 * (now - self._asked), min(30, (now - self._began) / 3))


def _import(slide: Slide, model: Model, path: Path) -> Job[Bag]:
    if path.is_dir():
        path = find_features(path, slide.name, model.features.extractor)
    bag = read_bag(path, slide.mpp)
    if bag.patches is None:
        raise OvascopeError(" ".join(bag.notes))
    outside = (bag.patches.corners >= (slide.width, slide.height)).any()
    if outside or (not bag.spec.imported and bag.identity != (yield from slide.digest())):
        raise OvascopeError(f"{path.name} was not made from {slide.path.name}. Give this slide's own feature file.")
    check_scale(bag, path, slide.mpp, model.patch_um, nominal=bag.spec.imported)
    return bag
