"""`predictions.csv`: a row for each slide that has been reported into a folder."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ovascope.alignment.metrics import ALL
from ovascope.analysis import Result
from ovascope.core.files import decode, head, protect, write_csv
from ovascope.report.wording import RESEARCH_ONLY, headline

_COLUMNS = ("slide", "call", "reason", "headline", "model", "notes", "notice")


def summary_row(result: Result) -> dict[str, Any]:
    words = (headline(result), result.model.title, " ".join([*result.doubts, *result.notes]), RESEARCH_ONLY)
    row: dict[str, Any] = dict(zip(_COLUMNS, (result.slide.name, result.call, result.reason, *words), strict=True))
    row["doubts"] = " ".join(result.doubts)
    row |= {f"p_{name}": share for name, share in result.probabilities.items() if result.call}
    for entry in result.quick_alignment:
        if entry.annotation == ALL:
            row.setdefault(f"naar_stage{entry.stage}", entry.naar)
    return row


def failure_row(slide_name: str, reason: str) -> dict[str, Any]:
    return dict.fromkeys(_COLUMNS) | {"slide": slide_name, "reason": reason, "notice": RESEARCH_ONLY}


def summary_file(folder: Path) -> Path:
    path = folder / "predictions.csv"
    protect([path], lambda file: head(file).startswith(",".join(_COLUMNS).encode()))
    return path


def _is_ours(column: str) -> bool:
    return column in (*_COLUMNS, "doubts") or column.startswith(("p_", "naar_"))


def write_summary(folder: Path, rows: Sequence[dict[str, Any]]) -> None:
    """Earlier runs' rows stay, as their reports do, and so does any column that the user has added."""
    path = summary_file(folder)
    earlier = csv.DictReader(io.StringIO(decode(path.read_bytes()) if path.exists() else ""))
    merged: dict[str, dict[str, Any]] = {row["slide"].removeprefix("'"): row for row in earlier}
    for row in rows:
        old = merged.get(row["slide"].removeprefix("'"), {})
        if not row["headline"] and old.get("headline"):  # a failure leaves the earlier report, so its row stays too
            continue
        theirs = {k: v for k, v in old.items() if k and not _is_ours(k)}
        merged[row["slide"].removeprefix("'")] = row | theirs
    write_csv(path, list(merged.values()))
