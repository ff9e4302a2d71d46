"""Inputs that the tests make for themselves."""

import csv
from functools import cache
from pathlib import Path

import h5py
import numpy as np
import pypdf
import pytest
import shapely
import tifffile

from ovascope.analysis.doubts import decide
from ovascope.annotations.files import write_annotations
from ovascope.annotations.regions import make_region
from ovascope.demo.slides import draw_section
from ovascope.slides.patches import Patches

SHARED = Path(__file__).parents[2] / "shared"
DATA = SHARED / "data"
real_files = pytest.mark.skipif(not DATA.is_dir(), reason="the real test files are not beside the checkout")
CLASSES = ("HGSC", "CC", "MC")


@cache
def section(label="HGSC", width=1536, height=1280, seed=0):
    return draw_section(label, width, height, seed)


def save_slide(path, pixels, mpp=0.5, levels=(1, 4), compression="jpeg", facts=None):
    """An Aperio-style pyramid, which OpenSlide opens."""
    path.parent.mkdir(parents=True, exist_ok=True)
    description = "Aperio-style\n" + (facts or (f"|MPP = {mpp}" if mpp else ""))
    with tifffile.TiffWriter(path) as tiff:
        for step in levels:
            level = pixels[::step, ::step]
            tiff.write(level, tile=(240, 240), compression=compression, description=description, metadata=None)
    return path


def drawn_slide(path, label="HGSC", seed=100, size=(1536, 1280), outline=False):
    pixels, tumour = section(label, *size, seed)
    save_slide(path, pixels)
    if outline:
        write_annotations([make_region(tumour, "Tumor")], path.with_suffix(".geojson"))
    return path


def damage_tiles(path, numbers):
    """Garble the middle of level-0 tiles, and leave their first and last markers."""
    with tifffile.TiffFile(path) as tiff:
        places = [(tiff.pages[0].dataoffsets[n], tiff.pages[0].databytecounts[n]) for n in numbers]
    with path.open("r+b") as file:
        for start, size in places:
            file.seek(start + size // 2)
            file.write(b"\xff\xd9" * (size // 8))


def grid(columns, rows, size=256):
    return Patches(np.argwhere(np.ones((rows, columns)))[:, ::-1] * size, size)


def box(x0, y0, x1, y1, label="Tumor"):
    return make_region(shapely.box(x0, y0, x1, y1), label)


def decision_of(model, bag):
    return decide(model, bag, model.predict(bag))


def write_table(path, rows, header=("slide_id", "label")):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def read_table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def trident_file(path, features, corners=None, size=256, encoder="other"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.create_dataset("features", data=features.astype(np.float32)).attrs["encoder"] = encoder
        coords = file.create_dataset(
            "coords", data=grid(6, 100).corners[: len(features)] if corners is None else corners
        )
        coords.attrs.update(patch_size=256, patch_size_level0=size, target_magnification=20)
    return path


def feature_cohort(folder, labels, extractors=("a",), signal=3.0, seed=0):
    """Bags of noise whose first two rows of patches, outlined as Tumor, carry their class."""
    rng, classes = np.random.default_rng(seed), sorted(set(labels))
    (folder / "outlines").mkdir(parents=True, exist_ok=True)
    for number, label in enumerate(labels):
        write_annotations([box(0, 0, 1536, 512)], folder / "outlines" / f"s{number:02}.geojson")
        for extractor in extractors:
            features = rng.normal(size=(30, 16))
            features[:12, classes.index(label)] += signal
            trident_file(folder / extractor / f"s{number:02}.h5", features)
    return write_table(folder / "labels.csv", [(f"s{number:02}", label) for number, label in enumerate(labels)])


def pdf_pages(path):
    return [" ".join(page.extract_text().split()) for page in pypdf.PdfReader(path).pages]
