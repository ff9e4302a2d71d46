"""What a model concludes of a slide."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

NO_CARCINOMA, NO_TUMOUR = "no carcinoma found", "no tumour found"


@dataclass(frozen=True, eq=False)
class Stage:
    title: str
    number: int
    probabilities: dict[str, float]
    outcome: str
    target: str  # the class that the map is drawn for
    threshold: float | None = None  # on the first class's probability, in a stage of two classes
    agreeing: int = 1  # how many folds come to the outcome by themselves
    folds: int = 1
    lead: float = 0.0  # of the outcome over its nearest rival, in log odds
    shares: bool = False  # the numbers are shares of tissue, not probabilities

    def to_json(self) -> dict[str, Any]:
        return {
            "stage": self.number,
            "shares" if self.shares else "probabilities": self.probabilities,
            "outcome": self.outcome,
            "threshold": self.threshold,
            "map_target": self.target,
            "folds_agreeing": self.agreeing,
            "folds": self.folds,
        }


@dataclass(frozen=True, eq=False)
class Decision:
    call: str | None
    probabilities: dict[str, float] = field(default_factory=dict)
    stages: Sequence[Stage] = ()
    reason: str | None = None  # why there is no call
    doubts: Sequence[str] = ()  # why the call deserves less trust
    gate: Stage | None = None
    distance: float | None = None  # from the training slides

    @property
    def tumour_free(self) -> bool:
        return self.reason in (NO_CARCINOMA, NO_TUMOUR)

    @property
    def shown_stages(self) -> Sequence[Stage]:
        """Without a call, the subtype stages are not for people's eyes: they would pass for one."""
        if self.call is None:
            return [self.gate] if self.gate and self.tumour_free else []
        return [self.gate, *self.stages] if self.gate else self.stages
