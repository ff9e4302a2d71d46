"""A roster with its features, ready to train on."""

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
from ovascope.batch.turns import Failure
from ovascope.core.errors import OvascopeError, refuse
from ovascope.core.progress import Job, Progress
from ovascope.features.bag import Bag
from ovascope.features.extractors import find_extractor
from ovascope.features.imported import read_bag
from ovascope.features.proof import reproduce
from ovascope.features.spec import FeatureSpec
from ovascope.features.weights import find_weights
from ovascope.models.trained import features_digest
from ovascope.slides.opening import open_slide
from ovascope.slides.tiling import FEWEST_PATCHES
from ovascope.study.roster import Case, Roster, Sources, duplicates, make_roster
from ovascope.training.familiarity import Summary, sample, summarise
from ovascope.training.fits import BagFile
from ovascope.training.folds import Split
from ovascope.training.gate import cut_for_gate
from ovascope.training.labels import Labels
from ovascope.training.recipe import Recipe
from ovascope.training.twins import find_twins, signature


@dataclass
class Cohort:
    roster: Roster
    recipe: Recipe
    specs: dict[str, FeatureSpec] = field(default_factory=dict)  # by extractor
    proven: dict[str, FeatureSpec] = field(default_factory=dict)  # ours, where it reproduces imported features
    bags: dict[str, dict[Case, BagFile]] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)  # slides that failed after the work had begun
    synthetic: bool = False
    # By extractor too: parts of slides for the gate, with their targets, and a few patches of each slide.
    cuttings: dict[str, dict[Case, list[tuple[BagFile, int]]]] = field(default_factory=lambda: defaultdict(dict))
    samples: dict[str, dict[Case, NDArray]] = field(default_factory=lambda: defaultdict(dict))
    signatures: dict[Case, tuple[NDArray, int]] = field(default_factory=dict)  # of whole bags, with their sizes
    _familiar: dict[tuple[str, bool], Summary] = field(default_factory=dict)

    @cached_property
    def splits(self) -> list[Split]:
        return self.roster.splits(self.recipe)

    @cached_property
    def folds(self) -> dict[Case, int]:
        """The fold that holds out each slide. Tumour-free slides go with their patient, or are dealt in turn."""
        by_group = {self.roster.cases[n].group: fold for fold, split in enumerate(self.splits) for n in split.test}
        free = sorted({case.group for case in self.roster.normals} - by_group.keys())
        by_group |= {group: number % len(self.splits) for number, group in enumerate(free)}
        return {case: by_group[case.group] for case in self.roster.everyone}

    def familiarity(self, extractor: str, gated: bool) -> Summary:
        """A model without a gate has learnt nothing from the tumour-free slides, so they are not familiar to it."""
        if (extractor, gated) not in self._familiar:
            cases = self.roster.everyone if gated else self.roster.cases
            samples = [self.samples[extractor][case] for case in cases]
            sizes = [self.bags[extractor][case].patches for case in cases]
            folds = [self.folds[case] for case in cases]
            self._familiar[extractor, gated] = summarise(samples, folds, sizes, self.recipe.training.seed)
        return self._familiar[extractor, gated]


def gather(labels: Labels, sources: Sources, recipe: Recipe, folder: Path, pool: Pool) -> Job[Cohort]:
    """Check everything, then extract into `folder` what is not given as features."""
    roster = yield from make_roster(labels, sources, recipe)
    cohort = Cohort(roster, recipe)
    if sources.features:
        faults = yield from _index(cohort, recipe)
        refuse(list(dict.fromkeys([*roster.problems, *faults.values()])))
        yield from _join_twins(cohort)
        for extractor in recipe.extractors if sources.slides else ():
            yield from _try_to_prove(cohort, extractor, sources, pool.device)
        return cohort
    specs = []
    for extractor in recipe.extractors if not roster.problems else ():
        try:
            specs += yield from find_specs([extractor], sources.weights, recipe.tissue)
        except OvascopeError as error:
            roster.problems.append(str(error))
    refuse(roster.problems)
    roster.splits(recipe)  # refuses patients that cannot be dealt
    extraction = Extraction(specs, sources.weights, folder, working_copy=True)
    outcomes = yield from extract_slides([(c.slide, c.mpp) for c in roster.everyone if c.slide], extraction, pool)
    faults = {}
    for case, outcome in zip(roster.everyone, outcomes, strict=True):
        if isinstance(outcome, Failure):
            faults[case] = outcome.message
        else:
            roster.notes += [f"{case.name}: {note}" for note in outcome]
            names = zip(recipe.extractors, specs, strict=True)
            case.features = {name: extraction.file(spec, case.name) for name, spec in names}
    faults |= yield from _index(cohort, recipe)
    cohort.left_out = list(dict.fromkeys(faults.values()))
    roster.cases, roster.normals = (
        [case for case in part if case not in faults] for part in (roster.cases, roster.normals)
    )
    lost = [f"No slide of class {c} is left." for c in roster.classes if all(k.label != c for k in roster.cases)]
    if stoppers := roster.problems + lost + roster.shortages(recipe):
        refuse(cohort.left_out + stoppers)
    yield from _join_twins(cohort)
    return cohort


def _join_twins(cohort: Cohort) -> Job[None]:
    roster, cases = cohort.roster, cohort.roster.everyone
    files = [case.features[cohort.recipe.extractors[0]] for case in cases]
    signatures, sizes = zip(*(cohort.signatures[case] for case in cases), strict=True)
    pairs = yield from find_twins(files, signatures, sizes)
    roster.join_twins((cases[first], cases[second]) for first, second in pairs)
    if shortages := roster.shortages(cohort.recipe):
        refuse([f"{shortage} Copies of one scan count once." for shortage in shortages])


def _try_to_prove(cohort: Cohort, extractor: str, sources: Sources, device: str) -> Job[None]:
    """A model of imported features may take slides only if our extractor gives the same features."""
    if not (cohort.specs[extractor].imported and (row := find_extractor(extractor))):
        return
    try:
        weights = yield from find_weights(row, sources.weights.get(extractor))
        pairs = [(case.slide, case.mpp, case.features[extractor]) for case in cohort.roster.everyone if case.slide]
        yield from reproduce(pairs, weights, device)
    except OvascopeError as error:
        cohort.roster.notes.append(f"The model will take only imported features, not slides. {error}")
    else:
        for case in cohort.roster.everyone:  # so that the model knows its training slides as slides, too
            with open_slide(str(case.slide), case.mpp) as slide:
                case.digest = yield from slide.digest()
        cohort.proven[extractor] = weights.spec(cohort.recipe.tissue)
        cohort.roster.notes.append(f"Ovascope's {extractor} reproduces these features, so the model also takes slides.")


def _index(cohort: Cohort, recipe: Recipe) -> Job[dict[Case, str]]:
    """Read every feature file once. Returns the cases that cannot be used, with the reason."""
    roster, faults = cohort.roster, {}
    for extractor in recipe.extractors:
        specs: dict[Case, FeatureSpec] = {}
        files = cohort.bags[extractor] = {}
        for done, case in enumerate(roster.everyone):
            yield Progress(f"Checking the {extractor} features", done, len(roster.everyone))
            if path := case.features.get(extractor):
                try:
                    bag = read_bag(path, case.mpp)
                    chosen = _chosen(bag, case)
                    files[case], specs[case] = _bag_file(bag, path, chosen), bag.spec
                    cohort.samples[extractor][case] = sample(bag.only(chosen).features)
                    parts = [] if case in roster.normals else cut_for_gate(bag, chosen, case.annotations)
                    cohort.cuttings[extractor][case] = [(_bag_file(bag, path, part), target) for part, target in parts]
                    if extractor == recipe.extractors[0]:
                        cohort.signatures[case] = signature(bag.features), len(bag)
                    cohort.synthetic |= bag.synthetic
                except OvascopeError as error:
                    faults[case] = str(error)
        if specs:
            usual = cohort.specs[extractor] = Counter(specs.values()).most_common(1)[0][0]
            roster.problems += [
                f"{files[case].path} was made unlike the other feature files: {usual.differences(spec)}."
                for case, spec in specs.items()
                if spec != usual
            ]
            if not usual.imported and usual.extractor != extractor:
                roster.problems.append(f"The feature files were made by {usual.extractor}, not by {extractor}.")
        roster.problems += duplicates({case: file.identity for case, file in files.items()})
    folders = {next(iter(files.values())).path.parent for files in cohort.bags.values() if files}
    if 0 < len(folders) < sum(map(bool, cohort.bags.values())):
        roster.problems.append("Several extractors need a folder of features each, named after the extractor.")
    return faults


def _chosen(bag: Bag, case: Case) -> NDArray[np.bool_]:
    if bag.too_damaged:
        raise OvascopeError(f"{case.name}: {bag.damage} That is too many to train on.")
    if not any(region.label in (ONLY_HERE, IGNORE) for region in case.annotations):
        return np.ones(len(bag), bool)
    if bag.patches is None:
        raise OvascopeError(f"{case.name} has Region or Ignore annotations. {' '.join(bag.notes)}")
    chosen = chosen_patches(bag.patches, case.annotations.regions)
    if chosen.sum() < min(FEWEST_PATCHES, len(bag)):
        raise OvascopeError(f"{case.name}: its Region and Ignore annotations leave only {chosen.sum()} patches.")
    return chosen


def _bag_file(bag: Bag, path: Path, chosen: NDArray[np.bool_]) -> BagFile:
    digest = features_digest(bag.only(chosen).features)
    return BagFile(path, None if chosen.all() else chosen, digest, bag.identity, int(chosen.sum()))
