"""Choosing the reader for a file. This runs only in a reader's process."""

from contextlib import ExitStack, suppress
from pathlib import Path

import openslide
import tifffile

from ovascope.core.errors import OvascopeError
from ovascope.core.files import head
from ovascope.slides.openslide_source import open_scan
from ovascope.slides.source import Source
from ovascope.slides.tiff_source import open_tiff

_MOST_CHECKED_PAGES = 1000


def open_source(path: Path) -> Source:
    try:
        return _open(path)
    except OvascopeError:
        raise
    except Exception as error:  # a parser can fail in any way on a bad file
        if isinstance(error, OSError) and error.filename:
            raise
        raise OvascopeError(
            f"{path.name} is not a slide that Ovascope can read ({error}). "
            "Choose a whole-slide file such as SVS, NDPI or TIFF, and check that it was copied whole."
        ) from error


def _open(path: Path) -> Source:
    start = head(path, 4)
    with ExitStack() as stack:
        tiff = None
        if start[:2] in (b"II", b"MM"):
            with suppress(tifffile.TiffFileError):  # OpenSlide may still know it
                tiff = stack.enter_context(tifffile.TiffFile(path))
                _refuse_ring(tiff)
        vendor = openslide.OpenSlide.detect_format(path)
        # OpenSlide's plain TIFF reader knows neither OME's scale nor its pyramids, and shows grey as colour.
        if tiff and vendor in (None, "generic-tiff"):
            return open_tiff(path, tiff)
        if vendor is None and start.startswith((b"\x89PNG", b"\xff\xd8")) and path.suffix.lower() != ".mrxs":
            from ovascope.slides.flat_source import FlatSource  # libvips is slow to load

            return FlatSource(path)
        return open_scan(path, tiff)


def _refuse_ring(tiff: tifffile.TiffFile) -> None:
    """Readers would go round it for ever."""
    seen = set()
    for _, page in zip(range(_MOST_CHECKED_PAGES), tiff.pages, strict=False):
        if page.offset in seen:
            raise ValueError("its directories form a ring")
        seen.add(page.offset)
