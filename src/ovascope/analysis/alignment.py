"""NAAR and AMR: a heatmap against each class of annotation. Every map is scored here."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ovascope.analysis.p_value import p_value
from ovascope.annotations.coverage import chosen_patches, coverage
from ovascope.annotations.regions import Annotations, Region, findings
from ovascope.core.errors import OvascopeError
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


class Heatmap:
    """Patch scores, min-max scaled over the slide. They must be weights, never logits."""

    def __init__(self, patches: Patches, scores: NDArray, stage: int | None = None, title: str = "") -> None:
        self.patches, self.stage, self.title = patches, stage, title
        self.sample: Heatmap | None = None  # while most scores are guesses: an even sample of true ones, to measure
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
        row = Alignment(annotation, stage=self.stage, map=self.title)
        if not covered.any():
            return replace(row, reason="no annotation lies on the analysed tissue")
        if self.constant:
            return replace(row, reason="every patch has the same score")
        naar = (self.values * covered).sum() / covered.sum() / self.values.mean()
        amr = {share: float((mass * covered).sum()) for share, mass in self._top_mass.items()}
        return replace(row, naar=float(naar), baseline=float(covered.mean()), amr=amr)


def score_map(heat: Heatmap, annotations: Iterable[Region], p_seed: int | None = None) -> list[Alignment]:
    """A row for each class of finding and, last, one for all together. With a seed, they get p-values.

    The first row is the one to lead with: the tumour's, if it is outlined. Without findings there are none.
    """
    if heat.sample:  # whose scattered patches make no picture to test against chance
        heat, p_seed = heat.sample, None
    found, rows = findings(annotations), []
    groups = {}
    for label in sorted({region.label for region in found}, key=_tumour_first):
        name = f"{ALL} (class)" if label == ALL else label  # which must not pass for the total
        groups[name] = [region for region in found if region.label == label]
    for name, regions in (groups | {ALL: found} if found else {}).items():
        covered = coverage(heat.patches, regions)
        row = heat.against(covered, name)
        if p_seed is not None and not row.reason:
            row = replace(row, p_value=p_value(heat.patches, heat.values, covered, p_seed))
        rows.append(row)
    return rows


def _tumour_first(label: str) -> tuple[bool, bool, str]:
    return label != "Tumor", not re.match(r"(?i)tumou?r(?!.*(free|negative))|carcinoma", label), label


def by_class(rows: Iterable[Alignment]) -> list[Alignment]:
    """For tables that must not merge tumour with stroma."""
    return [row for row in rows if row.annotation != ALL]


def align_scores(
    patches: Patches, scores: np.ndarray, kind: Literal["logits", "weights"] | None, annotations: Annotations, seed: int
) -> list[Alignment]:
    if kind is None and (scores < 0).any():
        raise OvascopeError(
            "Some scores are negative, so they may be logits, which give another NAAR than weights do. "
            "Say which they are: --scores logits or --scores weights."
        )
    chosen = chosen_patches(patches, annotations.regions)
    if not chosen.any():
        return [Alignment(ALL, reason="the Region and Ignore annotations leave no patch")]
    scores = scores[chosen].astype(float)
    heat = Heatmap(patches[chosen], np.exp(scores - scores.max()) if kind == "logits" else scores)
    return score_map(heat, annotations, seed) or [heat.against(np.zeros(len(scores)))]
