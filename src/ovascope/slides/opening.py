"""Finding slide files and choosing a reader for each."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import openslide

from ovascope.core.errors import OvascopeError, refuse
from ovascope.slides.openslide_source import OpenSlideSource
from ovascope.slides.slide import Slide
from ovascope.slides.source import Source

ENDINGS = (
    *(".svs", ".ndpi", ".mrxs", ".scn", ".bif", ".svslide", ".vms", ".vmu", ".czi", ".avs", ".dcm"),
    *(".ome.tiff", ".ome.tif", ".tiff", ".tif"),
)


def open_slide(path: str | Path, mpp: float | None = None) -> Slide:
    """Open a slide. `mpp`, in micrometres per pixel, replaces whatever scale the file states."""
    path = Path(path).absolute()
    if not path.exists():
        raise OvascopeError(f"{path} does not exist. Check the path.")
    return Slide(path, slide_name(path), _open_source(path), mpp)


def _open_source(path: Path) -> Source:
    try:
        return OpenSlideSource(path)
    except openslide.OpenSlideError as error:
        raise OvascopeError(
            f"{path.name} is not a slide that Ovascope can read ({error}). "
            "Choose a whole-slide file such as SVS, NDPI or TIFF, and check that it was copied whole."
        ) from error


def slide_name(path: str | Path) -> str:
    """The file's name less a slide's ending. Other dots stay: TCGA's names hold one."""
    name = Path(path).name
    return next((name[: -len(end)] for end in ENDINGS if name.lower().endswith(end)), name)


def slides_in(folder: Path) -> list[Path]:
    visible = (path for path in sorted(folder.iterdir()) if not path.name.startswith("."))
    return [path for path in visible if path.is_file() and path.name.lower().endswith(ENDINGS)]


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
