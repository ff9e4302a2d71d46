"""A roster with its features, ready to train on."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ovascope.annotations.coverage import chosen_patches
from ovascope.annotations.regions import IGNORE, ONLY_HERE
from ovascope.batch.extracting import Extraction, extract_slides, find_specs
from ovascope.batch.pool import Failure, Pool
from ovascope.core.errors import OvascopeError, refuse
from ovascope.core.progress import Job, Progress
from ovascope.features.bag import Bag
from ovascope.features.imported import read_bag
from ovascope.features.spec import FeatureSpec
from ovascope.slides.tiling import FEWEST_PATCHES
from ovascope.study.roster import Case, Roster, Sources, duplicates, make_roster
from ovascope.training.fits import BagFile
from ovascope.training.labels import Labels
from ovascope.training.recipe import Recipe


@dataclass
class Cohort:
    roster: Roster
    specs: dict[str, FeatureSpec] = field(default_factory=dict)  # by extractor
    bags: dict[str, dict[Case, BagFile]] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)  # slides that failed after the work had begun
    synthetic: bool = False


def gather(labels: Labels, sources: Sources, recipe: Recipe, folder: Path, pool: Pool) -> Job[Cohort]:
    """Check everything, then extract into `folder` what is not given as features."""
    roster = yield from make_roster(labels, sources, recipe)
    cohort = Cohort(roster)
    if sources.features:
        faults = yield from _index(cohort, recipe)
        refuse(list(dict.fromkeys([*roster.problems, *faults.values()])))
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
    outcomes = yield from extract_slides([(c.slide, c.mpp) for c in roster.cases if c.slide], extraction, pool)
    faults = {}
    for case, outcome in zip(roster.cases, outcomes, strict=True):
        if isinstance(outcome, Failure):
            faults[case] = outcome.message
        else:
            roster.notes += [f"{case.name}: {note}" for note in outcome]
            names = zip(recipe.extractors, specs, strict=True)
            case.features = {name: extraction.file(spec, case.name) for name, spec in names}
    faults |= yield from _index(cohort, recipe)
    cohort.left_out = list(dict.fromkeys(faults.values()))
    roster.cases = [case for case in roster.cases if case not in faults]
    lost = [f"No slide of class {c} is left." for c in roster.classes if all(k.label != c for k in roster.cases)]
    if stoppers := roster.problems + lost + roster.shortages(recipe):
        refuse(cohort.left_out + stoppers)
    return cohort


def _index(cohort: Cohort, recipe: Recipe) -> Job[dict[Case, str]]:
    """Read every feature file once. Returns the cases that cannot be used, with the reason."""
    roster, faults = cohort.roster, {}
    for extractor in recipe.extractors:
        specs: dict[Case, FeatureSpec] = {}
        files = cohort.bags[extractor] = {}
        for done, case in enumerate(roster.cases):
            yield Progress(f"Checking the {extractor} features", done, len(roster.cases))
            if path := case.features.get(extractor):
                try:
                    bag = read_bag(path, case.mpp)
                    files[case], specs[case] = _bag_file(bag, path, case), bag.spec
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


def _bag_file(bag: Bag, path: Path, case: Case) -> BagFile:
    if bag.too_damaged:
        raise OvascopeError(f"{case.name}: {bag.damage} That is too many to train on.")
    chosen = None
    if any(region.label in (ONLY_HERE, IGNORE) for region in case.annotations):
        if bag.patches is None:
            raise OvascopeError(f"{case.name} has Region or Ignore annotations, but {path.name} has no positions.")
        chosen = chosen_patches(bag.patches, case.annotations.regions)
        if chosen.sum() < min(FEWEST_PATCHES, len(bag)):
            raise OvascopeError(f"{case.name}: its Region and Ignore annotations leave only {chosen.sum()} patches.")
        bag = bag.only(chosen)
    digest = hashlib.sha256(np.ascontiguousarray(bag.features).data).hexdigest()
    return BagFile(path, chosen, digest, bag.identity, len(bag))
