"""A document as plain blocks, which the HTML and PDF writers both lay out. All text in them is literal."""

from dataclasses import dataclass
from typing import Literal, TypeAlias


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
