"""A new model for one lab: another's networks, trained on with a few of the lab's own slides."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from ovascope.batch.pool import Pool
from ovascope.cohort.cohort import Sources
from ovascope.cohort.labels import Labels
from ovascope.core.errors import OvascopeError, refuse
from ovascope.core.files import require_writable
from ovascope.core.progress import Job, Progress
from ovascope.core.version import __version__
from ovascope.models.files import keep_check, protect_model_folder, save_model
from ovascope.models.manifest import FORMAT_VERSION, NETWORKS_FILE, CarcinomaGate, Manifest
from ovascope.models.model import Model
from ovascope.models.seal import seal
from ovascope.models.trained import TrainedModel
from ovascope.training.cross_validation import Trial, cross_validate
from ovascope.training.dataset import Dataset
from ovascope.training.evaluate import Evaluation, evaluate_dataset
from ovascope.training.fits import Fit, Start
from ovascope.training.local import local_dataset
from ovascope.training.recipe import Recipe, Sampling, Training
from ovascope.training.train import network_tensors, training_slides, working_folder

Settings = TypeVar("Settings", Training, Sampling)
_FEWEST_FOLDS = 5
# Short and gentle, so that a few slides move the networks without erasing what many taught them.
_SAMPLING = {"steps": 60, "learning_rate": 1e-3, "site_shift": 0.0}
_WHOLE_SLIDES = Training(epochs=10)
# Shares of the learning rate. Where the labs hardly differ, a few slides can only add noise, and the least wins.
_STRENGTHS = (0.1, 0.4, 1.0)


@dataclass(eq=False, kw_only=True)
class Adaptation(Trial):
    """Each fold goes on from one of the original's folds. The gate is the original's, and is not trained."""

    original: TrainedModel
    before: Evaluation  # of the original, on the same slides
    strength: float

    @property
    def held_out_loss(self) -> float:
        """The log loss, with the classes counting equally. On so few slides it is far steadier than the accuracy."""
        pairs = zip(self.predictions, self.dataset.cohort.records, strict=True)
        losses = [-np.log(max(prediction.probabilities[record.label], 1e-12)) for prediction, record in pairs]
        return float(np.average(losses, weights=1 / np.bincount(self.truth)[self.truth]))

    @cached_property
    def _tensors(self) -> dict[str, NDArray]:
        return safetensors.numpy.load((self.original.folder / NETWORKS_FILE).read_bytes())

    def source_of(self, fold: int) -> int:
        return fold % len(self.original.manifest.thresholds)

    def original_network(self, part: str, fold: int) -> dict[str, NDArray]:
        prefix = f"{part}-fold{self.source_of(fold)}."
        return {key.removeprefix(prefix): tensor for key, tensor in self._tensors.items() if key.startswith(prefix)}

    @cached_property
    def elsewhere(self) -> None:
        return None

    @cached_property
    def gate_fits(self) -> list[Fit]:
        return []

    @property
    def gate(self) -> CarcinomaGate | None:
        if not (gate := self.original.manifest.gate):
            return None
        thresholds = [gate.thresholds[self.source_of(fold)] for fold in range(len(self.dataset.splits))]
        return gate.model_copy(update={"thresholds": thresholds})

    @cached_property
    def _stopped(self) -> NDArray[np.bool_]:
        gates = [self.before.as_it_came[record].gate for record in self.dataset.cohort.records]
        return np.array([gate is not None and gate.outcome != gate.target for gate in gates])

    def _fit(self, stage: int, fold: int, *examples: Any, **named: Any) -> Fit:
        """The slides are too few to spare any for picking an epoch or a threshold."""
        fit = super()._fit(stage, fold, *examples, **named)
        threshold = self.original.manifest.thresholds[self.source_of(fold)] if fit.thresholded else 0.0
        start = Start(safetensors.numpy.save(self.original_network(f"stage{stage}", fold)), threshold)
        settings, sampling = self._weakened(fit.settings), fit.sampling and self._weakened(fit.sampling)
        train = fit.train + fit.validation
        return replace(fit, train=train, validation=[], start=start, settings=settings, sampling=sampling)

    def _weakened(self, settings: Settings) -> Settings:
        return settings.model_copy(update={"learning_rate": self.strength * settings.learning_rate})


def adapt_model(
    model: Model, labels: Labels, sources: Sources, out: Path, pool: Pool
) -> Job[tuple[TrainedModel, Dataset]]:
    out = out.resolve()
    if not isinstance(model, TrainedModel):
        raise OvascopeError(f"{model.name} has no trained networks to adapt. Train a model on your slides instead.")
    if out == model.folder.resolve():
        raise OvascopeError(f"{out} is the original model, which is never changed. Choose another place.")
    protect_model_folder(out)
    require_writable(out)
    original, manifest = model.with_check(None), model.manifest
    recipe = _recipe(manifest)
    with working_folder(out if pool.scheduler else None, str(out)) as work:
        dataset = yield from local_dataset(original, labels, sources, recipe, work, pool, to_train=True)
        refuse(dataset.shortages())
        before = yield from evaluate_dataset(original, dataset)
        configuration = (manifest.features.extractor, manifest.aggregator, manifest.scheme.strategy)
        same = (dataset, recipe.training, *configuration, work, dataset.recipe.methods[0])
        trials = [Adaptation(*same, before=before, original=original, strength=strength) for strength in _STRENGTHS]
        yield from cross_validate([fit for trial in trials for fit in trial.all_fits], pool)
        trial = min(trials, key=lambda trial: trial.held_out_loss)
        yield Progress("Saving the model")
        adapted = _save(trial, out).with_check(None)
        # It knows these slides, and asks of each only the fold that did not fit it.
        check = (yield from evaluate_dataset(adapted, dataset)).check()
    return keep_check(adapted, check) or adapted, dataset


def _recipe(manifest: Manifest) -> Recipe:
    draw = {"patches_per_draw": manifest.patches_per_draw} if manifest.patches_per_draw else {}
    sampling = Sampling.model_validate({"hidden": manifest.hidden, **draw, **_SAMPLING})
    folds = max(len(manifest.thresholds), _FEWEST_FOLDS)
    return Recipe().model_copy(update={"folds": folds, "sampling": sampling, "training": _WHOLE_SLIDES})


def _save(trial: Adaptation, out: Path) -> TrainedModel:
    dataset, original, gate, before = trial.dataset, trial.original, trial.gate, trial.before
    tensors = network_tensors(trial.parts)
    for fold in range(len(dataset.splits)) if gate else ():
        tensors |= {f"gate-fold{fold}.{key}": one for key, one in trial.original_network("gate", fold).items()}
    reference, limits = trial.familiarity
    changes = {
        "format_version": FORMAT_VERSION,
        "name": out.name,
        "thresholds": [fit.scores[1] for fit in trial.fits[0]],
        "calibrations": trial.calibrations,
        "floors": trial.floors(),
        "gate": gate,
        "familiarity": limits,
        "performance": trial.performance,
        "same_site": None,
        "why_not_elsewhere": "It was adapted to one lab.",
        "adapted_from": f"{original.name}, which scored {before.scores(before.once_checked).figure} there",
        "training": (trial.sampling or trial.settings).model_dump()
        | {"folds": len(dataset.splits), "strength": trial.strength},
        "ovascope_version": __version__,
    }
    manifest, networks = seal(original.manifest.model_copy(update=changes), {**tensors, **reference.tensors()})
    return save_model(out, manifest, networks, training_slides(trial, original.training_slides))
