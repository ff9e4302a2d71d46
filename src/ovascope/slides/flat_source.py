"""PNG and JPEG files of any size. They can only be decoded from the top, so they are streamed."""

import os
import threading
from pathlib import Path

import numpy as np
import pyvips

from ovascope.core.errors import OvascopeError
from ovascope.slides.source import Level, Pixels, Source

_MOST_INTERLACED_PIXELS = 300e6
_ROWS_AT_ONCE = 64

pyvips.cache_set_max(0)  # a cached stream would be handed out again, already read to its end


def _stream(path: Path) -> pyvips.Image:
    """An image to be read once from top to bottom. A file that is cut short is refused at once."""
    try:
        image = pyvips.Image.new_from_source(
            pyvips.Source.new_from_file(os.fsencode(path)),
            "",
            access="sequential",
            fail_on="warning" if path.suffix.lower() in (".jpg", ".jpeg") else "error",
        )
    except pyvips.Error as error:
        raise ValueError("its header is damaged") from error
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - (1 << 20)))
        last_marker = {"pngload_source": b"IEND\xaeB`\x82", "jpegload_source": b"\xff\xd9"}
        if last_marker.get(image.get("vips-loader"), b"") not in file.read():
            raise ValueError("it is cut short")
    if image.get_typeof("interlaced") and image.width * image.height > _MOST_INTERLACED_PIXELS:
        raise ValueError("it is interlaced or progressive, and too large to decode whole; save it without that")
    return image


def _as_rgb(image: pyvips.Image, background: int) -> pyvips.Image:
    image = image.colourspace("srgb")
    return (image.flatten(background=background) if image.hasalpha() else image).cast("uchar")


class FlatSource(Source):
    sequential = True
    _image: pyvips.Image | None
    _held: dict[int, Pixels]  # bands of rows, by their first row
    _next: int  # the first row that is not decoded yet

    def __init__(self, path: Path, ground: int = 255) -> None:
        self._ground = ground  # what shows through transparency
        image = _stream(path)
        self.levels, self.files = [Level(image.width, image.height, 1.0)], [path]
        self.colour = image.bands >= 3
        self.mpp = (1000 / image.xres, 1000 / image.yres) if image.xres and image.yres else None
        self.icc_profile = image.get("icc-profile-data") if image.get_typeof("icc-profile-data") else None
        self._lock = threading.Lock()
        self.close()

    def read(self, level: int, x: int, y: int, width: int, height: int) -> Pixels:
        out = np.full((height, width, 3), 255, np.uint8)
        with self._lock:
            self._hold(y, min(y + height, self.levels[0].height))
            for top, rows in self._held.items():
                part = rows[max(y - top, 0) : max(y + height - top, 0), x : x + width]
                out[max(top - y, 0) :][: len(part), : part.shape[1]] = part
        return out

    def _hold(self, top: int, bottom: int) -> None:
        """Decode on to `bottom`, keeping only the rows from `top`. Going back starts the file again."""
        if self._image is None or top < min(self._held, default=self._next):
            self.close()
            self._image = _as_rgb(_stream(self.files[0]), self._ground)
        width, height, _ = self.levels[0]
        self._held = {start: rows for start, rows in self._held.items() if start + len(rows) > top}
        while self._next < bottom:
            count = min(_ROWS_AT_ONCE, height - self._next)
            try:
                content = pyvips.Region.new(self._image).fetch(0, self._next, width, count)
            except pyvips.Error as error:
                row = self._next
                self.close()
                raise OvascopeError(f"{self.files[0].name} is damaged near row {row:,}. Copy it again.") from error
            if self._next + count > top:
                self._held[self._next] = np.frombuffer(content, np.uint8).reshape(count, width, 3)
            self._next += count

    def close(self) -> None:
        self._image, self._held, self._next = None, {}, 0
