"""Starting napari with the panel."""

from pathlib import Path

import napari

from ovascope.models.model import Model
from ovascope.slides.slide import Slide
from ovascope.viewer.panel import Panel


def panel_of(viewer: napari.Viewer) -> Panel:
    """The window's panel, which is opened if it is not yet."""
    dock, panel = viewer.window.add_plugin_dock_widget("ovascope", "Ovascope")
    dock.show()
    return panel


def launch(
    slide: Slide | None, model: Model | None, annotations: Path | None, weights: Path | None, device: str, analyse: bool
) -> None:
    session = panel_of(napari.Viewer(title="Ovascope")).session
    session.device = device
    if model:
        session.choose(model)
    session.weights = weights
    if slide:
        session.show(slide)
    if annotations:
        session.when_ready(lambda: session.load_annotations(annotations))
    if analyse:
        session.when_ready(session.analyse)
    napari.run()
