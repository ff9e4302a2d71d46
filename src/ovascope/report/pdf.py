"""Blocks as a PDF."""

import io
import threading
from collections.abc import Sequence
from typing import Any
from xml.sax.saxutils import escape

from reportlab import platypus, rl_config
from reportlab.graphics.shapes import Drawing, Line, Rect
from reportlab.lib.colors import HexColor
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont

from ovascope.report.blocks import Bars, Block, PageBreak, Pictures, Table, Text
from ovascope.report.figures import FONTS

_MARGIN = 42
_WIDTH = A4[0] - 2 * _MARGIN - 12  # a frame pads each side by 6
_TALLEST_PICTURE = 215
_fonts = threading.Lock()  # all documents share one reader of each font file

rl_config.useA85 = 0  # encoding pictures as text is slow, and makes them larger
for _name in ("DejaVuSans", "DejaVuSans-Bold"):  # PDF's built-in fonts lack most alphabets
    pdfmetrics.registerFont(TTFont(_name, FONTS / f"{_name}.ttf"))


def _style(size: float, bold: bool = False, colour: str = "#1d2330", **more: Any) -> ParagraphStyle:
    font = "DejaVuSans-Bold" if bold else "DejaVuSans"
    return ParagraphStyle("", fontName=font, fontSize=size, leading=size * 1.3, textColor=HexColor(colour), **more)


_STYLES = {
    "title": _style(15, True, spaceAfter=2),
    "headline": _style(13, True, spaceBefore=8, spaceAfter=6),
    "heading": _style(10, True, "#2b4a78", spaceBefore=9, spaceAfter=3, keepWithNext=True),
    "body": _style(9, spaceAfter=3),
    "note": _style(8.5, backColor=HexColor("#fff3d6"), borderPadding=2, spaceBefore=4, spaceAfter=6),
    "small": _style(7.5, colour="#555e6e", spaceBefore=2),
    "cell": _style(8),
    "head": _style(8, True),
}


def to_pdf(title: str, banner: str, blocks: Sequence[Block]) -> bytes:
    def decorate(canvas: Any, document: Any) -> None:
        canvas.setFont("DejaVuSans-Bold", 8)
        canvas.setFillColor(HexColor("#aa1111"))
        canvas.drawString(_MARGIN + 6, A4[1] - 32, banner)
        canvas.setFont("DejaVuSans", 7.5)
        canvas.setFillColor(HexColor("#555e6e"))
        canvas.drawRightString(A4[0] - _MARGIN - 6, 24, f"{title[:100]}, page {document.page}")

    content = io.BytesIO()
    margins = dict.fromkeys(("leftMargin", "rightMargin", "topMargin", "bottomMargin"), _MARGIN)
    document = platypus.SimpleDocTemplate(content, pagesize=A4, title=title, creator="ovascope-report", **margins)
    with _fonts:
        document.build([_flowable(block) for block in blocks], onFirstPage=decorate, onLaterPages=decorate)
    return content.getvalue()


def _flowable(block: Block) -> platypus.Flowable:
    match block:
        case Text():
            return _paragraph(block.text, block.kind)
        case Table():
            return _table(block)
        case Bars():
            return _bars(block)
        case Pictures():
            return _pictures(block)
        case PageBreak():
            return platypus.PageBreak()


def _paragraph(text: str, style: str) -> platypus.Paragraph:
    return platypus.Paragraph(escape(text).replace("\n", "<br/>"), _STYLES[style])


def _table(block: Table) -> platypus.Table:
    columns = len(block.rows[0])
    full = [row for row in block.rows if len(row) == columns]
    lengths = [min(max(len(row[column]) for row in full), 70 if columns == 2 else 22) + 4 for column in range(columns)]
    cells, style = [], [("VALIGN", (0, 0), (-1, -1), "TOP"), ("LINEBELOW", (0, 0), (-1, -1), 0.4, "#dde1e8")]
    for number, row in enumerate(block.rows):
        kind = "head" if block.header and number == 0 else "cell"
        cells.append([_paragraph(cell, kind) for cell in row] + [""] * (columns - len(row)))
        if len(row) < columns:
            style.append(("SPAN", (len(row) - 1, number), (-1, number)))
    if block.header:
        style.append(("BACKGROUND", (0, 0), (-1, 0), "#eef1f6"))
    widths = [_WIDTH * length / sum(lengths) for length in lengths]
    return platypus.Table(cells, widths, style=style, repeatRows=int(block.header), splitInRow=1)


def _bars(block: Bars) -> platypus.Table:
    length = 260
    rows: list[list[Any]] = []
    for name, share, words in block.shares:
        bar = Drawing(length, 9)
        bar.add(Rect(0, 1, length, 7, fillColor=HexColor("#e6e9ef"), strokeColor=None))
        bar.add(Rect(0, 1, length * share, 7, fillColor=HexColor("#3b6fb6"), strokeColor=None))
        if not rows and block.mark is not None:
            bar.add(Line(length * block.mark, -1, length * block.mark, 10, strokeWidth=1.5))
        rows.append([_paragraph(name, "cell"), bar, _paragraph(words, "cell")])
    style = [(side, (0, 0), (-1, -1), 1) for side in ("TOPPADDING", "BOTTOMPADDING")]
    return platypus.Table(rows, [140, length + 12, _WIDTH - length - 152], style=style)


def _pictures(block: Pictures) -> platypus.Table:
    width = _WIDTH / block.columns
    cells: list[Any] = [
        [
            platypus.Image(io.BytesIO(picture.content), width - 6, _TALLEST_PICTURE, kind="proportional"),
            _paragraph(picture.caption, "small"),
        ]
        for picture in block.pictures
    ]
    cells += [""] * (-len(cells) % block.columns)
    rows = [cells[start : start + block.columns] for start in range(0, len(cells), block.columns)]
    style = [("VALIGN", (0, 0), (-1, -1), "TOP"), ("LEFTPADDING", (0, 0), (-1, -1), 0)]
    return platypus.Table(rows, [width] * block.columns, style=style)
