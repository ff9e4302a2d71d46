import numpy as np
import pytest
import shapely
from helpers import box, drawn_slide
from napari._app_model import get_app_model
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QColorDialog, QInputDialog
from viewer.user import CTRL

from ovascope import OvascopeError, analyse, read_annotations
from ovascope.annotations.files import write_annotations
from ovascope.annotations.regions import make_region
from ovascope.workspace.store import Workspace

SQUARE = [(400, 400), (800, 400), (800, 800), (400, 800)]
INNER = [(500, 500), (700, 500), (700, 700), (500, 700), (500, 540)]


def near(region, shape):
    return (region.shape ^ shape).area < 0.03 * shape.area


def shown_naar(user):
    return user.panel.annotate.metrics.item(0, 0).text()


def test_every_tool_draws_what_the_mouse_did(user, slide):
    user.open(slide)
    user.draw("Polygon", *SQUARE)
    user.draw("Freehand", *SQUARE, (400, 440), label="Stroma")
    user.draw("Rectangle", (400, 400), (600, 600), (800, 800), label="Normal")
    user.draw("Ellipse", (400, 400), (600, 600), (800, 800), label="Necrosis")
    assert [region.label for region in user.regions] == ["Tumor", "Stroma", "Normal", "Necrosis"]
    assert all(near(region, shapely.Polygon(SQUARE)) for region in user.regions[:3])
    assert near(user.regions[3], shapely.Point(600, 600).buffer(200))
    assert "Normal: 1 region(s), 0.04" in user.panel.annotate.areas.text().replace("0.039", "0.04")


def test_numbers_follow_every_edit_and_undo(analysed, slide, model):
    user = analysed
    user.draw("Rectangle", (400, 400), (600, 600), (800, 800))
    first = shown_naar(user)
    assert user.analysis.alignment == analyse(slide, model, user.current.annotations).alignment
    assert (
        "times as hot in Tumor" in user.panel.annotate.sentence.text() and "p =" in user.panel.annotate.sentence.text()
    )
    user.draw("Select", (600, 600), (500, 500), (300, 300))
    assert near(user.regions[0], shapely.box(100, 100, 500, 500)) and shown_naar(user) != first
    user.press(Qt.Key.Key_Delete)
    assert not user.regions and not user.panel.annotate.metrics.isVisible()
    user.press(Qt.Key.Key_Z, CTRL)
    user.click(user.panel.annotate.undo)
    assert shown_naar(user) == first and user.panel.outlines.layer.nshapes == 1
    user.click(user.panel.annotate.redo)
    assert near(user.regions[0], shapely.box(100, 100, 500, 500))


def test_a_hole_survives_drawing_moving_adjusting_and_export(user, slide, tmp_path):
    user.open(slide)
    user.draw("Polygon", *SQUARE)
    user.draw("Hole", *INNER)
    user.draw("Select", (440, 440), (500, 500), (640, 540))
    expected = shapely.affinity.translate(shapely.Polygon(SQUARE, [INNER]), 200, 100)
    assert near(user.regions[0], expected)
    user.draw("Adjust", (640, 540))
    user.drag((600, 500), (550, 450), (500, 400))
    user.click(user.panel.annotate.save, tmp_path / "out.geojson")
    (saved,) = read_annotations(tmp_path / "out.geojson")
    assert saved.shape.bounds[:2] == pytest.approx((500, 400), abs=6)
    assert shapely.Polygon(saved.shape.interiors[0]).bounds == pytest.approx((700, 600, 900, 800), abs=6)


def test_an_imported_file_is_kept_exactly_and_never_changed(user, slide, tmp_path):
    shape = shapely.MultiPolygon([shapely.Polygon(SQUARE, [INNER]), shapely.box(1000.123456, 100, 1200, 300)])
    write_annotations([make_region(shape, "Mine", (1, 2, 3))], file := tmp_path / "a.geojson")
    content = file.read_bytes()
    user.open(slide)
    for _ in range(2):
        user.click(user.panel.annotate.load, file)
    user.draw("Rectangle", (100, 900), (200, 1000), (300, 1100))
    user.open(slide.rename(tmp_path / "renamed.svs"))
    assert [region.label for region in user.regions] == ["Mine", "Tumor"]
    assert user.regions[0].shape.equals(shape) and user.regions[0].colour == (1, 2, 3) and file.read_bytes() == content


def test_own_classes(user, slide, monkeypatch):
    monkeypatch.setattr(QInputDialog, "getText", lambda *_: ("<b>Fat", True))
    monkeypatch.setattr(QColorDialog, "getColor", lambda *_: QColor(9, 99, 199))
    user.open(slide)
    user.draw("Polygon", *SQUARE)
    user.draw("Select", (600, 600))
    user.click(user.panel.annotate.new_class)
    user.click(user.panel.annotate.assign)
    assert (user.regions[0].label, user.regions[0].colour) == ("<b>Fat", (9, 99, 199))
    assert user.panel.outlines.layer.edge_color[0][:3] * 255 == pytest.approx((9, 99, 199), abs=1)


def test_analyse_only_here_and_ignore_change_the_call(user, model, tmp_path):
    from helpers import save_slide, section

    user.open(save_slide(tmp_path / "two.svs", np.hstack([section("HGSC", seed=50)[0], section("CC", seed=51)[0]])))
    user.choose(model)
    user.analyse()
    calls = []
    for label in ("Analyse only here", "Ignore"):
        user.draw("Rectangle", (20, 20), (700, 700), (1536, 1270), label=label)
        calls.append(user.analysis.result.call)
        user.click(user.panel.annotate.undo)
    assert calls == ["HGSC", "CC"]


def test_a_hotspot_stays_out_of_naar_even_as_tumor(analysed, slide):
    user = analysed
    user.click(user.panel.map.outline)
    patches, heat = user.analysis.result.prediction.patches, user.analysis.result.prediction.heatmaps[0]
    user.draw("Select", tuple(patches.corners[heat.values.argmax()] + 128))
    user.click(user.panel.annotate.assign)
    user.open(slide)
    assert (user.regions[0].label, user.regions[0].model_made, user.analysis.alignment) == ("Tumor", True, [])
    assert "model-made" in user.panel.annotate.areas.text()


@pytest.mark.parametrize("power", [0.5, 80])
def test_outlines_stay_visible_at_any_zoom(user, slide, power):
    write_annotations([box(400, 400, 1200, 1000, "Stroma")], slide.with_suffix(".geojson"))
    user.open(slide)
    user.scene.fly_to(400, 700)
    user.scene.magnify(power)
    user.wait(lambda: user.panel.outlines.layer.edge_width[0] == pytest.approx(user.panel.outlines.line_width()))
    at = user.on_screen(400, 700).toPoint()
    line = user.screenshot()[at.y(), at.x() - 8 : at.x() + 8]
    assert 1 <= (np.abs(line - (0, 158, 115)).max(axis=1) < 40).sum() <= 4


def test_a_shapes_layer_that_the_user_adds_counts_too(user, slide):
    user.open(slide)
    user.viewer.add_shapes(ndim=2).add_polygons([np.array(SQUARE)[:, ::-1] * 0.5])
    user.settle()
    assert user.regions[0].shape.equals(shapely.Polygon(SQUARE))


def test_an_outline_on_naparis_new_shapes_layer_is_saved_where_it_was_drawn(user, slide):
    user.open(slide)
    get_app_model().commands.execute_command("napari.window.file.new_layer.new_shapes").result()
    user.settle()
    user.viewer.layers[-1].mode = "add_rectangle"
    user.drag((400, 400), (600, 600), (800, 800))
    assert near(user.regions[0], shapely.Polygon(SQUARE))


def test_the_users_own_layer_shows_only_with_its_slide(user, slide, tmp_path):
    user.open(slide)
    points, shown = user.viewer.add_points([(100, 100)], units=("µm", "µm")), []
    for path in (slide, drawn_slide(tmp_path / "other.svs", "CC"), slide):
        user.open(path)
        shown.append(points.visible)
    assert shown == [True, False, True]


def test_deleting_the_layer_or_pasting_loses_nothing(user, slide):
    user.open(slide)
    user.draw("Polygon", *SQUARE)
    user.viewer.layers.remove(user.panel.outlines.layer)
    user.draw("Select", (600, 600))
    user.press(Qt.Key.Key_C, CTRL)
    user.press(Qt.Key.Key_V, CTRL)
    assert len({region.id for region in user.regions}) == user.panel.outlines.layer.nshapes == 2


def test_work_that_cannot_be_saved_holds_the_slide_until_it_is(user, slide, tmp_path, monkeypatch):
    def full(*_, **__):
        raise OvascopeError("The disk is full.")

    user.open(slide)
    with monkeypatch.context() as patch:
        patch.setattr(Workspace, "change", full)
        user.draw("Polygon", *SQUARE)
        user.open(other := drawn_slide(tmp_path / "other.svs", "CC"))
        assert user.current.slide.path == slide and "Save the annotations to a file" in user.message
    user.open(other)
    user.open(slide)
    assert len(user.regions) == 1


def test_a_scribble_is_refused_and_taken_off_the_slide(user, slide):
    user.open(slide)
    user.draw("Polygon", *SQUARE)
    layer = user.panel.annotate.outlines.layer
    layer.add_polygons(np.random.default_rng(0).uniform(100, 1000, (400, 2)))
    user.settle()
    assert "crosses itself" in user.message and layer.nshapes == len(user.regions) == 1
