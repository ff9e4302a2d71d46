"""Synthetic slides: H&E-like drawings, in which each subtype is a caricature that a network can tell apart."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import shapely
import tifffile
from numpy.random import Generator
from numpy.typing import NDArray

from ovascope.annotations.files import write_annotations
from ovascope.annotations.regions import Colour, Shape, areas_of, enclosed, make_region
from ovascope.core.files import atomic
from ovascope.core.folders import cache_folder
from ovascope.core.version import __version__
from ovascope.slides.slide import SYNTHETIC_MARK
from ovascope.slides.source import Pixels, resize

_GLASS, _CLEAR = (244, 243, 245), (240, 232, 241)
_DEMO_SEED = 1_000_000  # far from the seeds of the demo models' training slides


@dataclass(frozen=True)
class Look:
    """Sizes are in pixels of 0.5 µm."""

    cytoplasm: Colour
    nucleus: Colour
    cell: int  # the distance between neighbouring nuclei
    radius: tuple[float, float]  # of a nucleus, least and most
    gland: int = 0  # the radius of a gland; 0 for solid sheets
    lumen: float = 0.0  # as a share of the gland's radius
    clear: bool = False


LOOKS = {
    "HGSC": Look((184, 128, 186), (74, 38, 124), 27, (6, 15)),
    "EC": Look((196, 132, 190), (92, 52, 142), 15, (4.5, 6.5), gland=95, lumen=0.45),
    "CC": Look((208, 142, 190), (84, 46, 130), 40, (5, 8), clear=True),
    "LGSC": Look((204, 140, 194), (98, 58, 150), 14, (4, 5), gland=36),
    "MC": Look((214, 204, 232), (90, 56, 140), 17, (4, 6), gland=165, lumen=0.6),
}


def draw_section(label: str, width: int, height: int, seed: int) -> tuple[Pixels, Shape]:
    """A section of stroma with one tumour of `label`, and the tumour's outline."""
    rng, size = np.random.default_rng(seed), np.array([width, height])
    tissue = _blob(rng, size / 2, size * 0.43)
    tumour = areas_of(_blob(rng, size * rng.uniform(0.38, 0.62, 2), size * rng.uniform(0.2, 0.3, 2)) & tissue)
    image = _stroma(rng, width, height)
    layer = image.copy()
    _tumour(layer, rng, LOOKS[label], tumour.bounds)
    cv2.copyTo(layer, _mask(tumour, image), image)
    image = cv2.add(image, (*rng.uniform(-8, 8, 3).tolist(), 0))  # one lab stains unlike another
    grain = np.tile(rng.integers(0, 14, (509, 509, 3), np.uint8), (height // 509 + 1, width // 509 + 1, 1))
    glass = cv2.merge([np.full((height, width), value, np.uint8) for value in _GLASS])
    cv2.copyTo(cv2.subtract(image, grain[:height, :width]), _mask(tissue, image), glass)
    return np.asarray(cv2.GaussianBlur(glass, (0, 0), 0.9), np.uint8), tumour


def _blob(rng: Generator, centre: NDArray, radii: NDArray) -> Shape:
    angles = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    reach = 1 + sum(0.14 / n * np.sin(n * angles + rng.uniform(0, 7)) for n in (2, 3, 5))
    return enclosed((centre + radii * np.column_stack([reach * np.cos(angles), reach * np.sin(angles)])).round())


def _mask(shape: Shape, image: Pixels) -> NDArray:
    outlines = [np.array(part.exterior.coords, np.int32) for part in shapely.get_parts(shape)]
    return cv2.fillPoly(np.zeros(image.shape[:2], np.uint8), outlines, 1)


def _painter(image: Pixels, rng: Generator) -> Callable[..., None]:
    def paint(x: float, y: float, long: float, short: float, degrees: float, colour: Colour) -> None:
        shade = np.add(colour, rng.uniform(-12, 12)).tolist()
        cv2.ellipse(image, (round(x), round(y)), (round(long), round(short)), degrees, 0, 360, shade, -1)

    return paint


def _stroma(rng: Generator, width: int, height: int) -> Pixels:
    image = np.asarray(cv2.merge([np.full((height, width), value, np.uint8) for value in (234, 178, 206)]), np.uint8)
    paint, phase = _painter(image, rng), rng.uniform(0, 7)
    kinds = [(500, 45, 2, (222, 146, 186)), (1400, 35, 2, (242, 212, 226)), (2600, 11, 3, (112, 70, 152))]
    for area_each, long, short, colour in kinds:  # fibres, gaps and spindle nuclei, along one flow
        for x, y in rng.uniform(0, (width, height), (width * height // area_each, 2)).tolist():
            paint(x, y, long, short, 55 * (np.sin(x / 420 + phase) + np.cos(y / 350)), colour)
    return image


def _tumour(image: Pixels, rng: Generator, look: Look, bounds: tuple[float, ...]) -> None:
    paint = _painter(image, rng)

    def nucleus(x: float, y: float, degrees: float) -> None:
        radius = rng.uniform(*look.radius)
        paint(x, y, radius * 1.35, radius, degrees, look.nucleus)

    step = 2.25 * look.gland or look.cell
    xs, ys = np.meshgrid(*(np.arange(bounds[axis] - step, bounds[axis + 2] + step, step) for axis in (0, 1)))
    xs[::2] += step / 2
    centres = np.column_stack([xs.ravel(), ys.ravel()]) + rng.normal(0, step / 9, (xs.size, 2))
    if not look.gland:
        image[:] = look.cytoplasm
    for x, y in centres.tolist():
        if look.gland:
            radius = look.gland * rng.uniform(0.75, 1.05)
            paint(x, y, radius, radius, 0, look.cytoplasm)
            paint(x, y, radius * look.lumen, radius * look.lumen * 0.8, rng.uniform(0, 180), _CLEAR)
            for angle in np.arange(0, 2 * np.pi, look.cell / radius):
                ring = radius - rng.uniform(9, 18)
                nucleus(x + ring * np.cos(angle), y + ring * np.sin(angle), np.degrees(angle))
        else:
            if look.clear:
                paint(x, y, look.cell * 0.48, look.cell * 0.42, rng.uniform(0, 180), _CLEAR)
            nucleus(x + rng.normal(0, 3), y + rng.normal(0, 3), rng.uniform(0, 180))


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
