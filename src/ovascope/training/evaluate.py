"""Checking a model on a lab's own labelled slides."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from ovascope.analysis.cases import decide_case
from ovascope.analysis.doubts import Decision, decide
from ovascope.batch.pool import Pool
from ovascope.cohort.cohort import LabelledSlide, Sources
from ovascope.cohort.labels import Labels
from ovascope.core.progress import Job, Progress
from ovascope.features.bag import Bag
from ovascope.features.imported import read_bag
from ovascope.models.check import FEWEST_PATIENTS, Check, CheckedSlide, Findings, Guards, outcomes_for
from ovascope.models.model import Model
from ovascope.models.prediction import Prediction
from ovascope.models.scores import Scores
from ovascope.models.trained import TrainedModel
from ovascope.training.dataset import Dataset
from ovascope.training.guards import floors_from
from ovascope.training.local import local_dataset
from ovascope.training.recipe import Recipe
from ovascope.training.scoring import outcome_of, score
from ovascope.training.train import working_folder

_FOLDS = 5
Decisions = Mapping[LabelledSlide, Decision]


@dataclass(frozen=True, eq=False)
class Evaluation:
    model: Model  # without any check
    dataset: Dataset
    as_it_came: Decisions
    once_checked: Decisions  # each slide under the guards that the other patients would set
    guards: Guards  # from every slide

    def scores(self, decisions: Decisions) -> Scores:
        """Of the carcinomas."""
        carcinomas = {record: one for record, one in decisions.items() if record.label in self.model.classes}
        return score(carcinomas, self.model.classes, outcomes_for(self.model.classes))

    def case_scores(self, decisions: Decisions) -> Scores | None:
        """A patient's slides are a case, if its carcinomas have one label. None if no patient has several."""
        by_group = defaultdict(list)
        for record in decisions:
            by_group[record.group].append(record)
        cases = {}
        for records in by_group.values():
            carcinomas = [record for record in records if record.label in self.model.classes]
            if len({record.label for record in carcinomas}) == 1:
                cases[carcinomas[0]] = decide_case({record.name: decisions[record] for record in records})
        return self.scores(cases) if cases and len(by_group) < len(decisions) else None

    @property
    def stated(self) -> float | None:
        """The figure that the card leads with."""
        return self.model.manifest.performance.balanced_accuracy if isinstance(self.model, TrainedModel) else None

    def agrees(self, scores: Scores) -> bool | None:
        """Whether the card's figure is no higher than these scores allow. None if the two cannot be compared."""
        if self.stated is None or not all(map(any, scores.confusion)):
            return None
        return self.stated <= scores.interval[1]

    def verdict(self, scores: Scores) -> str:
        if (agrees := self.agrees(scores)) is None or self.stated is None:
            return ""
        if not agrees:
            return f"That is worse than the {self.stated:.2f} on its card."
        if self.stated < scores.interval[0]:
            return f"That is better than the {self.stated:.2f} on its card."
        return f"That agrees with the {self.stated:.2f} on its card."

    def check(self) -> Check:
        scores = self.scores(self.once_checked)
        findings = Findings(
            made=date.today(),
            classes=self.model.classes,
            scores=scores,
            verdict=self.verdict(scores),
            slides=[
                CheckedSlide(
                    name=record.name,
                    path=str(record.path) if record.path else None,
                    label=record.label,
                    outcome=outcome_of(one),
                )
                for record, one in self.once_checked.items()
            ],
            floors=self.guards.floors,
            limits=self.guards.limits,
        )
        return Check(findings, self.guards.reference)


def evaluate_model(
    model: Model, labels: Labels, sources: Sources, pool: Pool, shared: Path | None = None
) -> Job[Evaluation]:
    """It stores nothing. `shared` is a folder that a cluster's workers share."""
    model = model.with_check(None)
    with working_folder(shared, model.identity, str(sources)) as folder:
        dataset = yield from local_dataset(model, labels, sources, Recipe(), folder, pool, to_train=False)
        return (yield from evaluate_dataset(model, dataset))


def evaluate_dataset(model: Model, dataset: Dataset) -> Job[Evaluation]:
    records, extractor = dataset.cohort.everyone, model.features.extractor
    predictions = {}
    for done, record in enumerate(records):
        yield Progress("Applying the model", done, len(records))
        predictions[record] = replace(model.predict(_bag_of(dataset, extractor, record)), maps=())
    folds = _deal(records)
    enough = len({record.group for record in dataset.cohort.records}) >= FEWEST_PATIENTS

    def guards_without(fold: int | None) -> Guards:
        kept = {record: own for record, own in folds.items() if own != fold}
        return _guards(dataset, extractor, {record: predictions[record] for record in kept}, kept if enough else None)

    guards = {fold: guards_without(fold) for fold in set(folds.values())}
    as_it_came, once_checked = {}, {}
    for done, record in enumerate(records):
        yield Progress("Weighing the doubts", done, len(records))
        bag, prediction = _bag_of(dataset, extractor, record), predictions[record]
        as_it_came[record] = decide(model, bag, prediction)
        once_checked[record] = decide(
            model, bag, guards[folds[record]].apply(prediction, dataset.means[extractor][record])
        )
    return Evaluation(model, dataset, as_it_came, once_checked, guards_without(None))


def _bag_of(dataset: Dataset, extractor: str, record: LabelledSlide) -> Bag:
    file = dataset.bags[extractor][record]
    bag = read_bag(file.path, record.mpp)
    return bag if file.chosen is None else bag.only(file.chosen)


def _deal(records: list[LabelledSlide]) -> dict[LabelledSlide, int]:
    """Patients in turn, class by class. Unlike training, this needs no least number of any class."""
    groups = dict.fromkeys(record.group for record in sorted(records, key=lambda record: record.label))
    folds = {group: number % _FOLDS for number, group in enumerate(groups)}
    return {record: folds[record.group] for record in records}


def _guards(
    dataset: Dataset,
    extractor: str,
    predictions: Mapping[LabelledSlide, Prediction],
    folds: Mapping[LabelledSlide, int] | None,
) -> Guards:
    """Without `folds`, the slides are too few to say what is familiar."""
    normals = set(dataset.cohort.normals)
    floors = floors_from({record: one for record, one in predictions.items() if record not in normals})
    if folds is None:
        return Guards(floors, None, None)
    # Without a gate, a tumour-free slide gets a subtype. It must not also count as familiar.
    familiar = {record: fold for record, fold in folds.items() if record not in normals or predictions[record].gate}
    reference, limits = dataset.familiarity(extractor, familiar)
    return Guards(floors, limits, reference)
