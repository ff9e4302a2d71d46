"""Which DICOM files make up which slide."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from ovascope.core.files import head

_WHOLE_SLIDE = "1.2.840.10008.5.1.4.1.1.77.1.6"
_INDEX = "DICOMDIR"


def dicom_files(folder: Path) -> list[Path]:
    """A folder with an index, as on a disc, keeps its files in subfolders."""
    entries = folder.rglob("*") if (folder / _INDEX).is_file() else folder.iterdir()
    return [path for path in sorted(entries) if _is_dicom(path)]


def _is_dicom(path: Path) -> bool:
    named = path.suffix.lower() in (".dcm", "") or path.suffix[1:].isdigit()  # some are named by their UID
    hidden = path.name.startswith(".") or path.name == _INDEX
    return named and not hidden and path.is_file() and head(path, 132)[128:] == b"DICM"


def dicom_series(folder: Path) -> list[list[Path]]:
    """The files of each slide. If none can be read, one file stands for a slide, so that opening it tells why."""
    if not (files := dicom_files(folder)):
        return []
    import pydicom  # slow to import, and most folders hold none

    series = defaultdict(list)
    for path in files:
        with suppress(Exception):  # a damaged header fails in many ways, and OpenSlide passes over it too
            header = pydicom.dcmread(path, stop_before_pixels=True, specific_tags=["SOPClassUID", "SeriesInstanceUID"])
            if header.SOPClassUID == _WHOLE_SLIDE:
                series[header.SeriesInstanceUID].append(path)
    return list(series.values()) or [files[:1]]
