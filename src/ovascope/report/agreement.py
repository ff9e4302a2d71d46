"""How far the pathologist's blinded first reads agree with the model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ovascope.analysis.doubts import Decision
from ovascope.cohort.classes import class_named, plain, tumour_free
from ovascope.core.files import head, protect, write_json
from ovascope.models.model import Model
from ovascope.report.wording import RESEARCH_ONLY, number
from ovascope.workspace.remarks import FirstRead

_FORMAT, FORMAT_VERSION = "ovascope-agreement", 3
_NO_TUMOUR = "no tumour"


class Read(NamedTuple):
    """Of the slides that were one case when it was made."""

    name: str
    first: FirstRead
    diagnosis: str  # as it stands now
    decision: Decision


def agreement(reads: Sequence[Read], model: Model) -> dict[str, Any]:
    """Cohen's kappa is over the reads that were blind, and for which the model has an answer."""
    from sklearn.metrics import cohen_kappa_score  # slow to import

    rows = [_row(read, model.classes) for read in reads]
    counted = [row for row in rows if row["blind"] and row["model"]]
    ours, theirs = ([row[key] for row in counted] for key in ("first_read_as", "model"))
    agreeing = sum(row["agrees"] for row in counted)
    return {
        "format": _FORMAT,
        "format_version": FORMAT_VERSION,
        "notice": RESEARCH_ONLY,
        "model": model.title,
        "counted": len(counted),
        "agreeing": agreeing,
        "agreement": agreeing / len(counted) if counted else None,
        "kappa": float(cohen_kappa_score(ours, theirs)) if len({*ours, *theirs}) > 1 else None,
        "not_blind": sum(not row["blind"] for row in rows),
        "without_answer": sum(row["blind"] and not row["model"] for row in rows),
        "outside_the_classes": sorted(set(ours) - {*model.classes, _NO_TUMOUR}),
        "reads": rows,
    }


def _row(read: Read, classes: Sequence[str]) -> dict[str, Any]:
    typed, decision = read.first.diagnosis, read.decision
    ours = class_named(typed, classes) or (_NO_TUMOUR if _is_clear(typed) else typed.casefold())
    theirs = decision.call or (_NO_TUMOUR if decision.tumour_free else None)
    return {
        "name": read.name,
        "first_read": typed,
        "first_read_as": ours,
        "made": read.first.made,
        "blind": read.first.blind,
        "model": theirs,
        "agrees": ours == theirs if theirs else None,
        "diagnosis": read.diagnosis,
    }


def _is_clear(diagnosis: str) -> bool:
    return tumour_free(diagnosis) or plain(diagnosis) == "nocarcinomafound"


def agreement_sentence(found: dict[str, Any]) -> str:
    words = [
        f"Your first read agrees with the model on {found['agreeing']} of {found['counted']}; "
        f"kappa {number(found['kappa'])}."
    ]
    if found["not_blind"]:
        words.append(f"{found['not_blind']} more do not count, as their answers had been on screen before.")
    if found["without_answer"]:
        words.append(f"{found['without_answer']} more have no answer from the model.")
    if others := found["outside_the_classes"]:
        words.append(f"These are none of the model's classes, so they count as disagreeing: {', '.join(others)}.")
    return " ".join(words)


def write_agreement(path: Path, reads: Sequence[Read], model: Model) -> str:
    """Returns the figures in words."""
    protect([path], lambda file: _FORMAT.encode() in head(file, 200))
    write_json(path, found := agreement(reads, model))
    return agreement_sentence(found)
