"""Cross-validating one configuration."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ovascope.batch.pool import Pool
from ovascope.batch.turns import Failure
from ovascope.core.errors import OvascopeError, refuse
from ovascope.core.progress import Job
from ovascope.models.decision import NO_CARCINOMA, Decision
from ovascope.models.manifest import LEAST_SENSITIVITY, LEAST_SPECIFICITY, AggregatorName, Gate, Performance
from ovascope.models.scheme import Calibration, Scheme, Strategy
from ovascope.study.cohort import Cohort
from ovascope.study.roster import Case
from ovascope.training.calibration import calibrate
from ovascope.training.fits import BagFile, Fit
from ovascope.training.folds import inner_split
from ovascope.training.gate import CARCINOMA, TUMOUR_FREE, too_few_for_gate
from ovascope.training.recipe import Training
from ovascope.training.scores import accuracy_interval, balanced_accuracy, confusion

Examples = list[tuple[BagFile, int]]


@dataclass(eq=False)
class Trial:
    """One configuration on one cohort: a network for each stage and fold."""

    cohort: Cohort
    settings: Training
    extractor: str
    aggregator: AggregatorName
    strategy: Strategy
    folder: Path  # for finished folds

    @property
    def name(self) -> str:
        return f"{self.extractor}-{self.aggregator}{'-flat' if self.strategy == 'flat' else ''}"

    @cached_property
    def scheme(self) -> Scheme:
        return Scheme(classes=self.cohort.roster.classes, strategy=self.strategy)

    # The networks to train

    @cached_property
    def fits(self) -> list[list[Fit]]:
        """By stage, then by fold."""
        cases, bags = self.cohort.roster.cases, self.cohort.bags[self.extractor]

        def examples(numbers: NDArray, stage: int) -> Examples:
            pairs = ((bags[cases[n]], self.scheme.target(cases[n].label, stage)) for n in numbers)
            return [(bag, target) for bag, target in pairs if target is not None]

        return [
            [
                self._fit(
                    (len(names), self.scheme.has_threshold(stage), fold),
                    (examples(split.train, stage), examples(split.validation, stage)),
                    [bags[cases[n]] for n in split.test],
                )
                for fold, split in enumerate(self.cohort.splits)
            ]
            for stage, names in enumerate(self.scheme.outputs, 1)
        ]

    @cached_property
    def gate_fits(self) -> list[Fit]:
        """By fold. Empty if the cohort has too few examples."""
        if self._gate_shortage:
            return []
        folds, fits = self.cohort.folds, []
        for fold in range(len(self.cohort.splits)):
            rest = [case for case in folds if folds[case] != fold]
            parts = inner_split(self._gate_strata(rest), np.array([case.group for case in rest]), self.settings.seed)
            train, validation = (self._gate_examples([rest[n] for n in part]) for part in parts)
            fits.append(self._fit((2, True, fold), (train, validation), [bag for bag, _ in self._gate_tests(fold)]))
        return fits

    @cached_property
    def _gate_shortage(self) -> str | None:
        folds = self.cohort.folds
        free = {case.group: folds[case] for case in folds if self._has_free_tissue(case)}
        if shortage := too_few_for_gate(len(free), len({case.group for case in self.cohort.roster.cases})):
            return shortage
        if len(free) - max(Counter(free.values()).values()) < 2:  # one to train on, and one to validate on
            return "A gate needs tumour-free tissue in several folds, and nearly all of it fell into one."
        return None

    def _has_free_tissue(self, case: Case) -> bool:
        return any(target == TUMOUR_FREE for _, target in self._gate_examples([case]))

    def _gate_strata(self, cases: Sequence[Case]) -> NDArray[np.bool_]:
        """Each side of a split must get both kinds of example. An outlined carcinoma slide brings both by itself."""
        groups = np.array([case.group for case in cases])
        normal = np.array([case in self.cohort.roster.normals for case in cases])
        free = np.array([self._has_free_tissue(case) for case in cases])
        for strata in (normal, free):
            if min(len(set(groups[strata])), len(set(groups[~strata]))) > 1:
                return strata
        return np.ones(len(cases), bool)

    def _gate_examples(self, cases: Sequence[Case]) -> Examples:
        bags, cuttings = self.cohort.bags[self.extractor], self.cohort.cuttings[self.extractor]
        whole = [(bags[case], TUMOUR_FREE if case in self.cohort.roster.normals else CARCINOMA) for case in cases]
        return whole + [example for case in cases for example in cuttings[case]]

    def _gate_tests(self, fold: int) -> Examples:
        """The fold's carcinoma slides come first, in the order of its split."""
        return self._gate_examples([case for case, own in self.cohort.folds.items() if own == fold])

    def _fit(self, kind: tuple[int, bool, int], examples: tuple[Examples, Examples], test: list[BagFile]) -> Fit:
        classes, thresholded, fold = kind
        width = self.cohort.specs[self.extractor].width
        return Fit(
            self.aggregator, width, classes, thresholded, self.settings, fold, *examples, test, self.folder.absolute()
        )

    @property
    def all_fits(self) -> list[Fit]:
        return [fit for part in (*self.fits, self.gate_fits) for fit in part]

    # What they make of the slides that they never saw

    def held_out(self, stage: int) -> list[tuple[NDArray, NDArray]]:
        """For each fold: the targets of the slides that the stage is for, and their logits. Stage 0 is the gate."""
        cases, found = self.cohort.roster.cases, []
        for fit, split in zip(self.fits[stage - 1] if stage else self.gate_fits, self.cohort.splits, strict=True):
            if stage:
                targets = [self.scheme.target(cases[n].label, stage) for n in split.test]
            else:
                targets = [target for _, target in self._gate_tests(fit.fold)]
            logits, threshold = fit.scores
            relative = logits - threshold * np.eye(fit.classes)[0]
            found.append(
                (np.array([t for t in targets if t is not None], int), relative[[t is not None for t in targets]])
            )
        return found

    def calibration(self, stage: int) -> Calibration:
        truth, logits = map(np.concatenate, zip(*self.held_out(stage), strict=True))
        return calibrate(logits, truth, stage == 0 or self.scheme.has_threshold(stage))

    @cached_property
    def calibrations(self) -> list[Calibration]:
        return [self.calibration(stage) for stage in range(1, len(self.fits) + 1)]

    @cached_property
    def _stopped(self) -> NDArray[np.bool_]:
        """Whether the gate that never saw a carcinoma slide takes it for tumour-free."""
        stopped = np.zeros(len(self.truth), bool)
        for split, (_, logits) in zip(self.cohort.splits, self.held_out(0), strict=True):
            stopped[split.test] = logits[: len(split.test)].argmax(axis=1) == TUMOUR_FREE
        return stopped

    @cached_property
    def _tried_gate(self) -> Gate:
        """Its sensitivity is that on whole slides. Parts cut from a tumour are easier, and would flatter it."""
        truth, logits = map(np.concatenate, zip(*self.held_out(0), strict=True))
        mistaken, cleared = confusion(truth, logits.argmax(axis=1), 2)[TUMOUR_FREE].tolist()
        missed = int(self._stopped.sum())
        return Gate(
            thresholds=[fit.scores[1] for fit in self.gate_fits],
            calibration=self.calibration(0),
            confusion=((len(self.truth) - missed, missed), (mistaken, cleared)),
        )

    @property
    def gate(self) -> Gate | None:
        return None if self.why_no_gate else self._tried_gate

    @property
    def why_no_gate(self) -> str | None:
        if self._gate_shortage or self._tried_gate.proven:
            return self._gate_shortage
        return (
            f"A gate was trained and left out. {self._tried_gate.sentence()} "
            f"It must pass {LEAST_SENSITIVITY:.0%} and stop {LEAST_SPECIFICITY:.0%}."
        )

    @cached_property
    def decisions(self) -> list[Decision]:
        """Before the gate."""
        found = {}
        for fold, split in enumerate(self.cohort.splits):
            for row, case in enumerate(split.test):
                logits = [stage[fold].scores[0][row : row + 1] for stage in self.fits]
                found[case] = self.scheme.decide(logits, [self.fits[0][fold].scores[1]], self.calibrations)
        return [found[case] for case in sorted(found)]

    @cached_property
    def truth(self) -> NDArray[np.intp]:
        return np.array([self.scheme.classes.index(case.label) for case in self.cohort.roster.cases])

    @property
    def outcomes(self) -> tuple[str, ...]:
        return (*self.scheme.classes, NO_CARCINOMA) if self.gate else self.scheme.classes

    @cached_property
    def calls(self) -> NDArray[np.intp]:
        """What the model delivers, as numbers of `outcomes`."""
        calls = np.array([self.scheme.classes.index(decision.call) for decision in self.decisions])
        if self.gate:
            calls[self._stopped] = self.outcomes.index(NO_CARCINOMA)
        return calls

    def confusion(self, cases: NDArray | slice = slice(None)) -> NDArray[np.intp]:
        """A row for each class, and a column for each outcome."""
        return confusion(self.truth[cases], self.calls[cases], len(self.outcomes))[: len(self.scheme.classes)]

    @cached_property
    def performance(self) -> Performance:
        groups = [case.group for case in self.cohort.roster.cases]
        return Performance(
            protocol=self.cohort.recipe.protocol,
            balanced_accuracy=balanced_accuracy(self.confusion()),
            interval=accuracy_interval(self.truth, self.calls, len(self.outcomes), groups, self.settings.seed),
            confusion=self.confusion().tolist(),
            patients=len(set(groups)),
            grouping=self.cohort.roster.grouping,
        )


def cross_validate(fits: Sequence[Fit], pool: Pool) -> Job[None]:
    """Train whatever is not trained yet."""
    distinct = {fit.scores_file: fit for fit in fits}
    # Fold by fold, so that quick and slow networks mix and the time left is about right from the start.
    todo = sorted((fit for fit in distinct.values() if not fit.finished), key=lambda fit: fit.fold)
    step = f"Training {len(todo)} of {len(distinct)} networks"
    workers = _workers_on_a_device(pool, len(todo))
    outcomes = yield from pool.run(step, [partial(_run, fit, pool.device, workers) for fit in todo], training=True)
    refuse(sorted({outcome.message for outcome in outcomes if isinstance(outcome, Failure)}))
    if missing := [fit for fit in todo if not fit.finished]:
        raise OvascopeError(f"The workers' {missing[0].folder} is not this machine's. Use a shared folder.")


def _workers_on_a_device(pool: Pool, jobs: int) -> int:
    if pool.scheduler or not jobs:
        return 1
    return max(Counter(worker.get("CUDA_VISIBLE_DEVICES") for worker in pool.environments(jobs, True)).values())


def _run(fit: Fit, device: str, workers_on_device: int) -> Job[None]:
    from ovascope.training.loop import run_fit  # torch is for the workers

    return run_fit(fit, device, workers_on_device)
