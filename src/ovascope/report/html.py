"""Blocks as one self-contained web page."""

import base64
from collections.abc import Sequence
from pathlib import Path

import jinja2

from ovascope.report.blocks import Block


def to_html(title: str, banner: str, blocks: Sequence[Block]) -> bytes:
    source = Path(__file__).with_name("page.html.jinja").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True)
    named = [(type(block).__name__, block) for block in blocks]
    return template.render(title=title, banner=banner, blocks=named, address=_address).encode()


def _address(content: bytes) -> str:
    kind = "png" if content.startswith(b"\x89PNG") else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
