"""Reading the heatmap: how it is drawn, and its top patches."""

from collections.abc import Callable
from functools import partial

import numpy as np
from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QIcon
from qtpy.QtWidgets import QCheckBox, QFormLayout, QGridLayout, QSlider, QSpinBox, QToolButton

from ovascope.analysis.alignment import Heatmap
from ovascope.analysis.result import Result
from ovascope.annotations.coverage import coverage, hotspot
from ovascope.annotations.regions import Region, findings, make_region
from ovascope.core.errors import OvascopeError
from ovascope.report.export import write_heatmap
from ovascope.report.figures import hottest, patch_pictures
from ovascope.slides.source import Pixels
from ovascope.viewer.layers.scene import Scene
from ovascope.viewer.widgets import BaseWidget, Label, pixmap, row, tooltip

_COLOUR_MAPS = ("viridis", "cividis", "inferno")  # all readable with any colour vision
_GALLERY = 8


class MapTab(BaseWidget):
    def __init__(self, scene: Scene) -> None:
        super().__init__(scene.session)
        self.scene = scene
        self._pictured: Heatmap | None = None
        self._places: list[np.ndarray] = []
        self._pictures = self.current.runner()
        self.visible = QCheckBox("Show (H)", checked=True, toolTip=tooltip("The H key flicks the heatmap on and off."))
        self.jobs.connect(self.flick, self.visible.clicked)
        self.stage = self.choice("A map shows where the model looks, not what speaks for a class.", self._pick_stage)
        self.colours = self.choice("All can be read with any colour vision.", self._pick_colours, _COLOUR_MAPS)
        self.colours.setCurrentText(scene.colours)
        self.opacity = self._slider("opacity", "How much the map hides the tissue.", self._restyle)
        self.threshold = self._slider("threshold", "Hide cooler patches. No number changes.", scene.restyle)
        form = QFormLayout()
        for name, widget in (("Opacity", self.opacity), ("Hide below", self.threshold), ("Colours", self.colours)):
            form.addRow(name, widget)
        gallery = QGridLayout(spacing=2)
        self.tops = [QToolButton(iconSize=QSize(66, 66)) for _ in range(_GALLERY)]
        for number, top in enumerate(self.tops):
            top.setStyleSheet("QToolButton { padding: 0; min-width: 68px; min-height: 68px }")
            self.jobs.connect(partial(self._visit, number), top.clicked)
            gallery.addWidget(top, *divmod(number, 4))
        self.first_screen = self.button("On screen first", "Analyse what you see now first.", self._screen_first)
        self.first_drawn = self.button("Annotated first", "Analyse the annotated areas first.", self._drawn_first)
        self.share = QSpinBox(minimum=1, maximum=90, value=10, suffix="%", toolTip=tooltip("The share of the tissue."))
        self.outline = self.button("Outline the hottest", "Make an annotation, kept out of NAAR.", self._outline)
        self.export = self.button("Export the heatmap for QuPath…", "Save it as GeoJSON tiles.", self._export)
        tops = (Label("Top patches; click one to go there"), gallery)
        actions = (row(self.first_screen, self.first_drawn), row(self.outline, self.share), self.export)
        self.stack(row(self.visible, self.stage), form, *tops, *actions)
        self.jobs.connect(self._show, self.analysis.result_changed, scene.map_changed, self.analysis.work.changed)
        self._show()

    def _slider(self, setting: str, tip: str, restyle: Callable[..., None]) -> QSlider:
        percent = round(100 * getattr(self.scene, setting))
        slider = QSlider(Qt.Orientation.Horizontal, maximum=100, value=percent, toolTip=tooltip(tip))
        self.jobs.connect(lambda: restyle(**{setting: slider.value() / 100}), slider.valueChanged)
        return slider

    def _restyle(self, **style: object) -> None:
        self.scene.restyle(**style)
        self.session.remember(**style)

    def _pick_stage(self) -> None:
        self.scene.restyle(stage=self.stage.currentIndex() + 1)

    def _pick_colours(self) -> None:
        self._restyle(colours=self.colours.currentText())

    def flick(self) -> None:
        self.scene.restyle(map_visible=not self.scene.map_visible)

    def _show(self) -> None:
        result, heat = self.analysis.result, self.scene.heat
        self.visible.setChecked(self.scene.map_visible)
        for button in (self.first_screen, self.first_drawn):
            button.setVisible(self.analysis.work.busy)
        for widget in (self.stage, self.outline, self.export):
            widget.setEnabled(heat is not None)
        titles = [one.title for one in result.prediction.heatmaps] if result else []
        if titles != [self.stage.itemText(n) for n in range(self.stage.count())]:
            self.stage.clear()
            self.stage.addItems(titles)
        self.stage.setCurrentIndex(min(self.scene.stage, len(titles)) - 1)
        if heat is not self._pictured:
            self._pictured = heat
            self._pictures.cancel()
            if result and heat:
                self._pictures.call("Reading patches", lambda: _top_patches(result, heat), self._show_gallery)
            else:
                self._show_gallery([])

    def _show_gallery(self, tops: list[tuple[np.ndarray, float, Pixels]]) -> None:
        self._places = [corner for corner, _, _ in tops]
        for number, button in enumerate(self.tops):
            button.setIcon(QIcon(pixmap(tops[number][2])) if number < len(tops) else QIcon())
            button.setToolTip(f"Score {tops[number][1]:.2f}" if number < len(tops) else "")

    def _visit(self, number: int) -> None:
        if number < len(self._places):
            size = self.analysis.require_result().prediction.patches.size
            x, y = self._places[number] + size / 2
            self.scene.fly_to(x, y, side=2.5 * size)

    def _screen_first(self) -> None:
        self._prefer([make_region(self.scene.on_screen(), None)])

    def _drawn_first(self) -> None:
        if not (regions := findings(self.current.annotations)):
            raise OvascopeError("Draw an annotation first.")
        self._prefer(regions)

    def _prefer(self, regions: list[Region]) -> None:
        self.analysis.watcher.wanted = lambda patches: coverage(patches, regions) > 0

    def _outline(self) -> None:
        if heat := self.scene.heat:
            region = hotspot(heat.patches, heat.values, self.share.value() / 100)
            self.current.edit([*self.current.annotations, region])

    def _export(self) -> None:
        result = self.analysis.require_result()
        if path := self.ask_new_file("Save the heatmap", f"{result.slide.name}-heatmap.geojson", "report_folder"):
            write_heatmap(result, path)
            self.jobs.say(f"Saved {path}. Drop it on the slide in QuPath.")


def _top_patches(result: Result, heat: Heatmap) -> list[tuple[np.ndarray, float, Pixels]]:
    patches, rows = result.prediction.patches, hottest(result.own_scores(heat), _GALLERY)
    pictures = patch_pictures(result.slide, patches, rows)
    return [(patches.corners[row], float(heat.values[row]), pictures[row]) for row in rows if row in pictures]
