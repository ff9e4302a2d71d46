"""A finished trial as a model."""

import hashlib
from pathlib import Path

import numpy as np
import safetensors.numpy

from ovascope.core.digests import digest_of
from ovascope.core.version import __version__
from ovascope.features.extractors import find_extractor
from ovascope.models.files import save_model
from ovascope.models.manifest import CENTROIDS, Gate, Manifest
from ovascope.models.trained import TrainedModel, TrainingSlides
from ovascope.study.crossval import Trial
from ovascope.training.scores import confusion


def save_trial(trial: Trial, folder: Path, kept_folds: int | None = None) -> TrainedModel:
    """With `kept_folds`, a smaller model of only the first few, which does not know its training slides."""
    cohort, extractor = trial.cohort, trial.extractor
    parts = {f"stage{number}": fits for number, fits in enumerate(trial.fits, 1)} | {"gate": trial.gate_fits}
    tensors = {
        f"{part}-fold{fit.fold}.{key}": tensor
        for part, fits in parts.items()
        for fit in fits[:kept_folds]
        for key, tensor in safetensors.numpy.load_file(fit.network_file).items()
    }
    summary = cohort.familiarity(extractor)
    networks = safetensors.numpy.save(tensors | {CENTROIDS: summary.centroids})
    row = find_extractor(extractor)
    manifest = Manifest(
        name=folder.name,
        scheme=trial.scheme,
        aggregator=trial.aggregator,
        features=cohort.proven.get(extractor, cohort.specs[extractor]),
        imported_features=cohort.specs[extractor] if extractor in cohort.proven else None,
        thresholds=[fit.scores[1] for fit in trial.fits[0][:kept_folds]],
        calibrations=trial.calibrations,
        gate=_gate(trial, kept_folds) if trial.gate_fits else None,
        familiarity=summary.limits,
        networks_sha256=hashlib.sha256(networks).hexdigest(),
        performance=trial.performance,
        training=trial.settings.model_dump() | {"folds": cohort.recipe.folds},
        synthetic=cohort.synthetic,
        licence=f"Model: {cohort.recipe.licence}. Extractor: {row.licence if row else 'not stated'}.",
        ovascope_version=__version__,
    )
    return save_model(folder, manifest, networks, None if kept_folds else _training_slides(trial))


def _gate(trial: Trial, kept_folds: int | None) -> Gate:
    truth, logits = map(np.concatenate, zip(*trial.held_out(0), strict=True))
    return Gate(
        thresholds=[fit.scores[1] for fit in trial.gate_fits[:kept_folds]],
        calibration=trial.calibration(0),
        confusion=confusion(truth, logits.argmax(axis=1), 2).tolist(),
    )


def _training_slides(trial: Trial) -> TrainingSlides:
    cohort = trial.cohort
    folds = {cohort.bags[trial.extractor][case].identity: fold for case, fold in cohort.folds.items()}
    slides = TrainingSlides(digest_of("salt", list(folds)))  # unguessable without the whole cohort
    folds |= {case.digest: fold for case, fold in cohort.folds.items() if case.digest}
    slides.folds.update(sorted((slides.key(identity), fold) for identity, fold in folds.items()))
    return slides
