"""Label tables, as people save them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ovascope.core.errors import OvascopeError
from ovascope.slides.scale import plausible
from ovascope.training.classes import plain, spelled_alike
from ovascope.training.tables import readings

# Headings in order of preference, without case, spaces or punctuation.
_COLUMNS = {
    "slide": ("slideid", "imageid", "slide", "slidename", "filename", "image", "imagename", "file", "id"),
    "label": ("label", "labels", "subtype", "histotype", "class", "diagnosis"),
    "patient": (
        "patientid",
        "patient",
        "patientno",
        "patientnumber",
        "subjectid",
        "subject",
        "caseid",
        "case",
    ),
    "mpp": ("mpp", "micronsperpixel", "umperpixel"),
    "tma": ("istma",),
}
_NO_VALUE = {"", "na", "nan", "null", "none", "unknown", "tbd", "value", "ref"}
_YES, _NO = {"true", "1", "yes", "y", "wahr", "vrai"}, {"false", "0", "no", "n", "falsch", "faux", ""}


@dataclass(frozen=True)
class Row:
    number: int  # as a spreadsheet shows it
    slide: str
    label: str
    patient: str | None = None
    mpp: float | None = None


@dataclass(frozen=True)
class Labels:
    rows: list[Row]
    problems: list[str]  # told later, together with those of the files
    notes: list[str]


def read_labels(path: Path) -> Labels:
    cells, start, columns = _find_table(path)
    heading = cells[start]
    rows, problems, cores = [], [], 0
    for number, line in enumerate(cells[start + 1 :], start + 2):
        if not any(line) or line == heading or line[0].startswith("# "):
            continue
        value = {key: line[at] if at < len(line) else "" for key, at in columns.items()}
        try:
            if any(line[len(heading) :]):
                raise ValueError("it has more cells than the header; put quotes round a cell that holds a separator")
            if _is_core(value.get("tma", "")):
                cores += 1
            else:
                rows.append(_row(number, value))
        except ValueError as error:
            problems.append(f"{path.name}, row {number}: {error}.")
    if not rows and not problems:
        raise OvascopeError(f"{path.name} lists no slides under its header.")
    notes = [f"{cores} tissue microarray images in {path.name} are left out."] if cores else []
    return Labels(_one_spelling(rows), problems, notes)


def labels_from(typed: Mapping[str, str]) -> Labels:
    """From each slide's label."""
    return Labels(_one_spelling([Row(n, slide, label) for n, (slide, label) in enumerate(typed.items(), 1)]), [], [])


def _find_table(path: Path) -> tuple[list[list[str]], int, dict[str, int]]:
    """The cells, the header's row and the columns. The header is the first row that names slide and label."""
    found = []
    for cells in readings(path):
        for start, line in enumerate(cells[:100]):
            names = [plain(cell) for cell in line]
            chosen = {key: next((n for n in known if n in names), "") for key, known in _COLUMNS.items()}
            if chosen["slide"] and chosen["label"]:
                if twice := [name for name in chosen.values() if name and names.count(name) > 1]:
                    raise OvascopeError(f"{path.name} has two columns named {twice[0]!r}. Remove or rename one.")
                found.append((cells, start, {key: names.index(name) for key, name in chosen.items() if name}))
                break
    if len(found) > 1:
        raise OvascopeError(f"{path.name} holds {len(found)} label tables. Save the right sheet by itself.")
    if not found:
        raise OvascopeError(
            f"{path.name} has no header that names a slide column and a label column. "
            "Call them slide_id and label, and save the table as CSV or xlsx."
        )
    return found[0]


def _is_core(cell: str) -> bool:
    if plain(cell) not in _YES | _NO:
        raise ValueError(f"is_tma is {cell!r}; write True or False")
    return plain(cell) in _YES


def _row(number: int, value: dict[str, str]) -> Row:
    if not value["slide"]:
        raise ValueError("it names no slide; fill it in or delete the row")
    if plain(value["label"]) in _NO_VALUE:
        raise ValueError(f"{value['slide']} has no label; fill it in or delete the row")
    patient = value.get("patient")
    if patient is not None and plain(patient) in _NO_VALUE:
        raise ValueError(f"{value['slide']} has no patient; fill it in, so that no patient is split across folds")
    # Spreadsheets drop leading zeros from some cells and not from others.
    patient = patient and (patient.lstrip("0") if patient.isdigit() else patient.casefold())
    return Row(number, value["slide"], value["label"], patient, _mpp(value.get("mpp", "")))


def _mpp(cell: str) -> float | None:
    if plain(cell) in _NO_VALUE:
        return None
    number = cell.replace(",", ".")
    if not re.fullmatch(r"\d*\.?\d+([eE][-+]?\d+)?", number) or not plausible(float(number)):
        raise ValueError(f"mpp is {cell!r}; write µm per pixel as a number, such as 0.5")
    return float(number)


def _one_spelling(rows: list[Row]) -> list[Row]:
    labels = spelled_alike([row.label for row in rows])
    return [replace(row, label=label) for row, label in zip(rows, labels, strict=True)]
