"""Which slides a label table means, checked before any long work starts."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ovascope.annotations.files import find_annotations, read_annotations
from ovascope.annotations.regions import Annotations
from ovascope.core.errors import OvascopeError, refuse
from ovascope.core.progress import Job, Progress
from ovascope.features.imported import feature_files
from ovascope.slides.opening import slide_name, slides_in
from ovascope.slides.tiling import patch_size
from ovascope.training.classes import order_classes, tumour_free
from ovascope.training.folds import Split, class_shortages, make_splits
from ovascope.training.labels import Labels, Row
from ovascope.training.matching import match_files
from ovascope.training.patients import linked
from ovascope.training.recipe import Recipe
from ovascope.workspace.recall import annotations_for, recall_slide
from ovascope.workspace.store import Workspace


@dataclass(frozen=True)
class Sources:
    """Where a cohort's files are. With both slides and features, the features are used."""

    slides: Path | None = None
    features: Path | None = None
    annotations: Path | None = None
    mpp: float | None = None
    weights: dict[str, Path] = field(default_factory=dict)


@dataclass(eq=False)
class Case:
    name: str
    label: str
    group: str  # the patient, or the slide itself
    mpp: float | None
    slide: Path | None = None
    digest: str | None = None  # the slide's, where its features do not carry it
    features: dict[str, Path] = field(default_factory=dict)  # by extractor
    annotations: Annotations = field(default_factory=Annotations)


@dataclass
class Roster:
    cases: list[Case]  # by name, so that the order of the table's rows changes nothing
    classes: tuple[str, ...]
    notes: list[str]
    problems: list[str]
    normals: list[Case] = field(default_factory=list)  # tumour-free slides, which train only the gate
    patients_from: tuple[str, ...] = ()
    twins: int = 0  # slides that are copies of another's scan

    @property
    def everyone(self) -> list[Case]:
        return self.cases + self.normals

    def shortages(self, recipe: Recipe) -> list[str]:
        labels, groups = [case.label for case in self.cases], [case.group for case in self.cases]
        return class_shortages(labels, groups, recipe.folds, recipe.protocol)

    @property
    def grouping(self) -> str:
        """Which slides stay in one fold, for the card."""
        if self.patients_from:
            words = f"By patient, from {' and '.join(self.patients_from)}."
        else:
            words = "By slide: no patients were given, so the figure is too high if a patient has several slides."
        if self.patients_from and (alone := sum(case.group.startswith("slide") for case in self.everyone)):
            words += f" Slides with no patient, each taken as its own: {alone}."
        if self.twins:
            words += f" Copies of a scan, kept in its fold: {self.twins}."
        return words

    def join_twins(self, pairs: Iterable[tuple[Case, Case]]) -> None:
        """Put the copies of one scan in one group, with every other slide of their patients."""
        everyone = self.everyone
        shared: dict[Case, list[int]] = {case: [] for case in everyone}
        for number, pair in enumerate(pairs):
            for case in pair:
                shared[case].append(number)
        for copies in _alike(dict(zip(everyone, linked(list(shared.values())), strict=True))):
            self.twins += len(copies) - 1
            self.notes.append(_twin_note(copies))
        groups = [everyone[first].group for first in linked([[case.group, *shared[case]] for case in everyone])]
        for case, group in zip(everyone, groups, strict=True):
            case.group = group

    def splits(self, recipe: Recipe) -> list[Split]:
        labels, groups = [case.label for case in self.cases], [case.group for case in self.cases]
        return make_splits(labels, groups, recipe.folds, recipe.protocol, recipe.training.seed)


def make_roster(labels: Labels, sources: Sources, recipe: Recipe) -> Job[Roster]:
    """Problems are collected, not raised, so that the user hears of all of them at once."""
    if not (sources.slides or sources.features):
        raise OvascopeError("Say where the cohort is: --slides DIR or --features DIR.")
    refuse([f"{f} is not a folder." for f in (sources.slides, sources.annotations) if f and not f.is_dir()])
    problems = list(labels.problems)
    cases = {row: Case(row.slide, row.label, row.patient or "", row.mpp or sources.mpp) for row in labels.rows}
    if sources.slides:
        slides = {path: slide_name(path) for path in slides_in(sources.slides.absolute())}
        for row, path in _matched(labels.rows, slides, sources.slides, problems):
            cases[row].name, cases[row].slide = slides[path], path
    if sources.features:
        for extractor in recipe.extractors:
            files = feature_files(sources.features.absolute(), extractor)
            for row, path in _matched(labels.rows, files, next(iter(files)).parent, problems):
                cases[row].name, cases[row].features[extractor] = files[path], path
    for case in cases.values():
        case.group = f"patient {case.group}" if case.group else f"slide {case.name}"
    roster = Roster(sorted(cases.values(), key=lambda case: case.name), (), list(labels.notes), problems)
    roster.patients_from = labels.patients_from
    # With one other class, telling it from normal tissue is the whole task, and no gate is needed.
    if len({case.label for case in roster.cases if not tumour_free(case.label)}) > 1:
        roster.normals = [case for case in roster.cases if tumour_free(case.label)]
        roster.cases = [case for case in roster.cases if not tumour_free(case.label)]
    roster.notes += _mixed_labels(roster.cases)
    problems += roster.shortages(recipe)
    try:
        roster.classes = order_classes([case.label for case in roster.cases], recipe.first_class)
    except OvascopeError as error:
        problems.append(str(error))
    yield from _inspect(roster, sources)
    return roster


def _mixed_labels(cases: list[Case]) -> list[str]:
    """A tumour and a tumour-free slide of one patient are no surprise."""
    notes = []
    for slides in _alike({case: case.group for case in cases if not tumour_free(case.label)}):
        if len(labels := sorted({case.label for case in slides})) > 1:
            notes.append(f"Slides of {slides[0].group} have different labels: {' and '.join(labels)}. Check them.")
    return notes


def _twin_note(copies: list[Case]) -> str:
    if len({case.label for case in copies}) > 1:
        names = " and ".join(f"{case.name} ({case.label})" for case in copies)
        return f"{names} look like one scan, but have different labels. They were kept in one fold. Check the labels."
    return f"{' and '.join(case.name for case in copies)} look like one scan, so they were kept in one fold."


def _matched(rows: list[Row], files: dict[Path, str], folder: Path, problems: list[str]) -> Iterable[tuple[Row, Path]]:
    found, faults = match_files(rows, files, folder)
    problems += faults
    return found.items()


def _inspect(roster: Roster, sources: Sources) -> Job[None]:
    """Open each slide and read its annotations."""
    contents: dict[Case, str] = {}
    for done, case in enumerate(roster.everyone):
        yield Progress("Checking the cohort", done, len(roster.everyone))
        try:
            if case.slide is None:
                if file := sources.annotations and find_annotations(sources.annotations, case.name):
                    case.annotations = read_annotations(file)
                continue
            with recall_slide(case.slide, case.mpp, Workspace()) as slide:
                contents[case] = slide.fingerprint
                if sources.features or (slide.scale and slide.scale.origin == "user"):
                    case.mpp = slide.mpp
                if not sources.features:
                    patch_size(slide)
                case.annotations = annotations_for(slide, sources.annotations, Workspace())
        except OvascopeError as error:
            roster.problems.append(str(error))
    roster.problems += duplicates(contents)
    names = {case: case.name.casefold() for case in contents}
    roster.problems += [f"Two slides are named {same[0].name}. Rename one." for same in _alike(names)]
    roster.notes += [note for case in roster.everyone for note in case.annotations.notes]
    if sources.annotations and not any(case.annotations for case in roster.everyone):
        roster.problems.append(f"{sources.annotations} holds no annotations that are named after the table's slides.")


def duplicates(contents: dict[Case, str]) -> list[str]:
    return [
        f"{' and '.join(case.name for case in same)} are the same slide, which would leak across folds. Keep one."
        for same in _alike(contents)
    ]


def _alike(keys: Mapping[Case, Hashable]) -> list[list[Case]]:
    groups = defaultdict(list)
    for case, key in keys.items():
        groups[key].append(case)
    return [group for group in groups.values() if len(group) > 1]
