"""The analysis of a slide by one model or several. The viewer, the commands and the API all run it here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ovascope.analysis.pacing import Checkpoints, Pace
from ovascope.analysis.result import Result, result_of
from ovascope.annotations.coverage import chosen_patches
from ovascope.annotations.files import read_annotations
from ovascope.annotations.regions import Annotations
from ovascope.core.errors import OvascopeError
from ovascope.core.progress import Job, Progress, finish, relay
from ovascope.features.bag import Bag
from ovascope.features.extraction import extract
from ovascope.features.folders import find_features
from ovascope.features.imported import check_scale, read_bag, require_whole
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
    quick: bool = False,
) -> Result:
    """Apply a model to a slide. `weights` is the extractor's file; `features` replaces extraction.

    With `quick`, it stops reading once the call has settled.
    """
    slide = slide if isinstance(slide, Slide) else open_slide(slide)
    model = model if isinstance(model, Model) else load_model(model)
    if isinstance(annotations, str | Path):
        annotations = read_annotations(annotations, slide)
    inputs = ModelInputs(model, Path(weights) if weights else None, Path(features) if features else None)
    return finish(analysing(slide, [inputs], annotations or Annotations(), device, quick=quick))[0]


def analysing(
    slide: Slide,
    inputs: Sequence[ModelInputs],
    annotations: Annotations,
    device: str = "auto",
    watcher: Watcher | None = None,
    quick: bool = False,
) -> Job[list[Result]]:
    """A result for each model: from every patch or, if `quick`, as soon as all the calls have settled.

    With a `watcher`, partial results come on the way, as `Progress.news`.
    """
    to_extract = [one for one in inputs if not one.features]
    for one in to_extract:  # told before anything is loaded or downloaded
        patch_size(slide, one.model.features.magnification)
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

    latest: dict[ModelInputs, Result] = {}

    def results(extracted: Sequence[Bag]) -> list[Result]:
        bags = imported | dict(zip(to_extract, extracted, strict=True))
        latest.update({one: result_of(slide, one.model, bags[one], annotations, latest.get(one)) for one in inputs})
        return [latest[one] for one in inputs]

    pace, checkpoints = Pace(), Checkpoints(annotations)

    def preview(progress: Progress) -> Progress:
        if not (progress.news and 0 < progress.done < progress.total):
            return replace(progress, news=None)
        waiting = [one not in latest or latest[one].provisional for one in to_extract if one.model.sampled]
        may_settle = any(waiting) and checkpoints.passed(progress.news)
        if not ((pace.is_due() and watcher) or may_settle):
            return replace(progress, news=None)
        so_far = results(progress.news)
        if quick and not any(result.provisional for result in so_far):
            raise _SettledError(so_far)
        pace.rest()
        return replace(progress, news=so_far if watcher else None)

    quick = quick and all(one.model.sampled for one in to_extract)
    extraction = extract(
        slide,
        [one.model.features for one in to_extract],
        files={one.model.features.extractor: one.weights for one in to_extract if one.weights},
        device=device,
        watcher=watcher or (Watcher() if quick else None),
        among=partial(chosen_patches, regions=annotations.regions),
    )
    try:
        bags = yield from relay(extraction, preview)
    except _SettledError as settled:
        return settled.results
    yield Progress("Applying the model")
    return results(bags)


class _SettledError(Exception):
    """Ends the extraction, which keeps what it has for a later, full analysis."""

    def __init__(self, results: list[Result]) -> None:
        self.results = results


def _import(slide: Slide, model: Model, path: Path) -> Job[Bag]:
    if path.is_dir():
        path = find_features(path, slide.name, model.features.extractor, model.features.magnification)
    bag = read_bag(path, slide.mpp)
    require_whole(bag, path)
    if bag.patches is None:
        raise OvascopeError(" ".join(bag.notes))
    outside = (bag.patches.corners >= (slide.width, slide.height)).any()
    if outside or (not bag.spec.imported and bag.identity != (yield from slide.digest())):
        raise OvascopeError(f"{path.name} was not made from {slide.path.name}. Give this slide's own feature file.")
    check_scale(bag, path, slide.mpp, model.patch_um, nominal=bag.spec.imported)
    return bag
