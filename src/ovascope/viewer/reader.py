"""Slides and annotations that napari is asked to open."""

from collections.abc import Callable
from pathlib import Path
from typing import Any


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], list[Any]]:
    return _read


def _read(path: str | list[str]) -> list[Any]:
    import napari

    from ovascope.core.progress import finish
    from ovascope.slides.opening import open_slide
    from ovascope.slides.pyramid import build_pyramid, needs_pyramid
    from ovascope.slides.zoom import zoom_levels
    from ovascope.viewer.layers.placement import slide_options

    paths = [Path(name) for name in (path if isinstance(path, list) else [path])]
    viewer = napari.current_viewer()
    if viewer is None:  # no window, so no panel: the layer is all there is
        slide = open_slide(paths[0])
        slide = finish(build_pyramid(slide)) if needs_pyramid(slide) else slide
        return [(zoom_levels(slide), slide_options(slide), "image")]
    from ovascope.viewer.app import panel_of
    from ovascope.viewer.drops import take_files

    take_files(panel_of(viewer), paths)
    return [(None,)]  # napari's sign that the reader has dealt with the file
