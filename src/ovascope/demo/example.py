"""Synthetic slides as files."""

from pathlib import Path

import tifffile

from ovascope.annotations.files import write_annotations
from ovascope.annotations.regions import make_region
from ovascope.core.files import atomic
from ovascope.core.folders import cache_folder
from ovascope.core.version import __version__
from ovascope.demo.drawing import draw_section
from ovascope.slides.slide import SYNTHETIC_MARK
from ovascope.slides.source import resize

_DEMO_SEED = 1_000_000  # far from the seeds of the demo models' training slides


def write_synthetic(path: Path, label: str, width: int, height: int, seed: int) -> None:
    """A pyramid in Aperio's style, with the tumour's outline beside it."""
    pixels, tumour = draw_section(label, width, height, seed)
    write_annotations([make_region(tumour, "Tumor")], path.with_suffix(".geojson"))
    description = f"Aperio-style. {SYNTHETIC_MARK}\n{width}x{height} JPEG/RGB|AppMag = 20|MPP = 0.5"
    with atomic(path) as draft, tifffile.TiffWriter(draft) as tiff:
        for factor in (1, 4):
            level = resize(pixels, width // factor, height // factor)
            tiff.write(level, tile=(256, 256), compression="jpeg", description=description, metadata=None)


def demo_slide() -> Path:
    path = cache_folder("demo") / __version__ / "synthetic-demo.svs"
    if not (path.is_file() and path.with_suffix(".geojson").is_file()):
        write_synthetic(path, "HGSC", 4608, 3584, _DEMO_SEED)
    return path
