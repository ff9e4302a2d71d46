"""Reading, writing and finding annotation files."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import shapely
import shapely.affinity

from ovascope.annotations.geojson import MARK, parse_geojson, to_collection, to_feature
from ovascope.annotations.regions import Annotations, Region
from ovascope.core.errors import OvascopeError
from ovascope.core.files import decode, head, protect, write_bytes
from ovascope.slides.slide import Slide

ENDINGS = (".geojson", ".json")


def read_annotations(path: str | Path, slide: Slide | None = None) -> Annotations:
    """The regions in an annotation file, in level-0 pixels. With `slide`, they are checked against it."""
    path = Path(path)
    if not path.is_file():
        raise OvascopeError(f"{path} does not exist. Check the path of the annotations.")
    left_out: Counter[str] = Counter()
    try:
        found = list(parse_geojson(json.loads(decode(path.read_bytes())), left_out))
    except (
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        RecursionError,
        shapely.errors.GEOSException,
    ) as error:
        raise OvascopeError(f"{path.name} is not an annotation file that Ovascope can read ({error}).") from error
    if slide:
        found = _shifted(found, *slide.source.origin)
    regions = tuple(region for region in found if region.shape.area > 0)
    left_out["empty outline"] += len(found) - len(regions)
    notes = []
    if counts := [f"{count} {kind}{'s' * (count > 1)}" for kind, count in left_out.items() if count]:
        notes.append(f"Left out of {path.name}, since they are not regions: {', '.join(counts)}.")
    if slide and (outside := _count_outside(regions, slide)):
        notes.append(
            f"{outside} of the {len(regions)} regions in {path.name} lie outside the slide. "
            "The file probably belongs to another slide."
        )
    return Annotations(regions, tuple(notes))


def _count_outside(regions: Iterable[Region], slide: Slide) -> int:
    image = shapely.box(0, 0, slide.width, slide.height)
    return sum(region.shape.intersection(image).area < region.shape.area / 2 for region in regions)


def _shifted(regions: Iterable[Region], x: int, y: int) -> list[Region]:
    return [replace(r, shape=shapely.affinity.translate(r.shape, x, y)) if x or y else r for r in regions]


def write_annotations(regions: Iterable[Region], path: Path, slide: Slide | None = None) -> None:
    """Write GeoJSON that QuPath opens."""
    protect([path], lambda file: MARK["generator"] in head(file).decode(errors="ignore"))
    x, y = slide.source.origin if slide else (0, 0)
    write_bytes(path, to_collection(map(to_feature, _shifted(regions, -x, -y))))


def find_annotations(folder: Path, slide_name: str, slide_file: str = "") -> Path | None:
    """The annotation file in `folder` that is named after a slide. Ovascope's reports are passed over."""
    stems = {stem.casefold() for stem in (slide_name, slide_file) if stem}
    files = {file.name.casefold(): file for file in folder.iterdir()}
    named = (files.get(stem + ending) for ending in ENDINGS for stem in sorted(stems))
    return next((file for file in named if file and b'"ovascope-result"' not in head(file)), None)
