"""Starting napari with the panel."""

from pathlib import Path

import napari
from qtpy.QtWidgets import QApplication, QDialog, QDockWidget

from ovascope.models.model import Model
from ovascope.slides.slide import Slide
from ovascope.viewer.panel import Panel


def panel_of(viewer: napari.Viewer) -> Panel:
    """The window's panel, which is opened if it is not yet."""
    dock, panel = viewer.window.add_plugin_dock_widget("ovascope", "Ovascope")
    dock.show()
    return panel


def give_room(panel: Panel) -> None:
    """The slide needs the screen more than napari's layer docks do. The Window menu brings them back."""
    for dock in panel.window().findChildren(QDockWidget):
        dock.setVisible(dock.isAncestorOf(panel))
    panel.window().showMaximized()
    QApplication.processEvents()
    for notice in panel.window().findChildren(QDialog):  # napari's start-up notices would be left mid-slide
        notice.close()


def launch(
    slide: Slide | None, model: Model | None, annotations: Path | None, weights: Path | None, device: str, analyse: bool
) -> None:
    panel = panel_of(napari.Viewer(title="Ovascope"))
    give_room(panel)
    session = panel.session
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
