"""Finding slide files, and opening them."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ovascope.core.errors import OvascopeError, refuse
from ovascope.core.files import printable
from ovascope.slides.dicom import dicom_files, dicom_series
from ovascope.slides.isolation import label_isolated, open_isolated
from ovascope.slides.pyramid import with_cached_pyramid
from ovascope.slides.slide import Slide
from ovascope.slides.source import Pixels

_TIFF, _FLAT = (".ome.tiff", ".ome.tif", ".tiff", ".tif", ".btf"), (".png", ".jpg", ".jpeg")
_SCANNERS = (".svs", ".ndpi", ".mrxs", ".scn", ".bif", ".svslide", ".vms", ".vmu", ".czi", ".avs", ".dcm")
_INDEXES = (".mrxs", ".dcm", ".vms", ".vmu")  # their pixels are in other files
ENDINGS = (*_SCANNERS, *_TIFF, *_FLAT)
MASK_MARKS = ("_mask", "-mask", ".mask")
MOST_PIXELS, LONGEST_SIDE = 200e9, 1_000_000


def open_slide(path: str | Path, mpp: float | None = None) -> Slide:
    """Open a slide. `mpp`, in micrometres per pixel, replaces whatever scale the file states."""
    path = Path(path).absolute()
    if not path.exists():
        target = f" is a link to {path.readlink()}, which" if path.is_symlink() else ""
        raise OvascopeError(f"{path}{target} does not exist. Check the path.")
    if not (path.is_file() or path.is_dir()):
        raise OvascopeError(f"{path} is a pipe or a device, not a file. Copy the slide to a drive.")
    source = open_isolated(_main_file(path))
    width, height, _ = source.levels[0]
    if width * height > MOST_PIXELS or max(width, height) > LONGEST_SIDE:
        source.close()
        raise OvascopeError(
            f"{path.name} claims {width:,} x {height:,} pixels. The limits are {MOST_PIXELS / 1e9:g} gigapixels "
            f"and {LONGEST_SIDE:,} a side; check that the file is not damaged."
        )
    return with_cached_pyramid(Slide(path, slide_name(path), source, mpp))


def read_label(slide: Slide) -> Pixels | None:
    """The scanner's photograph of the label, or else of the whole glass. It may name the patient."""
    slide.require_unchanged()
    return label_isolated(_main_file(slide.path))


def _main_file(path: Path) -> Path:
    """A folder stands for its one DICOM series."""
    if not path.is_dir():
        return path
    series = dicom_series(path)
    if len(series) != 1:
        raise OvascopeError(f"{path} is a folder that holds {len(series)} DICOM slides. Choose one slide's file.")
    return series[0][0]


def stored_bytes(path: Path) -> int | None:
    """None for a slide of several files."""
    return path.stat().st_size if path.is_file() and path.suffix.lower() not in _INDEXES else None


def slide_name(path: str | Path) -> str:
    """The file's name less a slide's ending. Other dots stay: TCGA's names hold one."""
    name = printable(Path(path).name)
    return next((name[: -len(end)] for end in ENDINGS if name.lower().endswith(end)), name)


def slides_in(folder: Path) -> list[Path]:
    """Files that are slides, and DICOM series, which go by their folder's name if they have it to themselves.

    A link to a slide that is gone is listed too, so that opening it tells of that.
    """
    entries = [path for path in sorted(folder.iterdir()) if not path.name.startswith(".")]
    files = [p for p in entries if not p.is_dir() and p.name.lower().endswith(ENDINGS) and p.suffix.lower() != ".dcm"]
    scans = {slide_name(file) for file in files if file.suffix.lower() not in _FLAT}
    # A picture that is named after a scan is its thumbnail or its mask.
    slides = [f for f in files if not (is_mask_name(f) or (f.suffix.lower() in _FLAT and slide_name(f) in scans))]
    slides += [path for path in entries if not path.exists() and path.suffix.lower() in (".dcm", "")]
    series = dicom_series(folder)
    listed = {parent for members in series for parent in members[0].parents}
    nested = [path for path in entries if path.is_dir() and path not in listed and _holds_dicom(path)]
    if len(series) == 1 and not slides:
        return sorted([folder, *nested])
    return sorted(slides + nested + [members[0] for members in series])


def _holds_dicom(folder: Path) -> bool:
    with suppress(PermissionError):  # such as a drive's lost+found
        return bool(dicom_files(folder))
    return False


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
