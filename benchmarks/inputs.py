"""The same tissue in other formats: SLIDE FOLDER. SLIDE is a 20x scan."""

import sys
from pathlib import Path

import numpy as np
import pyvips
import tifffile

from ovascope import open_slide
from ovascope.slides.slide import Slide
from ovascope.slides.source import Box

TILE = 240  # so that patches and file tiles do not line up
JPEG = {"compression": "jpeg", "compressionargs": {"level": 85}}
JPEG_2000 = {"compression": 33005, "compressionargs": {"level": 38, "codecformat": "j2k"}}  # level is PSNR


def tiles(slide: Slide, height: int, width: int):
    step = slide.width / width
    for top in range(0, height, TILE):
        rows = min(TILE, height - top)
        band = np.full((TILE, width + TILE, 3), 255, np.uint8)
        band[:rows, :width] = slide.read(Box(0, top * step, slide.width, rows * step), width, rows)
        yield from (band[:, left : left + TILE] for left in range(0, width, TILE))


def write_scan(slide: Slide, path: Path, power: int, codec: dict) -> None:
    """Levels in steps of four, as Aperio's are: a 40x scan has none at 20x."""
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for reduction in (1, 4, 16):
            height, width = (side * power // 20 // reduction for side in (slide.height, slide.width))
            facts = {"description": f"Aperio-style\n|AppMag = {power}|MPP = {10 / power}", "metadata": None}
            layout = {"shape": (height, width, 3), "dtype": np.uint8, "tile": (TILE, TILE), "photometric": "rgb"}
            tiff.write(tiles(slide, height, width), **layout, **facts, **codec)


def write_png(slide: Slide, path: Path) -> None:
    image = pyvips.Image.new_from_array(slide.source.read(0, 0, 0, slide.width, slide.height))
    image.copy(xres=2000, yres=2000).pngsave(str(path), compression=3, filter="paeth")  # pixels a millimetre


if __name__ == "__main__":
    slide, folder = open_slide(sys.argv[1]), Path(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    write_scan(slide, folder / f"{slide.name}-40x.svs", 40, JPEG)
    write_scan(slide, folder / f"{slide.name}-jpeg2000.svs", 20, JPEG_2000)
    write_png(slide, folder / f"{slide.name}-flat.png")
