"""The worklist as it stands, in a table that also serves to train with and to group by."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ovascope.analysis.cases import NOT_ANALYSED, decide_case
from ovascope.core.files import write_csv
from ovascope.report.agreement import Read, write_agreement
from ovascope.report.wording import RESEARCH_ONLY
from ovascope.viewer.state.cases import Entry
from ovascope.viewer.state.worklist import Worklist
from ovascope.workspace.remarks import FirstRead, first_read_in, remarks_in


def export_list(worklist: Worklist, path: Path) -> Callable[[], str]:
    """What is to be written is taken now. The writing, which says what it did, may run in another thread."""
    worklist.require_whole()
    worklist.refresh(worklist.cases)
    rows = [_row(worklist, entry) for entry in worklist.entries]
    agree = export_agreement(worklist, path.with_name(f"{path.stem}-agreement.json"))

    def write() -> str:
        write_csv(path, rows)
        return f"Saved {path}. {agree()}".strip()

    return write


def export_agreement(worklist: Worklist, path: Path) -> Callable[[], str]:
    """As `export_list`. Without first reads it writes and says nothing."""
    model = worklist.analysis.model
    reads = [_read(worklist, first, entries) for first, entries in _slides_by_read(worklist).items()]
    return lambda: f"{write_agreement(path, reads, model)} See {path.name}." if reads and model else ""


def _slides_by_read(worklist: Worklist) -> dict[FirstRead, list[Entry]]:
    """A read stays with the slides that it was made on, so splitting or joining cases neither adds nor loses one."""
    slides: dict[FirstRead, list[Entry]] = {}
    for entry in (entry for case in worklist.cases if case.first_read for entry in case.entries):
        if first := first_read_in(entry.facts):
            slides.setdefault(first, []).append(entry)
    return slides


def _read(worklist: Worklist, first: FirstRead, entries: list[Entry]) -> Read:
    cases = dict.fromkeys(entry.case for entry in entries)
    names = ", ".join(case.name for case in cases)
    diagnoses = ", ".join(dict.fromkeys(case.diagnosis for case in cases))
    decisions = {entry.key: worklist.answer(entry).decision or NOT_ANALYSED for entry in entries}
    return Read(names, first, diagnoses, decide_case(decisions))


def _row(worklist: Worklist, entry: Entry) -> dict[str, Any]:
    case, model = entry.case, worklist.analysis.model
    answer, first_read = worklist.answer(entry), case.first_read
    return {
        "slide_id": entry.name,
        "case": case.name if case.saved else "",
        "patient": entry.patient,
        "site": entry.site,
        "diagnosis": entry.diagnosis,
        "first_read": first_read and first_read.diagnosis,
        "reviewed": entry.reviewed,
        "comment": remarks_in(entry.facts).comment,
        "answer": answer.short,
        "probability": answer.sure,
        "case_answer": worklist.answer(case).short if case.saved else "",
        "case_comment": case.remarks.comment if case.saved else "",
        "model": model and model.title,
        "notice": RESEARCH_ONLY,
    }
