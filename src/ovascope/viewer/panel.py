"""The dock widget."""

from collections.abc import Callable

import napari
from qtpy.QtCore import QEvent, QSize
from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import QFrame, QScrollArea, QShortcut, QSizePolicy, QTabWidget

from ovascope.viewer.annotate_tab import AnnotateTab
from ovascope.viewer.compare_tab import CompareTab
from ovascope.viewer.controls import Controls
from ovascope.viewer.map_tab import MapTab
from ovascope.viewer.models_tab import ModelsTab
from ovascope.viewer.outlines import Outlines
from ovascope.viewer.overview_map import POWER_KEYS, Whereabouts
from ovascope.viewer.result_tab import ResultTab
from ovascope.viewer.scene import Scene
from ovascope.viewer.session import Session
from ovascope.viewer.widgets import Part
from ovascope.viewer.worklist_tab import WorklistTab

_WIDTH = 372


class Panel(Part):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(session := Session())
        # napari hands plugins a proxy, through which a layer is never identical to itself.
        viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self.scene = scene = Scene(viewer, session)
        self.outlines = outlines = Outlines(scene)
        self.result, self.map, self.annotate = ResultTab(session), MapTab(scene), AnnotateTab(outlines)
        self.compare, self.worklist = CompareTab(outlines), WorklistTab(session)
        self.models = ModelsTab(self.worklist)
        self.whereabouts, self.controls = Whereabouts(scene), Controls(session)
        self.tabs = QTabWidget(usesScrollButtons=False)
        self.tabs.setStyleSheet("QTabBar::tab { padding: 4px 3px; min-width: 0; margin: 0 1px 0 0; font-size: 12px }")
        pages = {"Result": self.result, "Map": self.map, "Annotate": self.annotate, "Compare": self.compare}
        for title, page in (pages | {"Worklist": self.worklist, "Models": self.models}).items():
            scroll = QScrollArea(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
            scroll.setWidget(page)
            self.tabs.addTab(scroll, title)
        self.stack(self.controls, self.tabs, self.controls.status, self.whereabouts, stretch=False)
        self.layout().setStretch(1, 1)
        self.setMinimumWidth(_WIDTH)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        keys: dict[str, Callable[[], object]] = {
            "H": self.map.flick,
            "Ctrl+Z": session.undo,
            "Ctrl+Shift+Z": session.redo,
            "PgDown": lambda: self.worklist.step(1),
            "PgUp": lambda: self.worklist.step(-1),
        }
        keys |= {key: self.whereabouts.buttons[f"{power}x"].click for power, key in POWER_KEYS.items()}
        for key, action in keys.items():
            QShortcut(QKeySequence(key), self).activated.connect(session.guard(action))

    def sizeHint(self) -> QSize:
        return QSize(_WIDTH, 600)

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:  # how napari closes a panel
            self._release()
        return bool(super().event(event))

    def _release(self) -> None:
        """The layers go with the panel: nothing would save an edit, or take the heatmap off the next slide."""
        self.session.guard(lambda: self.session.show(None))()
        for runner in self.session.runners:
            runner.cancel()
        self.scene.release()
        self.outlines.release()
