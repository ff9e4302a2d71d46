"""The scanner formats that OpenSlide reads."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np
import openslide
from PIL.ImageCms import ImageCmsProfile, PyCMSError
from tifffile import TiffFile

from ovascope.core.errors import OvascopeError
from ovascope.slides.dicom import dicom_series
from ovascope.slides.scenes import sharpest
from ovascope.slides.source import Level, Pixels, Source, UnreadableTileError, on_white
from ovascope.slides.tiff_page import describe_page, is_plain_jpeg
from ovascope.slides.tiff_tiles import CACHE_BYTES, TiffTiles

_LOSSLESS = (1, 5, 8)  # none, LZW, Deflate
_NDPI_FOCUS_TAG = 65424


def open_scan(path: Path, tiff: TiffFile | None) -> Source:
    scan = OpenSlideSource(path)
    if tiff and scan.vendor == "aperio":
        return _aperio(path, tiff, scan)
    if tiff and scan.vendor == "hamamatsu":
        scan.note_planes(len({page.aspage().tags.valueof(_NDPI_FOCUS_TAG) for page in tiff.pages} - {None}))
    return scan


def _aperio(path: Path, tiff: TiffFile, scan: "OpenSlideSource") -> Source:
    """JPEG and lossless tiles decode several times faster straight from the file, to the same pixels."""
    by_size = defaultdict(list)  # a z-stack has a page of each size for each plane
    for page in (frame.aspage() for frame in tiff.pages):
        if page.is_tiled:
            by_size[page.imagewidth, page.imagelength].append(page)
    levels = [by_size[size] for size in sorted(by_size, reverse=True)]
    count = len(levels[0])
    if count == 1 and not all(is_plain_jpeg(page) or page.compression in _LOSSLESS for page, *_ in levels):
        scan.missing_tiles = describe_page(levels[0][0]).missing_tiles()
        return scan
    planes = [TiffTiles(path, [[describe_page(pages[n % len(pages)])] for pages in levels]) for n in range(count)]
    direct = sharpest(planes)
    own = ("levels", "missing_tiles", "notes")
    vars(direct).update({name: fact for name, fact in scan.facts().items() if name not in own})
    scan.close()
    return direct


class OpenSlideSource(Source):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._handle = handle = _open(path)
        sizes = zip(handle.level_dimensions, handle.level_downsamples, strict=True)
        self.levels = [Level(*size, downsample) for size, downsample in sizes]
        facts = dict(handle.properties)

        def pair(key: str, axes: str = "xy") -> tuple[float, float] | None:
            x, y = (facts.get(key.format(axis)) for axis in axes)
            return (float(x), float(y)) if x and y else None

        self.mpp = pair("openslide.mpp-{}")
        self.objective = float(facts.get("openslide.objective-power", 0)) or None
        self.description = facts.get("openslide.comment", "")
        self.glass_centre_nm = pair("hamamatsu.{}OffsetFromSlideCentre", "XY")
        x, y = pair("openslide.bounds-{}") or (0, 0)
        self.origin = (int(x), int(y))
        self.icc_profile = profile.tobytes() if (profile := _colour_profile(handle)) else None
        self.vendor = facts.get("openslide.vendor")
        self.series = facts.get("openslide.quickhash-1", "")
        self.files = [path]
        if self.vendor == "mirax":  # the pixels are in a folder beside the file
            self.files = sorted(f for f in path.with_suffix("").iterdir() if f.suffix.lower() == ".dat")
        elif self.vendor == "dicom":  # any file of a series stands for the whole, which its identifier names
            self.files = []
            self.companions = tuple(next((files for files in dicom_series(path.parent) if path in files), [path]))
        elif self.vendor == "hamamatsu":  # VMS and VMU name the files that hold their pixels
            named = (path.parent / name for key, name in facts.items() if key.startswith("hamamatsu.ImageFile"))
            self.companions = tuple(file for file in named if file.is_file())
        for key in ("dicom.TotalPixelMatrixFocalPlanes", "hamamatsu.NoLayers", "ventana.Z-layers"):
            self.note_planes(int(facts.get(key) or 1))

    def note_planes(self, count: int) -> None:
        if count > 1:
            self.notes = (f"The file holds {count} focal planes. Only the scanner's own choice of them can be read.",)

    def read(self, level: int, x: int, y: int, width: int, height: int) -> Pixels:
        downsample = self.levels[level].downsample
        region = ((round(x * downsample), round(y * downsample)), level, (width, height))
        try:
            image = self._handle.read_region(*region)
        except openslide.OpenSlideError:
            # One bad tile spoils a handle for good, and it may have been another thread's tile.
            handle = self._reopen()
            try:
                image = handle.read_region(*region)
            except openslide.OpenSlideError as error:
                raise UnreadableTileError(f"{self._path.name} has a damaged tile: {error}") from error
            self._handle = handle
        return on_white(np.asarray(image))

    def _reopen(self) -> openslide.OpenSlide:
        try:
            return _open(self._path)
        except openslide.OpenSlideError as error:
            raise OvascopeError(f"{self._path} can no longer be read. Was it moved or its drive removed?") from error

    def close(self) -> None:
        self._handle.close()


def _open(path: Path) -> openslide.OpenSlide:
    handle = openslide.OpenSlide(path)
    handle.set_cache(openslide.OpenSlideCache(CACHE_BYTES))  # its own is so small that most tiles are decoded twice
    return handle


def _colour_profile(handle: openslide.OpenSlide) -> ImageCmsProfile | None:
    with suppress(OSError, PyCMSError):  # the slide is still of use in the scanner's own colours
        return handle.color_profile
    return None
