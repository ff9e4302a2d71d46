"""The foot of the panel: where you are on the slide, at what power, and the score under the cursor."""

from functools import partial

from qtpy.QtCore import QRectF, Qt
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QPixmap
from qtpy.QtWidgets import QGridLayout, QLabel, QWidget

from ovascope.slides.overview import thumbnail
from ovascope.slides.source import Pixels
from ovascope.viewer.layers.scene import Scene
from ovascope.viewer.widgets import BaseWidget, pixmap, row, tooltip

POWER_KEYS = {2: "F2", 5: "F3", 10: "F4", 20: "F5", 40: "F6"}
_WIDTH_PX, _HEIGHT_PX = 140, 84


class OverviewMap(QWidget):
    def __init__(self, scene: Scene) -> None:
        super().__init__(toolTip=tooltip("The whole slide. Click or drag to move there."))
        self.scene, self.current = scene, scene.current
        self._reading = self.current.runner()
        self.picture: QPixmap | None = None
        self.setFixedSize(_WIDTH_PX, _HEIGHT_PX)
        scene.jobs.connect(self._load, scene.current.changed)
        scene.moved.connect(self.update)

    def _load(self) -> None:
        self._show(None)
        if slide := self.current.slide:
            self._reading.start(thumbnail(slide, 2 * _WIDTH_PX), self._show)

    def _show(self, pixels: Pixels | None) -> None:
        self.picture = None if pixels is None else pixmap(pixels)
        self.update()

    def _factor(self) -> float:
        slide = self.current.require_slide()
        return min(_WIDTH_PX / slide.width, _HEIGHT_PX / slide.height)

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.picture is None or (slide := self.current.slide) is None:
            return
        painter, factor = QPainter(self), self._factor()
        whole = QRectF(0, 0, slide.width * factor, slide.height * factor)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.drawPixmap(whole, self.picture, QRectF(self.picture.rect()))
        left, top, right, bottom = (side * factor for side in self.scene.on_screen().bounds)
        painter.setPen(QPen(QColor("#1f6fd0"), 2))
        painter.drawRect(QRectF(left, top, right - left, bottom - top).intersected(whole.adjusted(1, 1, -1, -1)))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self.current.slide and event.buttons() & Qt.MouseButton.LeftButton:
            self.scene.fly_to(event.pos().x() / self._factor(), event.pos().y() / self._factor())

    mouseMoveEvent = mousePressEvent


class Navigator(BaseWidget):
    def __init__(self, scene: Scene) -> None:
        super().__init__(scene.session)
        self.scene, self.map = scene, OverviewMap(scene)
        self.power = QLabel()
        self.score = QLabel(toolTip=tooltip("The heat of the patch under the cursor, from 0 (coolest) to 1 (hottest)."))
        self.buttons = {
            f"{power}x": self.button(f"{power}x", f"Key {key}", partial(scene.magnify, power))
            for power, key in POWER_KEYS.items()
        } | {"Fit": self.button("Fit", "Show the whole slide.", scene.fit)}
        grid = QGridLayout(spacing=3)
        grid.addWidget(self.power, 0, 0)
        grid.addWidget(self.score, 0, 1, 1, 2, alignment=Qt.AlignmentFlag.AlignRight)
        for place, button in enumerate(self.buttons.values(), 3):
            grid.addWidget(button, *divmod(place, 3))
        both = row(self.map)
        both.addLayout(grid)
        self.stack(both, stretch=False)
        self.jobs.connect(self._show_power, scene.moved, self.current.changed)
        scene.pointed.connect(self._show_score)

    def _show_power(self) -> None:
        power = self.scene.magnification
        self.power.setText("" if power is None else f"{power:.1f}x")

    def _show_score(self, score: float | None) -> None:
        self.score.setText("" if score is None else f"Score {score:.2f}")
