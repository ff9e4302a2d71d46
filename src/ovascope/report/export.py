"""Writing a result to files."""

import json
from collections.abc import Sequence
from pathlib import Path

from ovascope.analysis import Result
from ovascope.core.errors import OvascopeError
from ovascope.core.files import head, protect, write_bytes, write_json
from ovascope.report.content import as_blocks, as_json
from ovascope.report.html import to_html
from ovascope.report.pdf import to_pdf
from ovascope.report.wording import RESEARCH_ONLY
from ovascope.slides.slide import Slide

ENDINGS = (".json", ".pdf", ".html")


def write_report(result: Result, *paths: str | Path) -> None:
    """Write the report to each path, as PDF, HTML or JSON by its ending."""
    files = [Path(path) for path in paths]
    if wrong := [file.name for file in files if file.suffix.lower() not in ENDINGS]:
        raise OvascopeError(f"{wrong[0]}: a report's name must end in .pdf, .html or .json.")
    protect(files, _is_report)
    blocks = as_blocks(result) if any(file.suffix.lower() != ".json" for file in files) else []
    for file in files:
        if file.suffix.lower() == ".json":
            write_json(file, as_json(result))
        else:
            render = to_pdf if file.suffix.lower() == ".pdf" else to_html
            write_bytes(file, render(result.slide.name, RESEARCH_ONLY, blocks))


def report_files(folder: Path, slide: Slide, name: str | None = None) -> Sequence[Path]:
    """Where a slide's three reports go, provided that this replaces nothing but its own earlier ones."""
    files = [folder / f"{name or slide.name}{ending}" for ending in ENDINGS]
    protect(files, _is_report)
    if files[0].exists() and json.loads(files[0].read_bytes())["slide"]["fingerprint"] != slide.fingerprint:
        raise OvascopeError(f"{files[0]} is the report of another slide, so it stays. Choose another place.")
    return files


def _is_report(path: Path) -> bool:
    if path.suffix.lower() == ".pdf":
        return b"/Creator (ovascope-report)" in path.read_bytes()
    return any(mark in head(path, 200) for mark in (b'"format": "ovascope-result"', b'content="ovascope-report"'))
