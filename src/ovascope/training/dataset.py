"""A cohort with its features, ready to train on."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ovascope.annotations.coverage import chosen_patches
from ovascope.annotations.regions import IGNORE, ONLY_HERE
from ovascope.batch.extracting import Extraction, extract_slides, find_specs
from ovascope.batch.pool import Pool
from ovascope.batch.workers import Failure
from ovascope.cohort.cohort import Cohort, LabelledSlide, Sources, duplicates, resolve_cohort
from ovascope.cohort.labels import Labels
from ovascope.cohort.twins import find_twins, signature
from ovascope.core.errors import OvascopeError, refuse
from ovascope.core.progress import Job, Progress
from ovascope.features.bag import Bag, FeatureSpec
from ovascope.features.extractors import find_extractor
from ovascope.features.imported import check_scale, read_bag, read_features, require_whole
from ovascope.features.reproduction import reproduce
from ovascope.features.weights import find_weights
from ovascope.models.trained import features_digest
from ovascope.slides.tiling import FEWEST_PATCHES
from ovascope.training.fits import BagFile
from ovascope.training.folds import Split, class_shortages, make_splits
from ovascope.training.gate import cut_for_gate
from ovascope.training.out_of_distribution import PATCHES_PER_SLIDE, Summary, summarise
from ovascope.training.recipe import Recipe

_ONE_SCALE = 1.3  # the spread of scanners at one nominal magnification


@dataclass
class Dataset:
    cohort: Cohort
    recipe: Recipe
    specs: dict[str, FeatureSpec] = field(default_factory=dict)  # by extractor
    proven: dict[str, FeatureSpec] = field(default_factory=dict)  # ours, where it reproduces imported features
    bags: dict[str, dict[LabelledSlide, BagFile]] = field(default_factory=dict)
    patch_um: dict[str, float] = field(default_factory=dict)  # by extractor, where the slides' scales tell it
    left_out: list[str] = field(default_factory=list)  # slides that failed after the work had begun
    synthetic: bool = False
    # By extractor too: parts of slides for the gate, with their targets, and a few patches of each slide.
    region_bags: dict[str, dict[LabelledSlide, list[tuple[BagFile, int]]]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    samples: dict[str, dict[LabelledSlide, NDArray]] = field(default_factory=lambda: defaultdict(dict))
    signatures: dict[LabelledSlide, tuple[NDArray, int]] = field(
        default_factory=dict
    )  # of whole bags, with their sizes
    _summaries: dict[tuple[str, bool], Summary] = field(default_factory=dict)

    @cached_property
    def splits(self) -> list[Split]:
        return make_splits(
            *self._labels_and_groups(), self.recipe.folds, self.recipe.protocol, self.recipe.training.seed
        )

    def shortages(self) -> list[str]:
        return class_shortages(*self._labels_and_groups(), self.recipe.folds, self.recipe.protocol)

    def _labels_and_groups(self) -> tuple[list[str], list[str]]:
        return [record.label for record in self.cohort.records], [record.group for record in self.cohort.records]

    @cached_property
    def folds(self) -> dict[LabelledSlide, int]:
        """The fold that holds out each slide. Tumour-free slides go with their patient, or are dealt in turn."""
        by_group = {self.cohort.records[n].group: fold for fold, split in enumerate(self.splits) for n in split.test}
        free = sorted({record.group for record in self.cohort.normals} - by_group.keys())
        by_group |= {group: number % len(self.splits) for number, group in enumerate(free)}
        return {record: by_group[record.group] for record in self.cohort.everyone}

    def feature_summary(self, extractor: str, gated: bool) -> Summary:
        """A model without a gate has learnt nothing from the tumour-free slides, so they are not familiar to it."""
        if (extractor, gated) not in self._summaries:
            records = self.cohort.everyone if gated else self.cohort.records
            samples = [self.samples[extractor][record] for record in records]
            sizes = [self.bags[extractor][record].patches for record in records]
            folds = [self.folds[record] for record in records]
            self._summaries[extractor, gated] = summarise(samples, folds, sizes, self.recipe.training.seed)
        return self._summaries[extractor, gated]


def build_dataset(
    labels: Labels, sources: Sources, recipe: Recipe, folder: Path, pool: Pool, sample: int | None = None
) -> Job[Dataset]:
    """Check everything, then extract into `folder` what is not given as features: all patches, or a `sample`."""
    cohort = yield from resolve_cohort(labels, sources, recipe.extractors, recipe.first_class, recipe.magnification)
    dataset = Dataset(cohort, recipe)
    cohort.problems += dataset.shortages()
    if sources.features:
        faults = yield from _index(dataset)
        refuse(list(dict.fromkeys([*cohort.problems, *faults.values()])))
    else:
        faults = yield from _extract(dataset, sources, folder, pool, sample)
        faults |= yield from _index(dataset)
        _leave_out(dataset, faults)
    yield from _join_twins(dataset)
    if sources.features and sources.slides:
        for extractor in recipe.extractors:
            yield from _try_to_reproduce(dataset, extractor, sources, pool.device)
    return dataset


def _extract(
    dataset: Dataset, sources: Sources, folder: Path, pool: Pool, sample: int | None
) -> Job[dict[LabelledSlide, str]]:
    """Returns the slides that failed, with the reason."""
    cohort, recipe, specs = dataset.cohort, dataset.recipe, []
    for extractor in () if cohort.problems else recipe.extractors:
        try:
            specs += yield from find_specs([extractor], sources.weights, recipe.tissue, recipe.magnification)
        except OvascopeError as error:
            cohort.problems.append(str(error))
    refuse(cohort.problems)
    _ = Dataset(cohort, recipe).splits  # refuses patients that cannot be dealt, before the long work
    extraction = Extraction(specs, sources.weights, folder, working_copy=True, sample=sample)
    outcomes = yield from extract_slides(cohort.everyone, extraction, pool)
    faults = {}
    for record, outcome in zip(cohort.everyone, outcomes, strict=True):
        if isinstance(outcome, Failure):
            faults[record] = outcome.message
        else:
            cohort.notes += [f"{record.name}: {note}" for note in outcome]
            record.features = {spec.extractor: extraction.file(spec, record.name) for spec in specs}
    return faults


def _leave_out(dataset: Dataset, faults: dict[LabelledSlide, str]) -> None:
    cohort = dataset.cohort
    dataset.left_out = list(dict.fromkeys(faults.values()))
    cohort.records = [record for record in cohort.records if record not in faults]
    cohort.normals = [record for record in cohort.normals if record not in faults]
    left = {record.label for record in cohort.records}
    lost = [f"No slide of class {name} is left." for name in cohort.classes if name not in left]
    if stoppers := cohort.problems + lost + dataset.shortages():
        refuse(dataset.left_out + stoppers)


def _join_twins(dataset: Dataset) -> Job[None]:
    cohort, records = dataset.cohort, dataset.cohort.everyone
    files = [dataset.bags[dataset.recipe.extractors[0]][record] for record in records]
    signatures, sizes = zip(*(dataset.signatures[record] for record in records), strict=True)

    def features_of(number: int) -> NDArray:
        file = files[number]
        return file.sample if len(file.sample) == sizes[number] else read_features(file.path)

    pairs = yield from find_twins(features_of, signatures, sizes)
    cohort.join_twins((records[first], records[second]) for first, second in pairs)
    if shortages := dataset.shortages():
        refuse([f"{shortage} Copies of one scan count once." for shortage in shortages])


def _try_to_reproduce(dataset: Dataset, extractor: str, sources: Sources, device: str) -> Job[None]:
    """A model of imported features may take slides only if our extractor gives the same features."""
    if not (dataset.specs[extractor].imported and (row := find_extractor(extractor))):
        return
    magnification = dataset.specs[extractor].magnification
    try:
        weights = yield from find_weights(row, sources.weights.get(extractor))
        pairs = [(record.open, record.features[extractor]) for record in dataset.cohort.everyone]
        yield from reproduce(pairs, weights, device, magnification)
    except OvascopeError as error:
        dataset.cohort.notes.append(f"The model will take only imported features, not slides. {error}")
    else:
        for record in dataset.cohort.everyone:  # so that the model knows its training slides as slides, too
            with record.open() as slide:
                record.digest = yield from slide.digest()
        dataset.proven[extractor] = weights.spec(dataset.recipe.tissue, magnification)
        dataset.cohort.notes.append(
            f"Ovascope's {extractor} reproduces these features, so the model also takes slides."
        )


def _index(dataset: Dataset) -> Job[dict[LabelledSlide, str]]:
    """Read every feature file once. Returns the slides that cannot be used, with the reason."""
    cohort, faults = dataset.cohort, {}
    for extractor in dataset.recipe.extractors:
        specs, widths_um = {}, list[float]()
        files = dataset.bags[extractor] = {}
        for done, record in enumerate(cohort.everyone):
            yield Progress(f"Checking the {extractor} features", done, len(cohort.everyone))
            if path := record.features.get(extractor):
                try:
                    bag = read_bag(path, record.mpp)
                    check_scale(bag, path, record.mpp, bag.spec.patch_um, nominal=bag.spec.imported)
                    _add_bag(dataset, extractor, record, bag)
                except OvascopeError as error:
                    faults[record] = str(error)
                    continue
                specs[record] = bag.spec
                if bag.patches and record.mpp:
                    widths_um.append(bag.patches.size * record.mpp)
        if widths_um and max(widths_um) < _ONE_SCALE * min(widths_um):
            dataset.patch_um[extractor] = float(np.median(widths_um))
        if specs:
            usual = dataset.specs[extractor] = Counter(specs.values()).most_common(1)[0][0]
            cohort.problems += [
                f"{files[record].path} was made unlike the other feature files: {usual.differences(spec)}."
                for record, spec in specs.items()
                if spec != usual
            ]
            if "magnification" in dataset.recipe.model_fields_set and usual.patch_um:
                cohort.problems += _magnification_faults(usual, dataset.recipe.magnification)
            if not usual.imported and usual.extractor != extractor:
                cohort.problems.append(f"The feature files were made by {usual.extractor}, not by {extractor}.")
        cohort.problems += duplicates({record: file.identity for record, file in files.items()})
    folders = {next(iter(files.values())).path.parent for files in dataset.bags.values() if files}
    if 0 < len(folders) < sum(map(bool, dataset.bags.values())):
        cohort.problems.append("Several extractors need a folder of features each, named after the extractor.")
    return faults


def _magnification_faults(spec: FeatureSpec, asked: int) -> list[str]:
    if spec.magnification == asked:
        return []
    return [f"The feature files were made at {spec.magnification}x, not {asked}x. Leave out --magnification."]


def _add_bag(dataset: Dataset, extractor: str, record: LabelledSlide, bag: Bag) -> None:
    path, chosen = record.features[extractor], _chosen(bag, record)
    if "paper" in dataset.recipe.methods:
        require_whole(bag, path)
    held = dataset.recipe.sampling.patches_per_slide if "sampled" in dataset.recipe.methods else 0
    dataset.bags[extractor][record] = _bag_file(bag, path, chosen, held)
    dataset.samples[extractor][record] = _shuffled(bag.only(chosen).features, PATCHES_PER_SLIDE)
    parts = [] if record in dataset.cohort.normals else cut_for_gate(bag, chosen, record.annotations)
    dataset.region_bags[extractor][record] = [(_bag_file(bag, path, part, held), target) for part, target in parts]
    if extractor == dataset.recipe.extractors[0]:
        dataset.signatures[record] = signature(bag.features), len(bag)
    dataset.synthetic |= bag.synthetic


def _chosen(bag: Bag, record: LabelledSlide) -> NDArray[np.bool_]:
    if bag.too_damaged:
        raise OvascopeError(f"{record.name}: {bag.damage} That is too many to train on.")
    if not any(region.label in (ONLY_HERE, IGNORE) for region in record.annotations):
        return np.ones(len(bag), bool)
    if bag.patches is None:
        raise OvascopeError(f"{record.name} has Region or Ignore annotations. {' '.join(bag.notes)}")
    chosen = chosen_patches(bag.patches, record.annotations.regions)
    if chosen.sum() < min(FEWEST_PATCHES, len(bag)):
        raise OvascopeError(f"{record.name}: its Region and Ignore annotations leave only {chosen.sum()} patches.")
    return chosen


def _bag_file(bag: Bag, path: Path, chosen: NDArray[np.bool_], held: int) -> BagFile:
    features = bag.only(chosen).features
    return BagFile(
        path=path,
        chosen=None if chosen.all() else chosen,
        digest=features_digest(features),
        identity=bag.identity,
        patches=len(features),
        sample=_shuffled(features, held),
    )


def _shuffled(features: NDArray, most: int) -> NDArray:
    return features[np.random.default_rng(0).permutation(len(features))[:most]]
