"""Ovarian carcinoma subtyping of whole-slide images. For research use only."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ovascope.core.errors import OvascopeError
from ovascope.core.version import __version__

if TYPE_CHECKING:
    from ovascope.analysis import analyse
    from ovascope.annotations.files import read_annotations
    from ovascope.models.files import load_model
    from ovascope.report.export import write_report
    from ovascope.slides.opening import open_slide

__all__ = [
    "OvascopeError",
    "__version__",
    "analyse",
    "load_model",
    "open_slide",
    "read_annotations",
    "write_report",
]

# Imported on first use: napari imports this package at start-up, and torch takes seconds.
_HOMES = {
    "analyse": "analysis",
    "load_model": "models.files",
    "open_slide": "slides.opening",
    "read_annotations": "annotations.files",
    "write_report": "report.export",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ovascope' has no attribute {name!r}")
    return getattr(import_module(f"ovascope.{_HOMES[name]}"), name)
