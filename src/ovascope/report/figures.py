"""Pictures of a slide and its heatmaps. Drawn with OpenCV, which is quick and safe in threads."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import cv2
import matplotlib
import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from ovascope.analysis.alignment import Heatmap
from ovascope.annotations.regions import Region
from ovascope.core.progress import finish
from ovascope.slides.overview import thumbnail
from ovascope.slides.patches import Patches
from ovascope.slides.slide import Slide
from ovascope.slides.source import Pixels, UnreadableTileError
from ovascope.slides.tiling import read_patch
from ovascope.slides.tissue import black_as_glass

COLOUR_MAP = "viridis"  # readable with any colour vision, and unlike H&E
FONTS = Path(matplotlib.get_data_path(), "fonts", "ttf")
_FOOT = 64
_INK = (40, 40, 40)


class Canvas:
    """A slide's overview, to draw on. It never holds the label or the macro photograph."""

    def __init__(self, pixels: Pixels, width: int, height: int, mpp: float | None) -> None:
        self._pixels, self._mpp = pixels, mpp
        self._scale = np.array([pixels.shape[1] / width, pixels.shape[0] / height])

    @classmethod
    def of(cls, slide: Slide, side: int = 1000) -> "Canvas":
        return cls(black_as_glass(finish(thumbnail(slide, side))), slide.width, slide.height, slide.mpp)

    @classmethod
    def blank(cls, patches: Patches, side: int = 1000) -> "Canvas":
        """For features without their slide: the patches in grey."""
        width, height = (patches.corners.max(axis=0) + patches.size + patches.corners.min(axis=0).clip(0)).tolist()
        down, across = (max(1, round(length * side / max(width, height))) for length in (height, width))
        canvas = cls(np.full((down, across, 3), 255, np.uint8), width, height, None)
        canvas._pixels[~np.isnan(canvas._spread(patches, np.ones(len(patches))))] = 215
        return canvas

    def draw(self, regions: Sequence[Region], heat: Heatmap | None = None) -> bytes:
        image = self._pixels.copy()
        if heat is not None:
            values = self._spread(heat.patches, heat.values)
            known = ~np.isnan(values)
            image[known] = 0.3 * image[known] + 0.7 * heat_colours(values[known])
        for region in regions:
            rings = shapely.get_rings(shapely.get_parts(region.shape))
            lines = [np.rint((np.asarray(ring.coords) * self._scale - 0.5) * 16).astype(np.int32) for ring in rings]
            cv2.polylines(image, lines, True, (255, 255, 255), 7, cv2.LINE_AA, shift=4)
            cv2.polylines(image, lines, True, region.colour, 4, cv2.LINE_AA, shift=4)
        spare = max(0, 700 - image.shape[1])  # a narrow slide still needs room for both bars
        image = np.pad(image, ((0, _FOOT), (spare // 2, spare - spare // 2), (0, 0)), constant_values=255)
        self._scale_bar(image)
        if heat is not None:
            _colour_bar(image)
        return jpeg(image)

    def _spread(self, patches: Patches, values: NDArray) -> NDArray[np.float32]:
        """The value under the centre of each of the picture's pixels."""
        raster = patches.raster(values)
        padded = np.pad(raster.values, 1, constant_values=np.nan)
        rows, columns = (
            (np.floor(((np.arange(count) + 0.5) / scale - start) / raster.cell).astype(int) + 1).clip(0, limit - 1)
            for count, scale, start, limit in zip(
                self._pixels.shape[:2], self._scale[::-1], (raster.y, raster.x), padded.shape, strict=True
            )
        )
        return padded[np.ix_(rows, columns)]

    def _scale_bar(self, image: Pixels) -> None:
        if self._mpp:
            per_um = self._scale[0] / self._mpp
            um = max(n * 10**p for n in (1, 2, 5) for p in range(6) if n * 10**p * per_um < 180 or n * 10**p == 1)
            y, end = len(image) - _FOOT // 2, 4 + round(um * per_um)
            cv2.rectangle(image, (4, y - 3), (end, y + 3), _INK, -1)
            _write(image, f"{um / 1000:g} mm" if um >= 1000 else f"{um} µm", end + 10)


def heat_colours(values: NDArray) -> NDArray[np.uint8]:
    return matplotlib.colormaps[COLOUR_MAP](values, bytes=True)[..., :3]


def _colour_bar(image: Pixels) -> None:
    y, right = len(image) - _FOOT // 2, image.shape[1] - 80
    image[y - 11 : y + 11, right - 220 : right] = heat_colours(np.linspace(0, 1, 220))
    _write(image, "low", right - 280)
    _write(image, "high", right + 10)


def _write(image: Pixels, text: str, x: int) -> None:
    foot = Image.fromarray(image[-_FOOT:])
    ImageDraw.Draw(foot).text((x, _FOOT // 2), text, _INK, ImageFont.truetype(FONTS / "DejaVuSans.ttf", 26), "lm")
    image[-_FOOT:] = np.asarray(foot)


def jpeg(image: Pixels) -> bytes:
    return cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()


def hottest(heat: NDArray, count: int) -> list[int]:
    return list(np.argsort(-heat, kind="stable")[:count].tolist())


def patch_pictures(slide: Slide, patches: Patches, rows: Sequence[int]) -> dict[int, Pixels]:
    """Read from top to bottom, so that a flat image is decoded only once."""
    pictures = {}
    for row in sorted(set(rows), key=lambda row: patches.corners[row, 1]):
        with suppress(UnreadableTileError):  # imported patches may lie on a damaged tile
            x, y = patches.corners[row].tolist()
            pictures[row] = slide.true_colours(read_patch(slide, x, y, patches.size))
    return pictures
