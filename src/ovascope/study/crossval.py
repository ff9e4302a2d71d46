"""Cross-validating configurations, and saving each as a model."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from ovascope.batch.pool import Failure, Pool
from ovascope.core.digests import digest_of
from ovascope.core.errors import refuse
from ovascope.core.progress import Job, Progress
from ovascope.core.version import __version__
from ovascope.models.files import save_model
from ovascope.models.manifest import AggregatorName, Manifest, Performance
from ovascope.models.model import Model, TrainingSlides
from ovascope.models.scheme import Decision, Scheme, Strategy
from ovascope.study.cohort import Cohort
from ovascope.training.fits import BagFile, Fit
from ovascope.training.folds import Split
from ovascope.training.recipe import Recipe
from ovascope.training.scores import accuracy_interval, balanced_accuracy, confusion


@dataclass(eq=False)
class Trial:
    """One configuration on one cohort: a network for each stage and fold."""

    cohort: Cohort
    splits: list[Split]
    recipe: Recipe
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

    @cached_property
    def fits(self) -> list[list[Fit]]:
        """By stage, then by fold."""
        return [
            [self._fit(stage, fold) for fold in range(len(self.splits))]
            for stage in range(1, len(self.scheme.outputs) + 1)
        ]

    def _fit(self, stage: int, fold: int) -> Fit:
        cases, bags, split = self.cohort.roster.cases, self.cohort.bags[self.extractor], self.splits[fold]

        def examples(numbers: NDArray) -> list[tuple[BagFile, int]]:
            pairs = ((bags[cases[n]], self.scheme.target(cases[n].label, stage)) for n in numbers)
            return [(bag, target) for bag, target in pairs if target is not None]

        return Fit(
            self.aggregator,
            self.cohort.specs[self.extractor].width,
            len(self.scheme.outputs[stage - 1]),
            self.scheme.has_threshold(stage),
            self.recipe.training,
            fold,
            examples(split.train),
            examples(split.validation),
            [bags[cases[n]] for n in split.test],
            self.folder.absolute(),
        )

    @cached_property
    def _scores(self) -> list[list[dict]]:
        return [[json.loads(fit.scores_file.read_bytes()) for fit in stage] for stage in self.fits]

    @cached_property
    def folds(self) -> NDArray[np.intp]:
        """The fold that holds out each case."""
        folds = np.empty(len(self.cohort.roster.cases), np.intp)
        for fold, split in enumerate(self.splits):
            folds[split.test] = fold
        return folds

    @cached_property
    def decisions(self) -> list[Decision]:
        """Each case's, by the networks that never saw it."""
        found = {}
        for fold, split in enumerate(self.splits):
            for row, case in enumerate(split.test):
                logits = [np.array([stage[fold]["logits"][row]]) for stage in self._scores]
                found[case] = self.scheme.decide(logits, [self._scores[0][fold]["threshold"]])
        return [found[case] for case in sorted(found)]

    @cached_property
    def truth(self) -> NDArray[np.intp]:
        return np.array([self.scheme.classes.index(case.label) for case in self.cohort.roster.cases])

    @cached_property
    def calls(self) -> NDArray[np.intp]:
        return np.array([self.scheme.classes.index(decision.call) for decision in self.decisions])

    def confusion(self, cases: NDArray | slice = slice(None)) -> NDArray[np.intp]:
        return confusion(self.truth[cases], self.calls[cases], len(self.scheme.classes))

    @cached_property
    def performance(self) -> Performance:
        groups, seed = [case.group for case in self.cohort.roster.cases], self.recipe.training.seed
        return Performance(
            protocol=self.recipe.protocol,
            balanced_accuracy=balanced_accuracy(self.confusion()),
            interval=accuracy_interval(self.truth, self.calls, len(self.scheme.classes), groups, seed),
            confusion=self.confusion().tolist(),
        )

    def save(self, folder: Path, name: str, kept_folds: int | None = None) -> Model:
        """With `kept_folds`, a smaller model of only the first few, which does not know its training slides."""
        networks = safetensors.numpy.save(
            {
                f"stage{stage}-fold{fold}.{key}": tensor
                for stage, fits in enumerate(self.fits, 1)
                for fold, fit in enumerate(fits[:kept_folds])
                for key, tensor in safetensors.numpy.load_file(fit.network_file).items()
            }
        )
        manifest = Manifest(
            name=name,
            scheme=self.scheme,
            aggregator=self.aggregator,
            features=self.cohort.specs[self.extractor],
            thresholds=[scores["threshold"] for scores in self._scores[0][:kept_folds]],
            networks_sha256=hashlib.sha256(networks).hexdigest(),
            performance=self.performance,
            training=self.recipe.training.model_dump() | {"folds": self.recipe.folds},
            synthetic=self.cohort.synthetic,
            ovascope_version=__version__,
        )
        return save_model(folder, manifest, networks, None if kept_folds else self._training_slides())

    def _training_slides(self) -> TrainingSlides:
        identities = [self.cohort.bags[self.extractor][case].identity for case in self.cohort.roster.cases]
        slides = TrainingSlides(digest_of("salt", identities))  # unguessable without the whole cohort
        slides.folds.update(sorted(zip(map(slides.key, identities), self.folds.tolist(), strict=True)))
        return slides


def cross_validate(trials: Sequence[Trial], pool: Pool) -> Job[None]:
    """Train whatever is not trained yet."""
    named = {fit.scores_file: (trial.name, fit) for trial in trials for stage in trial.fits for fit in stage}
    # Fold by fold, so that quick and slow networks mix and the time left is about right from the start.
    todo = sorted((pair for file, pair in named.items() if not file.is_file()), key=lambda pair: pair[1].fold)
    if not todo:
        return
    step = f"Training {len(todo)} of {len(named)} networks"
    yield Progress(step)
    outcomes = yield from pool.run(step, [partial(_run, fit, pool.device) for _, fit in todo], one_core_each=True)
    failed = {f"{name}: {o.message}" for (name, _), o in zip(todo, outcomes, strict=True) if isinstance(o, Failure)}
    unseen = [fit for _, fit in todo if not fit.scores_file.is_file()]
    refuse(
        sorted(failed)
        or [f"The workers' {fit.folder} is not this machine's. Use a shared folder." for fit in unseen[:1]]
    )


def _run(fit: Fit, device: str) -> Job[None]:
    from ovascope.training.loop import run_fit  # torch is for the workers

    return run_fit(fit, device)
