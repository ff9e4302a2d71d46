"""Slides that are dropped on napari, or opened from its File menu."""

from collections.abc import Callable
from pathlib import Path
from typing import Any


def get_reader(path: str | list[str]) -> Callable[[str], list[Any]] | None:
    return _read if isinstance(path, str | Path) else None


def _read(path: str) -> list[Any]:
    import napari

    from ovascope.core.progress import finish
    from ovascope.slides.opening import open_slide
    from ovascope.slides.pyramid import build_pyramid, needs_pyramid
    from ovascope.viewer.layers import slide_layer

    viewer = napari.current_viewer()
    if viewer is None:  # no window, so no panel: the layer is all there is
        slide = open_slide(path)
        data, options = slide_layer(finish(build_pyramid(slide)) if needs_pyramid(slide) else slide)
        return [(data, options, "image")]
    from ovascope.viewer.app import panel_of

    session = panel_of(viewer).session
    session.guard(lambda: session.open(Path(path)))()
    return [(None,)]  # napari's sign that the reader has dealt with the file
