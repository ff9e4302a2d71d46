"""Finding slide files and choosing a reader for each."""

import struct
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import openslide

from ovascope.core.errors import OvascopeError, refuse
from ovascope.core.files import head
from ovascope.slides.openslide_source import OpenSlideSource
from ovascope.slides.pyramid import with_cached_pyramid
from ovascope.slides.slide import Slide
from ovascope.slides.source import Source
from ovascope.slides.tiff_source import TiffSource

_TIFF, _FLAT = (".ome.tiff", ".ome.tif", ".tiff", ".tif", ".btf"), (".png", ".jpg", ".jpeg")
_SCANNERS = (".svs", ".ndpi", ".mrxs", ".scn", ".bif", ".svslide", ".vms", ".vmu", ".czi", ".avs", ".dcm")
ENDINGS = (*_SCANNERS, *_TIFF, *_FLAT)
MASK_MARKS = ("_mask", "-mask", ".mask")
MOST_PIXELS, LONGEST_SIDE = 200e9, 1_000_000


def open_slide(path: str | Path, mpp: float | None = None) -> Slide:
    """Open a slide. `mpp`, in micrometres per pixel, replaces whatever scale the file states."""
    path = Path(path).absolute()
    if not path.exists():
        raise OvascopeError(f"{path} does not exist. Check the path.")
    try:
        source = _open_source(_dicom_file(path) if path.is_dir() else path)
    except (openslide.OpenSlideError, ValueError, LookupError, SyntaxError, struct.error) as error:
        raise OvascopeError(
            f"{path.name} is not a slide that Ovascope can read ({error}). "
            "Choose a whole-slide file such as SVS, NDPI or TIFF, and check that it was copied whole."
        ) from error
    width, height, _ = source.levels[0]
    if width * height > MOST_PIXELS or max(width, height) > LONGEST_SIDE:
        source.close()
        raise OvascopeError(
            f"{path.name} claims {width:,} x {height:,} pixels. The limits are {MOST_PIXELS / 1e9:g} gigapixels "
            f"and {LONGEST_SIDE:,} a side; check that the file is not damaged."
        )
    return with_cached_pyramid(Slide(path, slide_name(path), source, mpp))


def _open_source(path: Path) -> Source:
    start = head(path, 4)
    vendor = openslide.OpenSlide.detect_format(path)
    # OpenSlide's plain TIFF reader knows neither OME's scale nor its pyramids, and shows grey as colour.
    if start[:2] in (b"II", b"MM") and vendor in (None, "generic-tiff"):
        return TiffSource(path)
    if vendor is None and start.startswith((b"\x89PNG", b"\xff\xd8")) and path.suffix.lower() != ".mrxs":
        from ovascope.slides.flat_source import FlatSource  # libvips is slow to load

        return FlatSource(path)
    return OpenSlideSource(path)


def _dicom_series(folder: Path) -> list[Path]:
    """One file of each DICOM slide in `folder`."""
    series: dict[str, Path] = {}
    for file in sorted(folder.iterdir()):
        if file.is_file() and file.suffix.lower() in (".dcm", "") and head(file, 132)[128:] == b"DICM":
            try:
                with openslide.OpenSlide(file) as handle:
                    series.setdefault(handle.properties["openslide.quickhash-1"], file)
            except openslide.OpenSlideError:
                series[file.name] = file  # listed, so that the failure is told when it is opened
    return list(series.values())


def _dicom_file(folder: Path) -> Path:
    series = _dicom_series(folder)
    if len(series) != 1:
        raise OvascopeError(f"{folder} is a folder that holds {len(series)} DICOM slides. Choose one slide's file.")
    return series[0]


def slide_name(path: str | Path) -> str:
    """The file's name less a slide's ending. Other dots stay: TCGA's names hold one."""
    name = Path(path).name
    return next((name[: -len(end)] for end in ENDINGS if name.lower().endswith(end)), name)


def slides_in(folder: Path) -> list[Path]:
    """Files that are slides, and DICOM series, which go by their folder's name if they have it to themselves."""
    entries = [path for path in sorted(folder.iterdir()) if not path.name.startswith(".")]
    files = [p for p in entries if p.is_file() and p.name.lower().endswith(ENDINGS) and p.suffix.lower() != ".dcm"]
    scans = {slide_name(file) for file in files if file.suffix.lower() not in _FLAT}
    # A picture that is named after a scan is its thumbnail or its mask.
    slides = [f for f in files if not (is_mask_name(f) or (f.suffix.lower() in _FLAT and slide_name(f) in scans))]
    series = _dicom_series(folder)
    nested = [p for p in entries if p.is_dir() and any(p.glob("*.[dD][cC][mM]"))]
    return sorted(slides + nested + ([folder] if len(series) == 1 and not slides else series))


def is_mask_name(path: Path) -> bool:
    return path.stem.lower().endswith(MASK_MARKS)


def list_slides(paths: Iterable[Path]) -> list[Path]:
    """The slides that `paths` stand for. Outputs are named after slides, so no two may share a name."""
    slides: dict[Path, None] = {}
    problems = []
    for path in paths:
        found = slides_in(path) if path.is_dir() else [path]
        if not found:
            problems.append(f"{path} holds no slides. Give the folder that holds the slide files themselves.")
        slides.update(dict.fromkeys(slide.absolute() for slide in found))
    by_name = defaultdict(list)
    for slide in slides:
        by_name[slide_name(slide).casefold()].append(str(slide))
    for same in by_name.values():
        if len(same) > 1:
            problems.append(f"{' and '.join(same)} have one name. Rename one, or run them apart.")
    refuse(problems)
    return list(slides)
