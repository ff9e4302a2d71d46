"""OME-TIFF, and tiled or plain TIFF: which of a file's images are the slide."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from defusedxml import ElementTree
from tifffile import PHOTOMETRIC, TiffFile, TiffPage, TiffPageSeries

from ovascope.slides.scenes import Scenes, same_picture, sharpest
from ovascope.slides.source import Source
from ovascope.slides.tiff_page import describe_page
from ovascope.slides.tiff_tiles import TiffTiles

_UM_PER_TIFF_UNIT = {2: 25_400.0, 3: 10_000.0, 4: 1_000.0, 5: 1.0}
_UM_PER_OME_UNIT = {"µm": 1.0, "μm": 1.0, "um": 1.0, "nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6}
_PHOTOGRAPH = re.compile(r"(?<![a-z])(label|macro|overview|thumbnail|preview)( ?image)?$", re.IGNORECASE)
_COARSEST_SCENE_MPP = 1.0
_MOST_PHOTOGRAPH_PIXELS = 16e6
_COLOUR = (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.PALETTE)


class _Image(NamedTuple):
    series: TiffPageSeries
    name: str
    mpp: tuple[float, float] | None

    @property
    def pixels(self) -> int:
        return self.series.keyframe.imagewidth * self.series.keyframe.imagelength


def open_tiff(path: Path, file: TiffFile) -> Source:
    images = sorted(_images(file), key=lambda image: -image.pixels)
    main, *others = [image for image in images if not _PHOTOGRAPH.search(image.name)] or images[:1]
    levels = _pyramid(file, main.series)
    scenes = _scenes(path, main, levels)
    left_out = 0
    for image in others:
        if any(image.series is level for level in levels):
            continue
        if _may_be_scene(image, main):
            image = image._replace(mpp=image.mpp or main.mpp)
            levels += (own := _pyramid(file, image.series, taken=levels))
            scenes += [new for new in _scenes(path, image, own) if not any(same_picture(s, new) for s in scenes)]
        else:
            left_out += 1
    source = scenes[0] if len(scenes) == 1 else Scenes(scenes)
    source.objective = _objective(file)
    if left_out:
        source.notes += (f"{left_out} other image(s) in the file are too small or coarse for scans, and are left out.",)
    return source


def _images(file: TiffFile) -> list[_Image]:
    """An OME-TIFF may also describe images that lie in other files. Those are slides of their own."""
    described = ElementTree.fromstring(file.ome_metadata).findall("{*}Image") if file.ome_metadata else []
    images = []
    for series in file.series:
        page, name = series.keyframe, series.name
        mpp = _resolution(page)
        for element in described:  # in the order of the series, which leave out any image that cannot be read
            pixels = element.find("{*}Pixels")
            if (pixels.get("SizeX"), pixels.get("SizeY")) == (str(page.imagewidth), str(page.imagelength)):
                mpp = _ome_scale(pixels.attrib) or mpp
                described.remove(element)
                break
        if any(one is not None and one.parent is file for one in series.pages):
            images.append(_Image(series, name or page.description[:40], mpp))
    return images


def _may_be_scene(image: _Image, main: _Image) -> bool:
    """A label may show the patient's name, so an image must look like a scan to be taken for one."""
    if image.series.keyframe.photometric not in _COLOUR:
        return False
    if image.mpp and main.mpp and max(main.mpp) <= _COARSEST_SCENE_MPP:
        return max(image.mpp) <= _COARSEST_SCENE_MPP
    stored_alike = image.series.keyframe.is_tiled == main.series.keyframe.is_tiled
    return stored_alike and image.pixels >= min(main.pixels / 4, _MOST_PHOTOGRAPH_PIXELS)


def _scenes(path: Path, image: _Image, levels: list[TiffPageSeries]) -> list[Source]:
    """A series of several pictures holds the focal planes of one scene, or scenes of one size."""
    first = image.series.keyframe
    if first.photometric == PHOTOMETRIC.YCBCR and first.compression not in (6, 7, 33003, 33005, 34712):
        raise ValueError("it holds YCbCr outside JPEG")
    stacks: dict[int, list[Source]] = defaultdict(list)
    for pages in _pictures(levels):
        picture = TiffTiles(path, [[describe_page(page) for page in channels] for channels in pages])
        picture.colour, picture.mpp = first.photometric in _COLOUR, image.mpp
        picture.description, picture.icc_profile = first.description, first.iccprofile
        alike = (n for n, stack in stacks.items() if "Z" in image.series.axes or same_picture(stack[0], picture))
        stacks[next(alike, len(stacks))].append(picture)
    return [sharpest(stack) for stack in stacks.values()]


def _pictures(levels: list[TiffPageSeries]) -> list[list[list[TiffPage]]]:
    """Pages by picture, level and channel. Of a stack of channels, which can only be viewed, the first three."""
    first = levels[0].keyframe
    pages = [[page for page in level.pages if page is not None and page.parent is first.parent] for level in levels]
    if first.photometric not in _COLOUR:
        channels = 3 if first.samplesperpixel == 1 and "C" in levels[0].axes else 1
        return [[level[:channels] for level in pages]]
    return [[[level[n]] for level in pages if len(level) == len(pages[0])] for n in range(len(pages[0]))]


def _pyramid(file: TiffFile, series: TiffPageSeries, taken: list[TiffPageSeries] | None = None) -> list[TiffPageSeries]:
    """tifffile finds levels that shrink by 2, 3 or 4. Any other smaller tiled copy is a level too."""
    full, levels = series.keyframe, list(series.levels)
    for other in (level for one in file.series if one is not series and not file.is_ome for level in one.levels):
        page = other.keyframe
        same_shape = abs(page.imagewidth * full.imagelength - page.imagelength * full.imagewidth) < 2 * full.imagewidth
        free = not any(other is level for level in taken or ())
        if free and page.is_tiled and same_shape and page.imagewidth < full.imagewidth and other.axes == series.axes:
            levels.append(other)
    return sorted(levels, key=lambda level: -level.keyframe.imagewidth)


def _ome_scale(pixels: dict[str, str]) -> tuple[float, float] | None:
    across, down = (
        float(pixels.get(f"PhysicalSize{axis}", 0))
        * _UM_PER_OME_UNIT.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"), 0)
        for axis in "XY"
    )
    return (across, down or across) if across else None


def _objective(file: TiffFile) -> float | None:
    objectives = ElementTree.fromstring(file.ome_metadata).iterfind(".//{*}Objective") if file.ome_metadata else ()
    powers = {objective.get("NominalMagnification") for objective in objectives} - {None}
    return float(powers.pop()) if len(powers) == 1 else None


def _resolution(page: TiffPage) -> tuple[float, float] | None:
    um, (across, down) = _UM_PER_TIFF_UNIT.get(page.resolutionunit), page.resolution
    return (um / across, um / down) if um and across and down else None
