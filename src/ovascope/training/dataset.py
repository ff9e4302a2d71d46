"""A cohort with its features, ready to train on."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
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
from ovascope.cohort.sites import lone_site_warnings
from ovascope.cohort.twins import find_twins, signature
from ovascope.core.errors import OvascopeError, refuse
from ovascope.core.progress import Job, Progress
from ovascope.features.bag import Bag, FeatureSpec
from ovascope.features.extractors import find_extractor
from ovascope.features.imported import check_scale, read_bag, read_features, require_whole
from ovascope.features.reproduction import reproduce
from ovascope.features.weights import find_weights
from ovascope.models.reference import slide_mean
from ovascope.models.trained import features_digest
from ovascope.slides.tiling import FEWEST_PATCHES
from ovascope.training.fits import BagFile
from ovascope.training.folds import Split, class_shortages, home_sites, make_splits, site_splits
from ovascope.training.gate import cut_for_gate
from ovascope.training.guards import Familiarity, familiarity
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
    kept_out: list[str] = field(default_factory=list)  # slides that a model was trained on, and their patients'
    synthetic: bool = False
    # By extractor too: parts of slides for the gate, with their targets, and each slide's mean features.
    region_bags: dict[str, dict[LabelledSlide, list[tuple[BagFile, int]]]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    means: dict[str, dict[LabelledSlide, NDArray]] = field(default_factory=lambda: defaultdict(dict))
    signatures: dict[LabelledSlide, tuple[NDArray, int]] = field(
        default_factory=dict
    )  # of whole bags, with their sizes
    to_train: bool = True  # or only to try a model on
    by_site: bool = False  # its folds hold out whole sites

    @property
    def omissions(self) -> list[str]:
        return [f"Left out: {why}" for why in self.left_out]

    @property
    def notes(self) -> list[str]:
        return [*self.omissions, *self.cohort.notes]

    @cached_property
    def splits(self) -> list[Split]:
        recipe, (labels, groups) = self.recipe, self._labels_and_groups()
        if self.by_site:
            return site_splits(
                labels, groups, [self.sites[group] for group in groups], recipe.folds, recipe.training.seed
            )
        return make_splits(labels, groups, recipe.folds, recipe.protocol, recipe.training.seed)

    @cached_property
    def sites(self) -> dict[str, str]:
        """By group."""
        everyone = self.cohort.everyone
        return home_sites([record.group for record in everyone], [record.site for record in everyone])

    @cached_property
    def elsewhere(self) -> "Dataset | None":
        """The slides whose site is known, in folds of whole sites, if every class has enough sites for that."""
        records = [record for record in self.cohort.records if record.group in self.sites]
        normals = [record for record in self.cohort.normals if record.group in self.sites]
        sites_by_class = Counter(label for label, _ in {(record.label, self.sites[record.group]) for record in records})
        if self.by_site or min(sites_by_class[name] for name in self.cohort.classes) < 2:
            return None
        other = replace(self, cohort=replace(self.cohort, records=records, normals=normals), by_site=True)
        return other if other.splits else None

    @property
    def why_not_elsewhere(self) -> str | None:
        if self.elsewhere:
            return None
        if not self.sites:
            return "Its table named no sites."
        if len(set(self.sites.values())) == 1:
            return "Its slides are from one site."
        lone = lone_site_warnings((record.label, record.site) for record in self.cohort.records)
        return "A class came from one site alone." if lone else "A class had too few patients outside its main site."

    @property
    def trains_on_samples(self) -> bool:
        return self.to_train and "sampled" in self.recipe.methods

    def shortages(self) -> list[str]:
        if not self.to_train:
            return []
        labels, groups = self._labels_and_groups()
        lacking = [f"There is no slide of class {name}." for name in self.cohort.classes if name not in labels]
        return lacking + class_shortages(labels, groups, self.recipe.folds, self.recipe.protocol)

    def _labels_and_groups(self) -> tuple[list[str], list[str]]:
        return [record.label for record in self.cohort.records], [record.group for record in self.cohort.records]

    @cached_property
    def folds(self) -> dict[LabelledSlide, int]:
        """The fold that holds out each slide. Tumour-free ones go with their patient or site, or are dealt in turn."""
        unit = {record: self.sites[record.group] if self.by_site else record.group for record in self.cohort.everyone}
        by_unit = {unit[self.cohort.records[n]]: fold for fold, split in enumerate(self.splits) for n in split.test}
        free = sorted(set(unit.values()) - by_unit.keys())
        by_unit |= {name: number % len(self.splits) for number, name in enumerate(free)}
        return {record: by_unit[name] for record, name in unit.items()}

    def familiarity(self, extractor: str, folds: Mapping[LabelledSlide, int], restained: bool = False) -> Familiarity:
        """Of the slides in `folds` and, where the networks learn from them too, their restained copies."""
        files, means = self.bags[extractor], self.means[extractor]
        copies = [(record, means[record]) for record in folds]
        if restained:
            offsets = {record: files[record].stain_offset for record in folds}
            copies += [(record, means[record] + offset) for record, offset in offsets.items() if offset is not None]
        return familiarity(
            slide_means=np.array([mean for _, mean in copies]),
            labels=["" if record in self.cohort.normals else record.label for record, _ in copies],
            groups=[record.group for record, _ in copies],
            folds=[folds[record] for record, _ in copies],
            sizes=[files[record].patches for record in folds],
        )


def build_dataset(
    labels: Labels, sources: Sources, recipe: Recipe, folder: Path, pool: Pool, sample: int | None = None
) -> Job[Dataset]:
    """Check everything, then extract into `folder` what is not given as features: all patches, or a `sample`."""
    cohort = yield from resolve_cohort(labels, sources, recipe.extractors, recipe.first_class, recipe.magnification)
    dataset = Dataset(cohort, recipe)
    yield from fill_dataset(dataset, sources, folder, pool, sample)
    if sources.features and sources.slides:
        for extractor in recipe.extractors:
            yield from _try_to_reproduce(dataset, extractor, sources, pool.device)
    return dataset


def fill_dataset(
    dataset: Dataset, sources: Sources, folder: Path, pool: Pool, sample: int | None, spec: FeatureSpec | None = None
) -> Job[None]:
    """`spec` is that of a model which is to take the features."""
    dataset.cohort.problems += dataset.shortages()
    if sources.features:
        faults = yield from _index(dataset)
        refuse(list(dict.fromkeys([*dataset.cohort.problems, *faults.values()])))
    else:
        specs = [spec] if spec else (yield from _find_specs(dataset, sources))
        extraction = Extraction(
            specs, sources.weights, folder, working_copy=True, sample=sample, restain=dataset.trains_on_samples
        )
        faults = yield from _extract(dataset, extraction, pool)
        faults |= yield from _index(dataset)
        _leave_out(dataset, faults)
    yield from _join_twins(dataset)


def _find_specs(dataset: Dataset, sources: Sources) -> Job[list[FeatureSpec]]:
    cohort, recipe, specs = dataset.cohort, dataset.recipe, []
    for extractor in () if cohort.problems else recipe.extractors:
        try:
            specs += yield from find_specs([extractor], sources.weights, recipe.tissue, recipe.magnification)
        except OvascopeError as error:
            cohort.problems.append(str(error))
    return specs


def _extract(dataset: Dataset, extraction: Extraction, pool: Pool) -> Job[dict[LabelledSlide, str]]:
    """Returns the slides that failed, with the reason."""
    cohort = dataset.cohort
    refuse(cohort.problems)
    if dataset.to_train:
        _ = replace(dataset).splits  # refuses patients that cannot be dealt, before the long work
    outcomes = yield from extract_slides(cohort.everyone, extraction, pool)
    faults = {}
    for record, outcome in zip(cohort.everyone, outcomes, strict=True):
        if isinstance(outcome, Failure):
            faults[record] = outcome.message
        else:
            cohort.notes += [f"{record.name}: {note}" for note in outcome]
            record.features = {spec.extractor: extraction.file(spec, record.name) for spec in extraction.specs}
    return faults


def _leave_out(dataset: Dataset, faults: dict[LabelledSlide, str]) -> None:
    cohort = dataset.cohort
    dataset.left_out = list(dict.fromkeys(faults.values()))
    cohort.records = [record for record in cohort.records if record not in faults]
    cohort.normals = [record for record in cohort.normals if record not in faults]
    nothing = [] if cohort.records else ["No slide is left."]
    if stoppers := cohort.problems + (nothing or dataset.shortages()):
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
    held = dataset.recipe.sampling.patches_per_slide if dataset.trains_on_samples else 0
    file = replace(_bag_file(bag, path, chosen, held), site=record.site)
    if held and bag.restained and (kept := chosen[bag.restained.rows]).any():
        before, after = bag.features[bag.restained.rows[kept]], bag.restained.features[kept]
        file = replace(file, restained=after, stain_offset=slide_mean(after) - slide_mean(before))
    dataset.bags[extractor][record] = file
    dataset.means[extractor][record] = slide_mean(bag.only(chosen).features)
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
