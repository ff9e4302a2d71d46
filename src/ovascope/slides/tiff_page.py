"""Where a TIFF page's tiles or strips lie, and how each is decoded."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import simplejpeg
from numpy.typing import NDArray

if TYPE_CHECKING:
    from tifffile import TiffFrame, TiffPage

_MOST_TILE_BYTES = 1 << 30
_ROWS_AT_ONCE = 16
_JPEG, _RGB, _PALETTE, _YCBCR = 7, 2, 3, 6  # TIFF's numbers for a compression and for colour spaces
_JFIF, _ADOBE, _SCAN = b"\xff\xe0", b"\xff\xee", b"\xff\xda"  # JPEG's markers
_PLAIN_RGB = _ADOBE + b"\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"  # tells libjpeg that the samples are not YCbCr

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # what matters is raised, and reaches the user that way


@dataclass(frozen=True, eq=False)
class Page:
    width: int
    height: int
    planes: int  # of separately stored channels
    samples: int  # in each pixel of a plane
    dtype: np.dtype
    palette: NDArray[np.uint8] | None
    tiled: bool
    tile_shape: tuple[int, int]  # rows and columns; a strip counts as a wide tile
    offsets: NDArray[np.int64]
    sizes: NDArray[np.int64]  # 0 where a tile is missing
    decode: Callable[[bytes, int], NDArray]
    plain: bool  # uncompressed or ordinary JPEG, so that decoding needs neither tifffile nor its codecs

    @property
    def grid(self) -> tuple[int, int]:
        down, across = self.tile_shape
        return -(-self.height // down), -(-self.width // across)

    def _stored(self) -> NDArray[np.int64]:
        return self.sizes.reshape(self.planes, *self.grid)

    def holds_tiles(self, x: int, y: int, width: int, height: int) -> bool:
        down, across = self.tile_shape
        rows, columns = slice(y // down, (y + height) // down + 1), slice(x // across, (x + width) // across + 1)
        return bool(self._stored()[:, rows, columns].any())

    def missing_tiles(self) -> NDArray[np.int64]:
        """Rows of x, y, width and height."""
        size = np.array(self.tile_shape[::-1])
        corners = np.argwhere(~self._stored().all(axis=0))[:, ::-1] * size
        return np.hstack([corners, np.minimum(size, (self.width, self.height) - corners)])


def describe_page(page: "TiffPage | TiffFrame") -> Page:
    key = page.keyframe
    width, height = key.imagewidth, key.imagelength
    planes, samples = key.shaped[0], key.shaped[-1]
    if not (width and height and key.dtype):
        raise ValueError("it has no pixels")
    offsets, sizes = np.array(page.dataoffsets, np.int64), np.array(page.databytecounts, np.int64)
    if (offsets + sizes).max() > page.parent.filehandle.size:
        raise ValueError("it is cut short")
    shape = (key.tilelength, key.tilewidth) if key.is_tiled else (key.rowsperstrip, width)
    plain = True
    decode: Callable[[bytes, int], NDArray]
    if key.is_final and not key.is_tiled and planes == 1:  # bare rows can be read a few at a time
        shape, row_bytes = (_ROWS_AT_ONCE, width), key.nbytes // height
        tops = np.arange(0, height, _ROWS_AT_ONCE)
        offsets, sizes = offsets[0] + tops * row_bytes, np.minimum(_ROWS_AT_ONCE, height - tops) * row_bytes
        decode = partial(_decode_rows, key.dtype, (-1, width, samples))
    elif is_plain_jpeg(key):
        decode = _jpeg_decoder(page, shape, offsets, sizes)
    else:
        decode, plain = partial(_decode_other, key.decode, key.jpegtables), False
    if shape[0] * shape[1] * samples * key.dtype.itemsize > _MOST_TILE_BYTES:
        raise ValueError("one compressed strip of it is over 1 GB; save it with tiles")
    has_palette = key.photometric == _PALETTE and key.colormap is not None
    described = Page(
        width=width,
        height=height,
        planes=planes,
        samples=samples,
        dtype=key.dtype,
        palette=(key.colormap.T >> 8).astype(np.uint8) if has_palette else None,
        tiled=key.is_tiled,
        tile_shape=shape,
        offsets=offsets,
        sizes=sizes,
        decode=decode,
        plain=plain,
    )
    if len(sizes) != planes * np.prod(described.grid):
        raise ValueError("its list of tiles does not fit its size")
    return described


def is_plain_jpeg(page: "TiffPage") -> bool:
    colours = page.photometric in (_RGB, _YCBCR) and page.shaped[-1] == 3
    return colours and page.compression == _JPEG and page.dtype == np.uint8 and page.is_tiled


def _decode_rows(dtype: np.dtype, shape: tuple[int, ...], content: bytes, index: int) -> NDArray:
    return np.frombuffer(content, dtype).reshape(shape)


def _decode_other(decode: Callable, tables: bytes | None, content: bytes, index: int) -> NDArray:
    return decode(content, index, jpegtables=tables)[0][0]


def _jpeg_decoder(
    page: "TiffPage | TiffFrame", shape: tuple[int, int], offsets: NDArray, sizes: NDArray
) -> Callable[[bytes, int], NDArray]:
    """A page that is tagged RGB is RGB, as in OpenSlide, unless it has a JFIF header and is plainly YCbCr."""
    tables = page.jpegtables[2:-2] if page.jpegtables else b""
    as_marked, as_rgb = (partial(_decode_jpeg, tables, shape, rgb) for rgb in (False, True))
    if page.keyframe.photometric != _RGB:
        return as_marked
    fullest, file = sizes.argmax(), page.parent.filehandle
    file.seek(offsets[fullest])
    content = file.read(sizes[fullest])
    if b"JFIF\0" not in tables + content[:1024]:
        return as_rgb
    first, *others = as_rgb(content, 0).reshape(-1, 3).T
    # Colour differences lie about the middle, and vary less than brightness. In stained tissue, green varies most.
    is_ycbcr = all(abs(channel.mean() - 128) < 48 and channel.std() <= first.std() for channel in others)
    return as_marked if is_ycbcr else as_rgb


def _decode_jpeg(tables: bytes, shape: tuple[int, int], rgb: bool, content: bytes, index: int) -> NDArray:
    body = tables + content[2:]
    if rgb:
        body = _PLAIN_RGB + _without_colour_markers(body)
    # tifffile's decoder passes over damage inside a JPEG stream and returns wrong pixels; this one raises.
    tile = simplejpeg.decode_jpeg(content[:2] + body, strict=True)
    if tile.shape[:2] != shape:
        raise ValueError("it is not of the stated size")
    return tile


def _without_colour_markers(body: bytes) -> bytes:
    kept, at = [], 0
    while (marker := body[at : at + 2]).startswith(b"\xff") and marker != _SCAN:
        end = at + 2 + int.from_bytes(body[at + 2 : at + 4])
        if marker not in (_JFIF, _ADOBE):
            kept.append(body[at:end])
        at = end
    return b"".join([*kept, body[at:]])
