"""Table 7: out-of-fold Stage 1 maps against the annotations."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np

from ovascope.alignment.metrics import TOP_SHARES, Alignment, Heat
from ovascope.annotations.coverage import coverage
from ovascope.annotations.regions import findings
from ovascope.batch.pool import Pool
from ovascope.batch.turns import Failure
from ovascope.core.errors import refuse
from ovascope.core.progress import Job, Progress
from ovascope.features.imported import read_bag
from ovascope.models.files import load_trained
from ovascope.slides.patches import Patches
from ovascope.study.crossval import Trial
from ovascope.study.roster import Case
from ovascope.study.statistics import Rows, sd, wilcoxon
from ovascope.study.tables import leading
from ovascope.training.fits import BagFile

_SLIDES_PER_JOB = 16


@dataclass(frozen=True)
class Scored:
    alignment: Alignment
    patches: Patches | None = None
    heat: Heat | None = None


@dataclass
class Spatial:
    aggregator: str
    scored: dict[str, dict[Case, Scored]]  # by extractor


def score_maps(trials: Sequence[Trial], models: Path, pool: Pool) -> Job[Spatial]:
    """With `dtp-transmil`, as in the paper, or else with the study's first aggregator."""
    aggregator = min((trial.aggregator for trial in trials), key=lambda name: name != "dtp-transmil")
    chosen = [trial for trial in leading(trials) if trial.aggregator == aggregator]
    cases = [case for case in chosen[0].cohort.roster.cases if findings(case.annotations)]
    work = [(trial, cases[n : n + _SLIDES_PER_JOB]) for trial in chosen for n in range(0, len(cases), _SLIDES_PER_JOB)]
    jobs = [
        partial(_score, models / trial.name, [(case, trial.cohort.bags[trial.extractor][case]) for case in group])
        for trial, group in work
    ]
    outcomes = yield from pool.run("Scoring the maps", jobs)
    refuse([outcome.message for outcome in outcomes if isinstance(outcome, Failure)])
    spatial = Spatial(aggregator, {trial.extractor: {} for trial in chosen})
    for (trial, group), outcome in zip(work, outcomes, strict=True):
        assert not isinstance(outcome, Failure)
        spatial.scored[trial.extractor].update(zip(group, outcome, strict=True))
    return spatial


def _score(folder: Path, cases: list[tuple[Case, BagFile]]) -> Job[list[Scored]]:
    model, scored = load_trained(folder), []
    for done, (case, file) in enumerate(cases):
        yield Progress("Scoring the maps", done, len(cases), main=True)
        bag = read_bag(file.path, case.mpp)
        bag = bag if file.chosen is None else bag.only(file.chosen)
        if bag.patches is None:
            scored.append(Scored(Alignment("all", reason=" ".join(bag.notes))))
        else:
            heat = Heat(model.predict(bag).maps[0].scores)
            scored.append(Scored(heat.against(coverage(bag.patches, findings(case.annotations))), bag.patches, heat))
    return scored


def slide_table(spatial: Spatial) -> Rows:
    return [
        {"slide": case.name, "label": case.label, "extractor": extractor, "naar": row.naar, "baseline": row.baseline}
        | {f"amr{share}": (row.amr or {}).get(share) for share in TOP_SHARES}
        | {"undefined_because": row.reason}
        for extractor, slides in spatial.scored.items()
        for case, scored in slides.items()
        for row in [scored.alignment]
    ]


def summary_table(spatial: Spatial) -> Rows:
    rows = []
    for extractor, slides in spatial.scored.items():
        defined = [scored.alignment for scored in slides.values() if not scored.alignment.reason]
        rows.append({"extractor": extractor, "aggregator": spatial.aggregator, "slides": len(defined)})
        if defined:
            naar = np.array([row.naar for row in defined])
            rows[-1] |= {"naar": naar.mean(), "naar_sd": sd(naar), "naar_deviation": abs(naar - 1).mean()}
            rows[-1] |= {"naar_deviation_sd": sd(abs(naar - 1)), "naar_deviation_median": np.median(abs(naar - 1))}
            deviations = [row.to_json()["amr_deviation"] for row in defined]
            rows[-1] |= {f"amr{q}_deviation": np.mean([one[str(q)] for one in deviations]) for q in TOP_SHARES}
    return rows


def scored_by_all(spatial: Spatial) -> list[Case]:
    slides = list(spatial.scored.values())
    return [case for case in slides[0] if not any(scored[case].alignment.reason for scored in slides)]


def pairs_table(spatial: Spatial) -> Rows:
    cases, rows = scored_by_all(spatial), []
    away = {
        name: abs(np.array([slides[c].alignment.naar for c in cases]) - 1) for name, slides in spatial.scored.items()
    }
    for first, second in combinations(away if cases else (), 2):
        gaps = away[first] - away[second]
        statistic, p = wilcoxon(gaps, "two-sided")
        rows.append(
            {
                "extractor": first,
                "against": second,
                "slides": len(cases),
                "difference": gaps.mean(),
                "w": statistic,
                "p": p,
            }
        )
    return rows
