"""A finished trial as a model."""

from pathlib import Path

import safetensors.numpy

from ovascope.core.digests import digest_of
from ovascope.core.version import __version__
from ovascope.features.extractors import find_extractor
from ovascope.models.files import save_model
from ovascope.models.manifest import CENTROIDS, Manifest
from ovascope.models.seal import seal
from ovascope.models.trained import TrainedModel, TrainingSlides
from ovascope.study.crossval import Trial


def save_trial(trial: Trial, folder: Path, kept_folds: int | None = None) -> TrainedModel:
    """With `kept_folds`, a smaller model of only the first few, which does not know its training slides."""
    cohort, extractor = trial.cohort, trial.extractor
    parts = {f"stage{number}": fits for number, fits in enumerate(trial.fits, 1)}
    if gate := trial.gate:
        parts["gate"] = trial.gate_fits
        gate = gate.model_copy(update={"thresholds": gate.thresholds[:kept_folds]})
    tensors = {
        f"{part}-fold{fit.fold}.{key}": tensor
        for part, fits in parts.items()
        for fit in fits[:kept_folds]
        for key, tensor in safetensors.numpy.load(fit.network_file.read_bytes()).items()
    }
    summary = cohort.familiarity(extractor, gated=gate is not None)
    row = find_extractor(extractor)
    manifest = Manifest(
        name=folder.name,
        scheme=trial.scheme,
        aggregator=trial.aggregator,
        features=cohort.proven.get(extractor, cohort.specs[extractor]),
        imported_features=cohort.specs[extractor] if extractor in cohort.proven else None,
        thresholds=[fit.scores[1] for fit in trial.fits[0][:kept_folds]],
        calibrations=trial.calibrations,
        gate=gate,
        why_no_gate=trial.why_no_gate,
        familiarity=summary.limits,
        networks_sha256="",  # until it is sealed
        performance=trial.performance,
        training=trial.settings.model_dump() | {"folds": cohort.recipe.folds},
        synthetic=cohort.synthetic,
        licence=f"Model: {cohort.recipe.licence}. Extractor: {row.licence if row else 'not stated'}.",
        ovascope_version=__version__,
    )
    manifest, networks = seal(manifest, tensors | {CENTROIDS: summary.centroids})
    return save_model(folder, manifest, networks, TrainingSlides() if kept_folds else _training_slides(trial))


def _training_slides(trial: Trial) -> TrainingSlides:
    cohort = trial.cohort
    folds = {cohort.bags[trial.extractor][case].identity: fold for case, fold in cohort.folds.items()}
    slides = TrainingSlides(digest_of("salt", list(folds)))  # unguessable without the whole cohort
    folds |= {case.digest: fold for case, fold in cohort.folds.items() if case.digest}
    folds |= {cohort.bags[trial.extractor][case].digest: fold for case, fold in cohort.folds.items()}
    slides.folds.update(sorted((slides.key(identity), fold) for identity, fold in folds.items()))
    return slides
