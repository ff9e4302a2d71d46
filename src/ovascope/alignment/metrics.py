"""NAAR and AMR."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ovascope.annotations.coverage import coverage
from ovascope.annotations.regions import Region, findings
from ovascope.slides.patches import Patches

TOP_SHARES = (10, 25, 50)
ALL = "all"


@dataclass(frozen=True)
class Alignment:
    """One heatmap against one class of annotation. If it is undefined, `reason` says why."""

    annotation: str
    naar: float | None = None
    baseline: float | None = None
    amr: dict[int, float] | None = None
    reason: str | None = None
    stage: int | None = None
    map: str = ""
    p_value: float | None = None

    def to_json(self) -> dict[str, Any]:
        amr, baseline = self.amr or {}, self.baseline or 0
        return {
            **({"stage": self.stage, "map": self.map} if self.stage else {}),
            "annotation": self.annotation,
            "naar": self.naar,
            "baseline": self.baseline,
            "amr": {str(q): amr.get(q) for q in TOP_SHARES},
            "naar_deviation": None if self.naar is None else abs(self.naar - 1),
            "amr_deviation": {str(q): abs(amr[q] - baseline) if amr else None for q in TOP_SHARES},
            "p_value": self.p_value,
            "reason": self.reason,
        }


class Heat:
    """Patch scores, min-max scaled over the slide. They must be weights, never logits."""

    def __init__(self, scores: NDArray, stage: int | None = None, title: str = "") -> None:
        self.stage, self.title = stage, title
        scores = np.asarray(scores, np.float64)
        spread = np.ptp(scores)
        # Identical patches can differ in the last bits of single precision; scaling would blow that up.
        self.constant = bool(spread <= 1e-6 * np.abs(scores).max())
        self.values = np.zeros_like(scores) if self.constant else (scores - scores.min()) / spread

    @cached_property
    def _top_mass(self) -> dict[int, NDArray[np.float64]]:
        """For each share, the part of the top patches' heat that each patch holds."""
        descending = np.sort(self.values)[::-1]
        masses = {}
        for share in TOP_SHARES:
            wanted = share * len(descending) / 100
            cut = descending[int(np.ceil(wanted)) - 1]
            above, tied = self.values > cut, self.values == cut
            mass = (above + tied * (wanted - above.sum()) / tied.sum()) * self.values
            masses[share] = mass / mass.sum()
        return masses

    def against(self, covered: NDArray, annotation: str = ALL) -> Alignment:
        """`covered` is the share of each patch that the annotation covers."""
        if not covered.any():
            return Alignment(
                annotation, stage=self.stage, map=self.title, reason="no annotation lies on the analysed tissue"
            )
        if self.constant:
            return Alignment(annotation, stage=self.stage, map=self.title, reason="every patch has the same score")
        naar = (self.values * covered).sum() / covered.sum() / self.values.mean()
        amr = {share: float((mass * covered).sum()) for share, mass in self._top_mass.items()}
        return Alignment(annotation, float(naar), float(covered.mean()), amr, stage=self.stage, map=self.title)


def class_coverage(patches: Patches, regions: Sequence[Region]) -> list[tuple[str, NDArray[np.float64]]]:
    """The coverage of each class of finding and, last, of all together. Empty without findings."""
    found = findings(regions)
    classes = {label: [r for r in found if r.label == label] for label in sorted({r.label for r in found})}
    if ALL in classes:  # a class that the user has called so must not pass for the total
        classes[f"{ALL} (class)"] = classes.pop(ALL)
    return [(name, coverage(patches, group)) for name, group in (classes | {ALL: found}).items() if group]
