"""The cells of a CSV, TSV or Excel file, as text."""

import csv
import io
import zipfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import ParseError

from ovascope.core.errors import OvascopeError
from ovascope.core.files import decode

MOST_TABLE_BYTES = 50 << 20


def readings(path: Path) -> Iterator[list[list[str]]]:
    """Each table that the file may hold: one for each sheet of a workbook, or for each separator."""
    if not path.is_file():
        raise OvascopeError(f"{path} does not exist. Check the path of the label table.")
    if path.stat().st_size > MOST_TABLE_BYTES:
        raise OvascopeError(f"{path.name} is over {MOST_TABLE_BYTES >> 20} MB, too large to be a label table.")
    try:
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            yield from _sheets(path)
        else:
            text = decode(path.read_bytes())
            for separator in ",;\t|":
                rows = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
                yield [[_tidy(cell) for cell in row] for row in rows]
    except (csv.Error, zipfile.BadZipFile, KeyError, ValueError, ParseError) as error:
        raise OvascopeError(f"{path.name} cannot be read as a table ({error}). Save it as CSV or xlsx.") from error


def _sheets(path: Path) -> Iterator[list[list[str]]]:
    import openpyxl

    for sheet in openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True).worksheets:
        sheet.reset_dimensions()  # some programs state a size that is too small
        yield [["" if cell is None else _tidy(str(cell)) for cell in row] for row in sheet.iter_rows(values_only=True)]


def _tidy(cell: str) -> str:
    return " ".join(cell.replace("\ufeff", "").replace("\u200b", "").replace("\x1a", "").split())
