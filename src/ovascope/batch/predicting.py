"""Reports for many slides."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ovascope.analysis import analysing
from ovascope.annotations.files import find_annotations, read_annotations
from ovascope.annotations.regions import Annotations
from ovascope.batch.pool import Failure, Pool
from ovascope.core.errors import OvascopeError
from ovascope.core.progress import Job
from ovascope.features.imported import find_features
from ovascope.models.files import load_model
from ovascope.report.export import report_files, write_report
from ovascope.report.summary import failure_row, summary_file, summary_row, write_summary
from ovascope.slides.opening import open_slide, slide_name
from ovascope.slides.slide import Slide


@dataclass(frozen=True)
class Request:
    """Every path is absolute, since a worker has its own working folder."""

    model: Path
    out: Path
    annotations: Path | None = None  # a file or a folder; without it, each slide's own folder is searched
    features: Path | None = None  # likewise, in place of extraction
    weights: Path | None = None
    mpp: float | None = None


def predict_slides(slides: Sequence[Path], request: Request, pool: Pool) -> Job[list[dict[str, Any] | Failure]]:
    for path in (request.annotations, request.features):
        if path and not path.exists():
            raise OvascopeError(f"{path} does not exist. Check the path.")
        if path and path.is_file() and len(slides) > 1:
            raise OvascopeError(
                f"{path.name} is one file, for {len(slides)} slides. Give a folder, with a file for each."
            )
    summary_file(request.out)
    outcomes = yield from pool.run("Analysing slides", [partial(_predict_one, s, request, pool.device) for s in slides])
    rows = [
        failure_row(slide_name(slide), outcome.message) if isinstance(outcome, Failure) else outcome
        for slide, outcome in zip(slides, outcomes, strict=True)
    ]
    write_summary(request.out, rows)
    return outcomes


def _predict_one(path: Path, request: Request, device: str) -> Job[dict[str, Any]]:
    with open_slide(path, request.mpp) as slide:
        files = report_files(request.out, slide)
        model = load_model(request.model)
        features = request.features
        if features and features.is_dir():
            features = find_features(features, slide.name, model.manifest.features.extractor)
        annotations = _annotations(slide, request.annotations or slide.path.parent)
        result = yield from analysing(slide, model, annotations, device, request.weights, features)
        write_report(result, *files)
        return summary_row(result)


def _annotations(slide: Slide, where: Path) -> Annotations:
    file = find_annotations(where, slide.name, slide.path.name) if where.is_dir() else where
    return read_annotations(file, slide) if file else Annotations()
