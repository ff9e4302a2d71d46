"""Commands that open the viewer."""

import importlib.util
import os
import sys
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ovascope.cli import options
from ovascope.cli.console import run, tell
from ovascope.core.errors import OvascopeError


def view(
    slide: Annotated[Path | None, Argument(help="A slide to open.")] = None,
    model: Annotated[str | None, Option(help="A model's folder, or an installed model's name.")] = None,
    annotations: Annotated[Path | None, Option(help="An annotation file to load.")] = None,
    weights: options.WeightFile = None,
    mpp: options.Mpp = None,
    device: options.Device = "auto",
) -> None:
    """Open napari with the Ovascope panel."""
    from ovascope import load_model, read_annotations
    from ovascope.cohort.record import SlideRecord

    # A mistake in the arguments is told here, before there is a window to hide it.
    record = SlideRecord(slide, given_mpp=mpp)
    opened = record.open() if slide else None
    loaded = load_model(model) if model else None
    if annotations:
        if opened is None:
            raise OvascopeError("--annotations needs a slide: ovascope view SLIDE --annotations FILE.")
        read_annotations(annotations, opened)
    with _window(device) as session:
        current, analysis = session.current, session.analysis
        if chosen := loaded or analysis.model:
            if weights:
                analysis.given.weights[chosen.features] = weights.absolute()
            analysis.choose(chosen)
        if opened:
            current.show(record, opened)
        if annotations:
            current.when_ready(lambda: current.load_annotations(annotations))


def demo(
    out: Annotated[Path | None, Option(help="Write the example's report here, without a window.")] = None,
    model: Annotated[str, Option(help="demo-resnet18 or demo-dinov2-small.")] = "demo-resnet18",
    device: options.Device = "auto",
) -> None:
    """Analyse a synthetic slide with a model that was trained on such slides."""
    from ovascope import load_model, open_slide, read_annotations
    from ovascope.analysis.run import ModelInputs, analysing
    from ovascope.demo.slides import demo_slide
    from ovascope.report.export import report_files, write_report
    from ovascope.report.wording import headline, warnings

    path, loaded = demo_slide(), load_model(model)
    if out is None:
        with _window(device) as session:
            session.analysis.choose(loaded)
            session.current.open(path)
            session.current.when_ready(session.analysis.analyse)
        return
    with open_slide(path) as slide:
        files = report_files(out, slide)
        annotations = read_annotations(path.with_suffix(".geojson"))
        (result,) = run(analysing(slide, [ModelInputs(loaded)], annotations, device))
        write_report(result, *files)
    print(headline(result), *files, sep="\n")
    tell(warnings(result))


def _window(device: str) -> AbstractContextManager[Any]:
    if not any(map(importlib.util.find_spec, ("PyQt5", "PyQt6", "PySide6"))):
        raise OvascopeError('The viewer needs Qt. In Ovascope\'s folder, run: pip install ".[pyqt5]"')
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        raise OvascopeError("The viewer needs a screen, and there is none. Use `predict`, or `demo --out DIR`.")
    from ovascope.viewer.app import own_window

    return own_window(device)
