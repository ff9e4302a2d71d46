"""The dock widget."""

from collections.abc import Callable
from functools import partial

import napari
from napari.utils.notifications import show_warning
from qtpy.QtCore import QEvent, QSize
from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import QFrame, QScrollArea, QShortcut, QSizePolicy, QTabWidget

from ovascope.viewer.annotate_tab import AnnotateTab
from ovascope.viewer.compare_tab import CompareTab
from ovascope.viewer.controls import Controls
from ovascope.viewer.map_tab import MapTab
from ovascope.viewer.models_tab import ModelsTab
from ovascope.viewer.outlines import Outlines
from ovascope.viewer.overview_map import POWER_KEYS, Navigator
from ovascope.viewer.result_tab import ResultTab
from ovascope.viewer.scene import Scene
from ovascope.viewer.session import Session
from ovascope.viewer.widgets import BaseWidget, is_typing
from ovascope.viewer.worklist_tab import WorklistTab

_WIDTH = 372


class Panel(BaseWidget):
    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__(session := Session())
        self.scene = scene = Scene(viewer, session)
        self.outlines = outlines = Outlines(scene)
        self.result, self.map, self.annotate = ResultTab(session), MapTab(scene), AnnotateTab(outlines)
        self.compare, self.worklist = CompareTab(outlines), WorklistTab(session)
        self.models = ModelsTab(self.worklist)
        self.navigator, self.controls = Navigator(scene), Controls(session)
        self.tabs = QTabWidget(usesScrollButtons=False)
        self.tabs.setStyleSheet("QTabBar::tab { padding: 4px 3px; min-width: 0; margin: 0 1px 0 0; font-size: 12px }")
        pages = {"Result": self.result, "Map": self.map, "Annotate": self.annotate, "Compare": self.compare}
        for title, page in (pages | {"Worklist": self.worklist, "Models": self.models}).items():
            scroll = QScrollArea(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
            scroll.setWidget(page)
            self.tabs.addTab(scroll, title)
        self.stack(self.controls, self.tabs, self.controls.status, self.navigator, stretch=False)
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
        keys |= {key: self.navigator.buttons[f"{power}x"].click for power, key in POWER_KEYS.items()}
        for key, action in keys.items():
            QShortcut(QKeySequence(key), self).activated.connect(session.guard(partial(_unless_typing, action)))
        session.told.connect(self._tell_if_hidden)

    def sizeHint(self) -> QSize:
        return QSize(_WIDTH, 600)

    def event(self, event: QEvent) -> bool:
        # Keys that a field has no use for pass through here, on their way to the shortcuts and to napari.
        if event.type() in (QEvent.Type.ShortcutOverride, QEvent.Type.KeyPress) and is_typing():
            event.accept()
            return True
        return bool(super().event(event))

    def _tell_if_hidden(self, words: str, error: BaseException | None) -> None:
        if error and not self.isVisible():
            show_warning(words)


def _unless_typing(action: Callable[[], object]) -> None:
    """napari has fields too, such as a layer's name and the console."""
    if not is_typing():
        action()
