"""How a model's stages divide its classes, and how their logits become a call."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from ovascope.core.records import Record

Strategy: TypeAlias = Literal["cascade", "flat"]


@dataclass(frozen=True, eq=False)
class Stage:
    number: int
    probabilities: dict[str, float]
    outcome: str
    target: str  # the class that the map is drawn for
    threshold: float | None = None  # on the first class's probability, in Stage 1 of a cascade

    def to_json(self) -> dict[str, Any]:
        facts = {"stage": self.number, "probabilities": self.probabilities, "outcome": self.outcome}
        return facts | {"threshold": self.threshold, "map_target": self.target}


@dataclass(frozen=True, eq=False)
class Decision:
    call: str | None
    probabilities: dict[str, float] = field(default_factory=dict)
    stages: Sequence[Stage] = ()
    reason: str | None = None  # why there is no call


class Scheme(Record):
    classes: Annotated[tuple[str, ...], Field(min_length=2, max_length=100)]  # the first class leads
    strategy: Strategy = "cascade"

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if len(set(self.classes)) < len(self.classes):
            raise ValueError("a class is named twice")
        return self

    @property
    def outputs(self) -> list[tuple[str, ...]]:
        """The classes of each stage. A cascade of two classes needs no Stage 2."""
        first, *rest = self.classes
        if self.strategy == "flat":
            return [self.classes]
        return [(first, f"not {first}"), tuple(rest)] if len(rest) > 1 else [self.classes]

    def has_threshold(self, stage: int) -> bool:
        return self.strategy == "cascade" and stage == 1

    def target(self, label: str, stage: int) -> int | None:
        """The output that a slide of `label` should win, or None if the stage does not train on it."""
        outputs = self.outputs[stage - 1]
        return outputs.index(label) if label in outputs else 1 if stage == 1 else None

    def decide(self, logits: Sequence[NDArray], thresholds: Sequence[float]) -> Decision:
        """`logits` has, for each stage, a row for each fold; `thresholds` are those folds' Stage 1 cuts."""
        if self.strategy == "flat":
            only = self._likeliest(1, logits[0])
            return Decision(only.outcome, only.probabilities, [only])
        first, rest = self.outputs[0]
        margin, cut = float(np.mean(logits[0][:, 0] - logits[0][:, 1])), float(np.mean(thresholds))
        p = sigmoid(margin)
        one = Stage(1, {first: p, rest: 1 - p}, first if margin >= cut else rest, first, sigmoid(cut))
        if len(logits) == 1:
            return Decision(one.outcome, one.probabilities, [one])
        two = self._likeliest(2, logits[1])
        overall = {first: p} | {name: (1 - p) * share for name, share in two.probabilities.items()}
        return Decision(first if margin >= cut else two.outcome, overall, [one, two])

    def _likeliest(self, stage: int, logits: NDArray) -> Stage:
        names, mean = self.outputs[stage - 1], softmax(logits).mean(axis=0)
        best = names[int(mean.argmax())]
        return Stage(stage, dict(zip(names, mean.tolist(), strict=True)), best, best)


def sigmoid(logit: float) -> float:
    return float(np.exp(-np.logaddexp(0, -logit)))


def softmax(logits: NDArray) -> NDArray[np.float64]:
    logits = np.asarray(logits, np.float64)
    return np.exp(logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True))
