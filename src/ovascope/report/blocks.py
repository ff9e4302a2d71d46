"""A document as plain blocks, and those as a web page. All text in them is literal."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

import jinja2


@dataclass(frozen=True)
class Text:
    text: str
    kind: Literal["title", "headline", "heading", "body", "note", "small"] = "body"


@dataclass(frozen=True)
class Table:
    rows: list[list[str]]  # the last cell of a short row spans the rest
    header: bool = True


@dataclass(frozen=True)
class Bars:
    shares: list[tuple[str, float, str]]  # name, length from 0 to 1, the length in words
    mark: float | None = None  # a threshold on the first bar


@dataclass(frozen=True)
class Picture:
    content: bytes  # JPEG or PNG
    caption: str


@dataclass(frozen=True)
class Pictures:
    pictures: list[Picture]
    columns: int


@dataclass(frozen=True)
class PageBreak:
    pass


Block: TypeAlias = Text | Table | Bars | Pictures | PageBreak


def to_html(title: str, banner: str, blocks: Sequence[Block]) -> bytes:
    source = Path(__file__).with_name("page.html.jinja").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True)
    named = [(type(block).__name__, block) for block in blocks]
    return template.render(title=title, banner=banner, blocks=named, address=_address).encode()


def _address(content: bytes) -> str:
    kind = "png" if content.startswith(b"\x89PNG") else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
