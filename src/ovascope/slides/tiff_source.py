"""OME-TIFF, and tiled or plain TIFF."""

from pathlib import Path

import numpy as np
import tifffile
from defusedxml import ElementTree
from tifffile import PHOTOMETRIC, TiffPage, TiffPageSeries

from ovascope.slides.source import Level, Pixels, Source
from ovascope.slides.tiff_tiles import MOST_SEGMENT_BYTES, TiffTiles, segment_shape

_UM_PER_TIFF_UNIT = {2: 25_400.0, 3: 10_000.0, 4: 1_000.0, 5: 1.0}
_UM_PER_OME_UNIT = {"µm": 1.0, "μm": 1.0, "um": 1.0, "nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6}


class TiffSource(Source):
    def __init__(self, path: Path) -> None:
        self._tiles = tiles = TiffTiles(path)
        try:
            self._describe(tiles.file)
        except BaseException:
            tiles.close()
            raise
        self.files = [path]

    def _describe(self, file: tifffile.TiffFile) -> None:
        # The largest image is the slide; the others are its label and its macro photograph.
        series = max(file.series, key=lambda one: one.keyframe.imagewidth * one.keyframe.imagelength)
        first = series.keyframe
        self._tiles.levels = [_channels(level) for level in _pyramid(file, series)]
        sizes = [(pages[0].keyframe.imagewidth, pages[0].keyframe.imagelength) for pages in self._tiles.levels]
        self.levels = [Level(w, h, (sizes[0][0] / w + sizes[0][1] / h) / 2) for w, h in sizes]
        if any(_end(page) > file.filehandle.size for pages in self._tiles.levels for page in pages):
            raise ValueError("it is cut short")
        if (
            np.prod(segment_shape(first), dtype=float) * first.nbytes / first.imagewidth / first.imagelength
            > MOST_SEGMENT_BYTES
        ):
            raise ValueError("one compressed strip of it is over 1 GB; save it with tiles")
        self.colour = first.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.PALETTE)
        if first.photometric == PHOTOMETRIC.YCBCR and first.compression not in (6, 7, 33003, 33005, 34712):
            raise ValueError("it holds YCbCr outside JPEG")
        self.sequential = not first.is_tiled
        self.description = first.description
        self.mpp = _resolution(first)
        if file.ome_metadata:
            self._read_ome(file.ome_metadata, first)
        if first.dtype != np.uint8:
            self._tiles.white = self._white()

    def _read_ome(self, text: str, page: TiffPage) -> None:
        root = ElementTree.fromstring(text)
        for pixels in root.iterfind(".//{*}Pixels"):
            if pixels.get("SizeX") == str(page.imagewidth) and pixels.get("PhysicalSizeX"):
                across, down = (
                    float(pixels.get(f"PhysicalSize{axis}", 0))
                    * _UM_PER_OME_UNIT.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"), 0)
                    for axis in "XY"
                )
                self.mpp = (across, down or across)
        powers = {objective.get("NominalMagnification") for objective in root.iterfind(".//{*}Objective")} - {None}
        self.objective = float(powers.pop()) if len(powers) == 1 else None

    def _white(self) -> float:
        """Cameras fill 10, 12 or 16 of a sample's bits, and the file seldom says which."""
        level = len(self.levels) - 1
        width, height, _ = self.levels[level]
        rows = [self._tiles.samples(level, 0, y, width, 1) for y in range(0, height, max(1, height // 8))]
        brightest = float(np.nanmax(rows))
        return 2.0 ** np.ceil(np.log2(brightest + 1)) - 1 if brightest > 1 else 1.0

    def read(self, level: int, x: int, y: int, width: int, height: int) -> Pixels:
        return self._tiles.read(level, x, y, width, height)

    def close(self) -> None:
        self._tiles.close()


def _pyramid(file: tifffile.TiffFile, series: TiffPageSeries) -> list[TiffPageSeries]:
    """tifffile finds levels that shrink by 2, 3 or 4. Any other smaller tiled copy is a level too."""
    full, levels = series.keyframe, list(series.levels)
    for other in (level for one in file.series if one is not series and not file.is_ome for level in one.levels):
        page = other.keyframe
        same_shape = abs(page.imagewidth * full.imagelength / full.imagewidth - page.imagelength) < 2
        if page.is_tiled and same_shape and page.imagewidth < full.imagewidth and other.axes == series.axes:
            levels.append(other)
    return sorted(levels, key=lambda level: -level.keyframe.imagewidth)


def _channels(level: TiffPageSeries) -> list[TiffPage | tifffile.TiffFrame]:
    """Of a stack of colour images, the first; of a stack of channels, the first three."""
    pages = [page for page in level.pages[:3] if page is not None]
    return pages if level.keyframe.samplesperpixel == 1 and "C" in level.axes else pages[:1]


def _end(page: TiffPage | tifffile.TiffFrame) -> int:
    return int(np.add(page.dataoffsets, page.databytecounts).max())


def _resolution(page: TiffPage) -> tuple[float, float] | None:
    um, (across, down) = _UM_PER_TIFF_UNIT.get(page.resolutionunit), page.resolution
    return (um / across, um / down) if um and across and down else None
