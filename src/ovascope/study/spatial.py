"""Table 7: out-of-fold Stage 1 maps against each class of annotation."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np

from ovascope.analysis.alignment import TOP_SHARES, Alignment, Heatmap, by_class, score_map
from ovascope.annotations.regions import findings
from ovascope.batch.pool import Pool
from ovascope.batch.workers import Failure
from ovascope.cohort.cohort import LabelledSlide
from ovascope.core.errors import refuse
from ovascope.core.progress import Job, Progress
from ovascope.features.imported import read_bag
from ovascope.models.files import load_trained
from ovascope.study.statistics import Rows, sd, wilcoxon
from ovascope.study.tables import leading
from ovascope.training.cross_validation import Trial
from ovascope.training.fits import BagFile

_SLIDES_PER_JOB = 16


@dataclass(frozen=True)
class ScoredMap:
    rows: list[Alignment]  # one for each class of outline
    heat: Heatmap | None = None


@dataclass
class Spatial:
    aggregator: str
    maps: dict[str, dict[LabelledSlide, ScoredMap]]  # by extractor

    def defined(self) -> dict[str, dict[str, dict[LabelledSlide, Alignment]]]:
        """The rows that have numbers, by class of outline and then by extractor."""
        found: dict[str, dict] = defaultdict(lambda: {extractor: {} for extractor in self.maps})
        for extractor, slides in self.maps.items():
            for record, scored in slides.items():
                for row in scored.rows:
                    found[row.annotation][extractor] |= {} if row.reason else {record: row}
        return dict(sorted(found.items(), key=lambda item: item[0] != "Tumor"))


def score_maps(trials: Sequence[Trial], models: Path, pool: Pool) -> Job[Spatial]:
    """With `dtp-transmil`, as in the paper, or else with the study's first aggregator."""
    aggregator = min((trial.aggregator for trial in trials), key=lambda name: name != "dtp-transmil")
    chosen = [trial for trial in leading(trials) if trial.aggregator == aggregator]
    records = [record for record in chosen[0].dataset.cohort.records if findings(record.annotations)]
    groups = [records[start : start + _SLIDES_PER_JOB] for start in range(0, len(records), _SLIDES_PER_JOB)]
    work = [(trial, group) for trial in chosen for group in groups]
    jobs = [
        partial(_score, models / trial.name, {record: trial.dataset.bags[trial.extractor][record] for record in group})
        for trial, group in work
    ]
    outcomes = yield from pool.run("Scoring the maps", jobs)
    refuse([outcome.message for outcome in outcomes if isinstance(outcome, Failure)])
    spatial = Spatial(aggregator, {trial.extractor: {} for trial in chosen})
    for (trial, group), outcome in zip(work, outcomes, strict=True):
        assert not isinstance(outcome, Failure)
        spatial.maps[trial.extractor].update(zip(group, outcome, strict=True))
    return spatial


def _score(folder: Path, files: dict[LabelledSlide, BagFile]) -> Job[list[ScoredMap]]:
    model, scored = load_trained(folder), []
    for done, (record, file) in enumerate(files.items()):
        yield Progress("Scoring the maps", done, len(files), main=True)
        bag = read_bag(file.path, record.mpp)
        bag = bag if file.chosen is None else bag.only(file.chosen)
        if bag.patches is None:
            labels = sorted({region.label for region in findings(record.annotations)})
            scored.append(ScoredMap([Alignment(label, reason=" ".join(bag.notes)) for label in labels]))
        else:
            heat = Heatmap(bag.patches, model.predict(bag).maps[0].scores)
            scored.append(ScoredMap(by_class(score_map(heat, record.annotations)), heat))
    return scored


def slide_table(spatial: Spatial) -> Rows:
    return [
        {"slide": record.name, "label": record.label, "extractor": extractor, "annotation": row.annotation}
        | {"naar": row.naar, "baseline": row.baseline}
        | {f"amr{share}": (row.amr or {}).get(share) for share in TOP_SHARES}
        | {"undefined_because": row.reason}
        for extractor, slides in spatial.maps.items()
        for record, scored in slides.items()
        for row in scored.rows
    ]


def summary_table(spatial: Spatial) -> Rows:
    table = []
    for annotation, by_extractor in spatial.defined().items():
        for extractor, slides in by_extractor.items():
            line = {"extractor": extractor, "aggregator": spatial.aggregator, "annotation": annotation}
            table.append(line | {"slides": len(slides)} | (_means(list(slides.values())) if slides else {}))
    return table


def _means(rows: list[Alignment]) -> dict[str, float | None]:
    naar = np.array([row.naar for row in rows])
    away, deviations = abs(naar - 1), [row.to_json()["amr_deviation"] for row in rows]
    means = {"naar": naar.mean(), "naar_sd": sd(naar)}
    means |= {"naar_deviation": away.mean(), "naar_deviation_sd": sd(away), "naar_deviation_median": np.median(away)}
    return means | {f"amr{q}_deviation": np.mean([one[str(q)] for one in deviations]) for q in TOP_SHARES}


def scored_by_all(by_extractor: dict[str, dict[LabelledSlide, Alignment]]) -> list[LabelledSlide]:
    first, *others = by_extractor.values()
    return [record for record in first if all(record in slides for slides in others)]


def pairs_table(spatial: Spatial) -> Rows:
    table = []
    for annotation, by_extractor in spatial.defined().items():
        records = scored_by_all(by_extractor)
        naar = {name: np.array([slides[record].naar for record in records]) for name, slides in by_extractor.items()}
        for first, second in combinations(naar if records else (), 2):
            gaps = abs(naar[first] - 1) - abs(naar[second] - 1)
            statistic, p = wilcoxon(gaps, "two-sided")
            line = {"extractor": first, "against": second, "annotation": annotation, "slides": len(records)}
            table.append(line | {"difference": gaps.mean(), "w": statistic, "p": p})
    return table
