"""How a model's stages divide its classes, and how their logits become a call."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator
from scipy.special import expit, softmax

from ovascope.core.records import Record
from ovascope.models.decision import Decision, Stage

_LEAST_AGREEMENT = 0.75  # of the folds
Strategy: TypeAlias = Literal["cascade", "flat"]


class Calibration(Record):
    """Rescales a stage's log odds. It changes probabilities, never the outcome."""

    slope: float = Field(default=1.0, gt=0)
    offset: float = 0.0  # the log odds at the threshold
    close: float = Field(default=0.0, ge=0)  # a smaller lead than this is uncertain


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

    def stage(self, number: int, logits: NDArray, thresholds: Sequence[float], calibration: Calibration) -> Stage:
        """`logits` has a row for each fold, and `thresholds` are those folds' cuts."""
        names, title = self.outputs[number - 1], "All classes" if self.strategy == "flat" else f"Stage {number}"
        if self.has_threshold(number):
            margins = logits[:, 0] - logits[:, 1] - thresholds
            lead = calibration.slope * float(margins.mean())
            p, best, votes = float(expit(lead + calibration.offset)), int(lead < 0), margins < 0
            shares, target, threshold = [p, 1 - p], 0, float(expit(calibration.offset))
        else:
            odds = calibration.slope * np.log(softmax(logits, axis=1).mean(axis=0).clip(1e-300))
            best, votes, lead = int(odds.argmax()), logits.argmax(axis=1), float(np.diff(np.sort(odds))[-1])
            shares, target, threshold = softmax(odds).tolist(), best, None
        probabilities, agreeing = dict(zip(names, shares, strict=True)), int((votes == best).sum())
        return Stage(
            title, number, probabilities, names[best], names[target], threshold, agreeing, len(logits), abs(lead)
        )

    def decide(
        self, logits: Sequence[NDArray], thresholds: Sequence[float], calibrations: Sequence[Calibration]
    ) -> Decision:
        """`logits` and `calibrations` have an entry for each stage."""
        stages = [
            self.stage(n, rows, thresholds, c) for n, (rows, c) in enumerate(zip(logits, calibrations, strict=True), 1)
        ]
        one, first = stages[0], self.classes[0]
        call, probabilities, rivals = one.outcome, one.probabilities, [_runner_up(one)]
        if len(stages) == 2:
            two, p = stages[1], one.probabilities[first]
            probabilities = {first: p} | {name: (1 - p) * share for name, share in two.probabilities.items()}
            call, rivals = (first, [two.outcome]) if call == first else (two.outcome, [first, _runner_up(two)])
        near = [
            rival
            for stage, calibration, rival in zip(stages, calibrations, rivals, strict=False)
            if stage.lead < calibration.close or stage.agreeing < _LEAST_AGREEMENT * stage.folds
        ]
        doubts = [f"Uncertain between {', '.join([call, *near[:-1]])} and {near[-1]}."] if near else []
        return Decision(call, probabilities, stages, doubts=doubts)


GATE = Scheme(classes=("carcinoma", "no carcinoma"))


def _runner_up(stage: Stage) -> str:
    return max((name for name in stage.probabilities if name != stage.outcome), key=stage.probabilities.__getitem__)
