"""Turning the view, moving it with keys, and looking at more than the slide."""

import numpy as np
import pytest
import tifffile
from helpers import save_slide, section
from PIL import Image
from qtpy.QtCore import QEvent, QPoint, QPointF, Qt
from qtpy.QtGui import QWheelEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QPushButton
from viewer.test_browsing import chequered, shows
from viewer.user import CTRL, LEFT, NO_BUTTON, NO_KEY, User

SHIFT = Qt.KeyboardModifier.ShiftModifier


def squares_on_screen(user):
    """The middle of each square of a chequered slide that is in view, out to the view's corners."""
    inside = user.canvas.rect().adjusted(4, 4, -4, -60)  # above the scale bar
    slide = user.current.slide
    middles = [(x, y) for x in range(64, slide.width, 128) for y in range(64, slide.height, 128)]
    return [middle for middle in middles if inside.contains(user.on_screen(*middle).toPoint())]


def test_pixels_mouse_keys_and_overview_follow_a_turned_view(user, tmp_path):
    user.open(save_slide(tmp_path / "a.svs", pixels := chequered(4096, 3072, 0), compression=None))
    scene, navigator = user.scene, user.panel.navigator
    scene.fly_to(2048, 1536)
    scene.magnify(20)
    for modifiers in (NO_KEY, NO_KEY, NO_KEY, SHIFT):
        user.press(Qt.Key.Key_R, modifiers)
    assert (scene.rotation.degrees, navigator.upright.text(), navigator.dial.degrees) == (30, "30°", 30)
    assert shows(user, pixels, *squares_on_screen(user)) and scene.slide_layer.data_level == 0

    before = user.on_screen(2048, 1536)
    user.press(Qt.Key.Key_Right)
    moved = user.on_screen(2048, 1536) - before
    assert (moved.x(), moved.y()) == pytest.approx((-user.canvas.width() / 5, 0), abs=1)
    user.press(Qt.Key.Key_Left)
    user.drag((2048, 1536), (2248, 1536))
    user.screenshot()
    assert scene.camera.center[-2:] == pytest.approx((1536 / 2, 1848 / 2), abs=1)

    user.draw("Rectangle", (1700, 1400), (1800, 1500), (2000, 1600))
    assert user.regions[0].shape.bounds == pytest.approx((1700, 1400, 2000, 1600), abs=3)

    navigator.dial.setValue(90)
    on_map = navigator.map.from_slide().map(QPointF(3000, 800)).toPoint()
    assert on_map.x() > navigator.map.width() / 2 and on_map.y() > navigator.map.height() / 2
    QTest.mouseClick(navigator.map, LEFT, NO_KEY, on_map)
    assert scene.camera.center[-2:] == pytest.approx((400, 1500), abs=30)
    user.click(navigator.buttons["Fit"])
    assert len(squares_on_screen(user)) > 0.9 * pixels.size / 3 / 128**2

    user.click(user.panel.map.opacity)  # a slider keeps the arrows
    opacity, centre = user.panel.map.opacity.value(), scene.camera.center
    QTest.keyClick(user.panel.map.opacity, Qt.Key.Key_Left)
    assert (user.panel.map.opacity.value(), scene.camera.center) == (opacity - 1, centre)

    user.open(save_slide(tmp_path / "b.svs", chequered(1024, 1024, 1)))
    assert scene.rotation.degrees == 0


def test_a_window_that_closes_as_a_slide_opens_leaves_nothing_to_draw(qtbot, slide, monkeypatch):
    user = User(qtbot.waitUntil, monkeypatch.setattr)
    user.open(slide)
    view = user.scene._view
    user.viewer.canvas.overlays.scale_bar.visible = False
    view.show(user.current.slide)
    user.leave()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    view._pause.timeout.emit()
    assert not user.viewer.canvas.overlays.scale_bar.visible


def choose(user, title, *answers):
    user.answer(*answers)
    menu = user.viewer.window.view_menu
    menu.aboutToShow.emit()
    next(action for action in menu.actions() if action.text().startswith(title)).trigger()
    user.settle()


def halves_differ(user):
    """How far the middle of the right view is from that of the left, in grey levels."""
    screen = user.screenshot()[100:-100]
    width = (screen.shape[1] - 4) // 2
    return np.abs(screen[:, :width] - screen[:, -width:]).mean()


def test_a_second_slide_is_laid_over_the_first_follows_it_and_leaves_with_it(user, slide, tmp_path):
    pixels = section(seed=100)[0]
    beside = save_slide(
        tmp_path / "p53.svs", np.rot90(np.pad(pixels, ((0, 300), (500, 0), (0, 0)), "edge"))[::2, ::2], 1.0
    )
    second, bar = user.panel.second, user.panel.second_bar
    user.open(slide)
    choose(user, "Open a second", save_slide(tmp_path / "bare.svs", pixels, mpp=None))
    assert "no believable scale" in user.message and not bar.isVisible()
    choose(user, "Open a second", beside)
    assert second.fit.degrees == pytest.approx(90, abs=0.5) and "p53" in bar.name.text()

    user.scene.fly_to(700, 600, side=900)
    user.press(Qt.Key.Key_R)
    user.press(Qt.Key.Key_Down)
    matched = halves_differ(user)
    user.draw("Rectangle", (600, 600), (650, 650), (800, 800))
    assert user.regions[0].shape.bounds == pytest.approx((600, 600, 800, 800), abs=4) and "lined up" in user.message
    assert user.viewer.canvas.grid.contents_at((0, 1), user.viewer.layers) == (len(user.viewer.layers) - 1,)
    assert user.viewer.layers[-1] is second.view.layer

    before, centre = second.fit.middle_um, user.scene.camera.center
    user.click(bar.adjust)
    user.drag((700, 700), (700, 900))
    assert np.subtract(second.fit.middle_um, before) == pytest.approx((100, 0), abs=2)
    assert (user.scene.camera.center, len(user.regions)) == (centre, 1)
    assert halves_differ(user) > 2 * matched

    user.open(save_slide(tmp_path / "other.svs", pixels[::-1]))
    assert [layer.name for layer in user.viewer.layers] == ["other"]
    assert not (bar.isVisible() or user.viewer.canvas.grid.enabled)


def test_the_label_is_on_screen_only_and_a_snapshot_has_its_scale_bar(user, slide, tmp_path):
    green = np.broadcast_to(np.uint8([0, 255, 0]), (200, 300, 3))
    tifffile.imwrite(slide, green, append=True, description="Aperio\nlabel 300x200", subfiletype=1, metadata=None)
    label, scale_bar = user.panel.view_menu.label, user.viewer.canvas.overlays.scale_bar
    user.open(slide)
    assert not label.isVisible()
    choose(user, "Show or hide the slide's label")
    assert label.isVisible() and label.pixmap().toImage().pixelColor(9, 9).name() == "#00ff00"

    user.wait(lambda: scale_bar.visible)
    with_bar, scale_bar.visible = user.screenshot(), False
    choose(user, "Save a snapshot", tmp_path / "view")
    saved = np.asarray(Image.open(tmp_path / "view.png"))
    assert np.array_equal(saved, with_bar) and not np.array_equal(saved, user.screenshot())
    assert not (saved == green[0, 0]).all(axis=2).any()
    user.press(Qt.Key.Key_C, CTRL | SHIFT)
    assert QApplication.clipboard().image().size() == user.canvas.size() and "clipboard" in user.message

    user.open(save_slide(tmp_path / "b.svs", chequered(1024, 1024, 1)))
    assert not label.isVisible()
    choose(user, "Show or hide the slide's label")
    assert "no picture of its label" in user.message and not label.isVisible()


def test_messages_hints_the_wheel_and_help_keep_out_of_the_way(user, slide):
    def places():
        return [button.mapTo(user.window, QPoint()) for button in user.panel.findChildren(QPushButton)]

    user.open(slide)
    box, before = user.panel.message_box, places()
    user.jobs.warn("A very long story. " * 300)
    user.settle()
    assert places() == before and box.height() < user.canvas.height() / 2 and user.message.count("story") == 300
    assert box.scroller.verticalScrollBar().isVisible()
    for length in range(30, 50):  # some of these fill their last line
        user.jobs.offer("word " * length, "Go on", print)
        QTest.qWait(1)
        assert not box.scroller.verticalScrollBar().isVisible() and box.text.height() <= box.scroller.height()
    user.click(box.close_button)
    assert not box.isVisible()
    user.click(user.panel.compare.start)
    assert box.isVisible()
    user.drag((500, 500))
    assert not box.isVisible()

    user.viewer.status = "new [500 500]"
    user.open(slide)
    assert not user.viewer.status
    assert "transform" in user.scene.slide_layer.help and "Arrows" in user.viewer.help
    user.click(user.panel.annotate.tools["Polygon"])
    assert user.viewer.help.startswith("Hold Space")

    for control in (user.panel.map.colours, user.panel.models.training.options.strategy.native):
        down, phase = QPoint(0, -120), Qt.ScrollPhase.NoScrollPhase
        wheel = QWheelEvent(QPointF(5, 5), QPointF(5, 5), QPoint(), down, NO_BUTTON, NO_KEY, phase, False)
        QApplication.sendEvent(control, wheel)
        assert control.currentIndex() == 0 and not wheel.isAccepted()

    user.press(Qt.Key.Key_F1)
    assert user.panel.view_menu.help.isVisible() and "blue button" in user.panel.view_menu.help.page.toPlainText()
    user.click(user.panel.view_menu.help.buttons["Tools and keys"])
    assert "Shift+R" in user.panel.view_menu.help.page.toPlainText()
