"""What is on the canvas while the user moves from place to place, and from slide to slide."""

import threading

import numpy as np
import pytest
import tifffile
from helpers import box, save_slide

from ovascope.annotations.files import write_annotations
from ovascope.core.errors import OvascopeError
from ovascope.slides.slide import Slide


def chequered(width, height, seed):
    """Squares of 128 px, each of its own colour."""
    return (
        np.random.default_rng(seed)
        .integers(0, 250, (height // 128, width // 128, 3), np.uint8)
        .repeat(128, 0)
        .repeat(128, 1)
    )


def shows(user, pixels, *points):
    screen = user.screenshot()
    places = (user.on_screen(*point) for point in points)
    return all(
        np.abs(screen[int(at.y()), int(at.x())] - pixels[y, x]).max() < 6
        for at, (x, y) in zip(places, points, strict=True)
    )


def test_a_pan_has_its_pixels_before_any_frame_is_drawn(user, tmp_path):
    user.open(save_slide(tmp_path / "a.svs", pixels := chequered(6144, 4096, 0), compression=None))
    user.scene.fly_to(1000, 1000)
    user.scene.magnify(20)
    user.screenshot()
    user.scene.fly_to(4160, 3008)
    (top, left), (bottom, right) = user.scene.slide_layer.corner_pixels
    west, north, east, south = user.scene.on_screen().bounds
    assert left <= west and top <= north and right >= east and bottom >= south
    assert shows(user, pixels, (4160, 3008), (3776, 2752), (4544, 3136))


@pytest.mark.parametrize("mpp", [0.25, 0.5])
def test_the_next_slide_shows_whole_however_the_last_was_left(user, tmp_path, mpp):
    user.open(save_slide(tmp_path / "a.svs", chequered(6144, 4096, 0), compression=None))
    user.scene.fly_to(5800, 3800)
    user.scene.magnify(40)
    user.screenshot()
    user.scene.slide_layer.affine, user.scene.slide_layer.visible = np.diag([2.0, 1, 1]), False
    user.open(save_slide(tmp_path / "b.svs", pixels := chequered(2048, 2560, 1), mpp, compression=None))
    assert [layer.name for layer in user.viewer.layers] == ["b"]
    assert shows(user, pixels, (64, 64), (1088, 1344), (1984, 192), (192, 2496))


def test_a_read_that_hangs_leaves_the_window_alive_and_its_pixels_follow(user, tmp_path, monkeypatch):
    go, read = threading.Event(), Slide.read
    monkeypatch.setattr("ovascope.viewer.layers.slide_view.PATIENCE_SECONDS", 0.5)
    user.open(save_slide(tmp_path / "a.svs", pixels := chequered(6144, 4096, 0), compression=None))
    monkeypatch.setattr(Slide, "read", lambda *given: go.wait(60) and read(*given))
    user.scene.fly_to(4160, 3008)
    user.scene.magnify(20)
    user.wait(lambda: "slow to read" in user.message)
    assert shows(user, np.broadcast_to(200, pixels.shape), (4160, 3008))
    go.set()
    user.wait(lambda: shows(user, pixels, (4160, 3008)))


def test_a_read_that_fails_is_told(user, tmp_path, monkeypatch):
    def crash(*_):
        raise OvascopeError("The reader crashed.")

    user.open(save_slide(tmp_path / "a.svs", chequered(6144, 4096, 0), compression=None))
    monkeypatch.setattr(Slide, "read", crash)
    user.scene.fly_to(4160, 3008)
    user.scene.magnify(20)
    user.wait(lambda: "could not be read, and is grey" in user.message)
    user.wait(lambda: user.viewer.canvas.overlays.scale_bar.visible)  # the view has come to rest


def test_how_a_file_was_read_is_told_when_it_opens(user, tmp_path):
    planes = np.stack([chequered(1024, 1024, seed) for seed in range(3)])
    facts = {"axes": "ZYXS", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    tifffile.imwrite(tmp_path / "z.ome.tif", planes, tile=(256, 256), photometric="rgb", metadata=facts)
    user.open(tmp_path / "z.ome.tif")
    assert "plane" in user.message


def test_a_small_slide_fills_the_view_after_a_large_annotated_one(user, tmp_path):
    write_annotations([box(0, 0, 6000, 4000)], tmp_path / "a.geojson")
    user.open(save_slide(tmp_path / "a.svs", chequered(6144, 4096, 0)))
    user.open(save_slide(tmp_path / "b.svs", chequered(1024, 1024, 1)))
    west, north, east, south = user.scene.on_screen().bounds
    assert 1024 <= min(east - west, south - north) < 1200
