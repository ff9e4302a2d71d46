"""Slides that a model should refuse, made from slides that it should take."""

from pathlib import Path

import cv2
import tifffile

from ovascope import open_slide
from ovascope.demo.drawing import LOOKS, draw_section


def save(path: Path, pixels, mpp: float = 0.5) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    description = f"Aperio-style\n|MPP = {mpp}"
    tifffile.imwrite(path, pixels, tile=(256, 256), compression="jpeg", description=description, metadata=None)


def write_altered(slides: list[Path], out: Path) -> None:
    for number, path in enumerate(slides):
        with open_slide(path) as slide:
            pixels = slide.source.read(0, 0, 0, slide.width, slide.height)
        save(out / "blurred" / path.name, cv2.GaussianBlur(pixels, (0, 0), 3))
        y, x = slide.height // 2, slide.width // 2
        middle = pixels[y - 160 : y + 160, x - 192 : x + 192]
        save(out / "magnified" / path.name, cv2.resize(middle, None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC))
        save(out / "synthetic" / path.name, draw_section(list(LOOKS)[number % 5], 1792, 1536, 500 + number)[0])
