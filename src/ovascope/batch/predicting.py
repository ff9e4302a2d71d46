"""Reports for many slides."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from ovascope.analysis import analysing
from ovascope.batch.calls import record_call
from ovascope.batch.pool import Pool
from ovascope.batch.turns import Failure
from ovascope.core.errors import OvascopeError
from ovascope.core.files import require_writable
from ovascope.core.progress import Job
from ovascope.features.extractors import get_extractor
from ovascope.features.imported import find_features
from ovascope.features.weights import find_weights
from ovascope.models.files import load_model
from ovascope.report.export import report_files, write_report
from ovascope.report.summary import failure_row, summary_file, summary_row, write_summary
from ovascope.slides.opening import slide_name
from ovascope.workspace.recall import annotations_for, recall_remarks, recall_slide
from ovascope.workspace.store import Workspace


@dataclass(frozen=True)
class Request:
    """Every path is absolute, since a worker has its own working folder."""

    model: str
    out: Path | None
    annotations: Path | None = None  # a file or a folder; without it, what the viewer would show
    features: Path | None = None  # likewise, in place of extraction
    weights: Path | None = None
    mpp: float | None = None
    workspace: Workspace = field(default_factory=Workspace)
    for_worklist: bool = False


def predict_slides(slides: Sequence[Path], request: Request, pool: Pool) -> Job[list[dict[str, Any] | Failure]]:
    for path in (request.annotations, request.features):
        if path and not path.exists():
            raise OvascopeError(f"{path} does not exist. Check the path.")
        if path and path.is_file() and len(slides) > 1:
            raise OvascopeError(
                f"{path.name} is one file, for {len(slides)} slides. Give a folder, with a file for each."
            )
    assert request.out is not None
    require_writable(request.out)
    summary_file(request.out)
    spec = load_model(request.model).features
    if not (spec.imported or request.features or pool.scheduler):  # here, where a download can show its progress
        yield from find_weights(get_extractor(spec.extractor), request.weights, spec.weights_sha256)
    outcomes = yield from pool.run("Analysing slides", [partial(predict_one, s, request, pool.device) for s in slides])
    tabulate(request.out, slides, outcomes)
    return outcomes


def predict_one(path: Path, request: Request, device: str) -> Job[dict[str, Any]]:
    """One slide's row of the table. Its reports are written if the request has a folder for them."""
    with recall_slide(path, request.mpp, request.workspace) as slide:
        files = report_files(request.out, slide) if request.out else ()
        model, features = load_model(request.model), request.features
        if features and features.is_dir():
            features = find_features(features, slide.name, model.features.extractor)
        annotations = annotations_for(slide, request.annotations, request.workspace)
        result = yield from analysing(slide, model, annotations, device, request.weights, features)
        write_report(result, *files, remarks=recall_remarks(slide, request.workspace))
        if request.for_worklist:
            record_call(request.workspace, result)
        return summary_row(result)


def tabulate(out: Path, slides: Sequence[Path], outcomes: Sequence[dict[str, Any] | Failure]) -> None:
    pairs = zip(map(slide_name, slides), outcomes, strict=True)
    write_summary(out, [failure_row(name, row.message) if isinstance(row, Failure) else row for name, row in pairs])
