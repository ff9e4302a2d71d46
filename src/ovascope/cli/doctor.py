"""What this machine can do."""

import platform
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from ovascope.cli import options
from ovascope.cli.console import run
from ovascope.core.errors import OvascopeError
from ovascope.core.version import __version__

# In a process of its own, since Qt ends the process that cannot reach a screen.
_SCREEN_TEST = """
import qtpy
print(qtpy.API_NAME, qtpy.QT_VERSION, flush=True)
from vispy import app, gloo
app.use_app(qtpy.API_NAME)
with app.Canvas(size=(8, 8)):
    print(gloo.gl.glGetParameter(gloo.gl.GL_VERSION), "on", gloo.gl.glGetParameter(gloo.gl.GL_RENDERER))
"""
_ALIKE = 0.999


def doctor(
    extractor: Annotated[
        list[str] | None, typer.Option(help="Check these only. By default, all that are here.")
    ] = None,
    weights: options.WeightFiles = None,
    device: options.Device = "auto",
) -> None:
    """Tell what this machine can do, and test the extractors whose weights it has."""
    from ovascope.features.extractors import extractor_names, get_extractor

    print(*_machine(device), sep="\n", flush=True)
    names = [get_extractor(name).name for name in extractor or extractor_names()]
    files, faults = options.weights_by_extractor(weights, names), 0
    for name in names:
        try:
            verdict = _examine(name, files.get(name), device)
        except OvascopeError as error:
            verdict, faults = f"FAULT. {error}", faults + 1
        print(f"{name}: {verdict}", flush=True)
    raise typer.Exit(int(faults > 0))


def _machine(device: str) -> Iterator[str]:
    import torch

    from ovascope.features.devices import choose_device
    from ovascope.features.fast_inference import quick_dtype

    chosen = choose_device(device)
    yield f"Ovascope {__version__}, Python {platform.python_version()}, torch {torch.__version__}, {platform.system()}"
    gpus = [torch.cuda.get_device_name(number) for number in range(torch.cuda.device_count())]
    yield f"GPU: {', '.join(gpus) or ('Apple' if chosen == 'mps' else 'none')}"
    yield f"Extraction: on {chosen}, {torch.get_num_threads()} threads, {quick_dtype(torch.device(chosen))}"
    lines = subprocess.run([sys.executable, "-c", _SCREEN_TEST], capture_output=True, text=True).stdout.splitlines()
    yield f"Qt: {lines[0]}" if lines else 'Qt: none. For the viewer, run in Ovascope\'s folder: pip install ".[pyqt5]"'
    yield f"OpenGL: {lines[1] if len(lines) > 1 else 'no window could be opened, so the viewer will not run'}"


def _examine(name: str, file: Path | None, device: str) -> str:
    import numpy as np

    from ovascope.demo.slides import LOOKS, draw_section
    from ovascope.features.devices import choose_device
    from ovascope.features.encoder import Encoder
    from ovascope.features.extractors import get_extractor
    from ovascope.features.similarity import unit
    from ovascope.features.weights import find_weights, local_weights

    row = get_extractor(name)
    if not (file or local_weights(row)):
        return "weights not on this machine"
    weights = run(find_weights(row, file))
    patches = np.stack([draw_section(label, 512, 512, 0)[0][128:384, 128:384] for label in LOOKS])
    features = unit(Encoder(weights, choose_device(device))(patches))
    if (features @ features.T).min() > _ALIKE or not features.any():
        raise OvascopeError("It gives the same features for unlike tissue. Its weights are wrong or damaged.")
    checksum = {None: "no published checksum", weights.sha256: "checksum matches"}.get(row.sha256)
    return f"works; {checksum or 'not the published weights'}"
