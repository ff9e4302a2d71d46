"""A model's check on this lab's own slides. It is kept with the user's work, so it never leaves with the model."""

import io
import json
import zipfile
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ovascope.core.errors import OvascopeError, refuse_newer
from ovascope.core.files import write_bytes
from ovascope.core.folders import data_folder
from ovascope.core.records import Record
from ovascope.models.prediction import NO_CARCINOMA, OutOfDistribution, Prediction
from ovascope.models.reference import Reference
from ovascope.models.scores import Scores

FORMAT_VERSION = 1
FEWEST_PATIENTS = 19  # with fewer, no limit can be set that 95% of new slides would meet
NO_CALL = "no call"
TOO_FEW_TO_REPLACE = "These slides are too few to replace the model's earlier check, which stays."


def outcomes_for(classes: tuple[str, ...]) -> tuple[str, ...]:
    """The columns of a check's confusion matrix."""
    return *classes, NO_CARCINOMA, NO_CALL


class CheckedSlide(Record):
    name: str
    path: str | None
    label: str
    outcome: str


class Findings(Record):
    format_version: int = FORMAT_VERSION
    made: date
    classes: tuple[str, ...]
    scores: Scores  # with each slide judged by a check of the other patients
    verdict: str  # on whether they agree with the card
    slides: list[CheckedSlide]
    floors: dict[str, float]
    limits: OutOfDistribution | None  # None if the check is too small to replace the model's own guards

    def sentence(self) -> str:
        words = [f"Checked on this lab's slides on {self.made}: balanced accuracy {self.scores.figure}.", self.verdict]
        if missing := [name for name, row in zip(self.classes, self.scores.confusion, strict=True) if not any(row)]:
            words.append(f"There was no slide of {' or '.join(missing)}.")
        if self.limits is None:
            words.append(f"That is too few to rely on: a check needs {FEWEST_PATIENTS} patients.")
        return " ".join(filter(None, words))


@dataclass(frozen=True, eq=False)
class Guards:
    """What sets a model's doubts in one lab."""

    floors: dict[str, float]
    limits: OutOfDistribution | None
    reference: Reference | None

    def apply(self, prediction: Prediction, slide_mean: NDArray) -> Prediction:
        own, own_limits, own_distance = prediction.floors, prediction.limits, prediction.distance
        lower = {name: min(floor, own.get(name, floor)) for name, floor in self.floors.items()}
        under_both = replace(prediction, floors=own | lower)
        if self.reference is None or self.limits is None:  # so it can only add doubts
            return under_both
        distance, limits = float(self.reference.distances(slide_mean[None])[0]), self.limits
        if own_limits and own_distance is not None:
            # Unlike this lab's slides, but like the training slides. A model without floors measures that too poorly.
            if own and distance >= limits.flagged_from and own_distance < own_limits.flagged_from:
                return under_both
            sizes = (*limits.patches, *own_limits.patches)
            refused_from = np.inf if own_distance < own_limits.refused_from else limits.refused_from
            limits = limits.model_copy(update={"patches": (min(sizes), max(sizes)), "refused_from": refused_from})
        return replace(prediction, floors=own | self.floors, distance=distance, limits=limits)


@dataclass(frozen=True, eq=False)
class Check:
    findings: Findings
    reference: Reference | None

    def may_replace(self, earlier: "Check | None") -> bool:
        return self.reference is not None or earlier is None or earlier.reference is None

    @property
    def guards(self) -> Guards:
        return Guards(self.findings.floors, self.findings.limits, self.reference)


def checks_folder() -> Path:
    return data_folder() / "checks"


def check_file(identity: str, folder: Path | None = None) -> Path:
    return (folder or checks_folder()) / f"{identity[:32]}.npz"


def write_check(path: Path, check: Check) -> None:
    content = io.BytesIO()
    tensors = check.reference.tensors() if check.reference else {}
    np.savez(content, allow_pickle=False, findings=json.dumps(check.findings.model_dump(mode="json")), **tensors)
    write_bytes(path, content.getvalue())


def read_check(path: Path, width: int) -> Check | None:
    if not path.is_file():
        return None
    try:
        arrays = dict(np.load(io.BytesIO(path.read_bytes())))
        content = json.loads(str(arrays.pop("findings")))
        refuse_newer(path, content.get("format_version"), FORMAT_VERSION)
        return Check(Findings.model_validate(content), Reference.take_from(arrays, width) if arrays else None)
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise OvascopeError(
            f"This model's check on your slides is damaged. Delete {path}, and check the model again."
        ) from error
