"""The words and tables that the panel and the reports share."""

from collections.abc import Sequence

from ovascope.alignment.metrics import ALL, TOP_SHARES, Alignment, Heat
from ovascope.analysis import Result
from ovascope.comparison import Comparison
from ovascope.models.decision import Stage

AGREEMENT = "Like A is the rank correlation of a Stage 1 map with A's: 1 is the same order, 0 is unrelated."
RESEARCH_ONLY = "For research use only. Not for diagnosis."
FULL_NAMES = {
    "HGSC": "high-grade serous carcinoma",
    "EC": "endometrioid carcinoma",
    "CC": "clear cell carcinoma",
    "LGSC": "low-grade serous carcinoma",
    "MC": "mucinous carcinoma",
}


def headline(result: Result) -> str:
    lead = "Provisional. " if result.provisional else ""
    doubt = ", with doubts" if is_doubtful(result) else ""
    if result.call is None:
        return lead + _without_call(result) + doubt
    name = f"{result.call} ({FULL_NAMES[result.call]})" if result.call in FULL_NAMES else result.call
    return f"{lead}{result.model.preface}: {name}{doubt}"


def short_headline(result: Result) -> str:
    """For a cell of a list."""
    doubt = "?" if is_doubtful(result) else ""
    return (result.call or _without_call(result)) + doubt


def is_doubtful(result: Result) -> bool:
    """That there is no carcinoma is a finding, and can be doubted like a subtype."""
    return bool(result.doubts) and (result.call is not None or result.reading.decision.tumour_free)


def _without_call(result: Result) -> str:
    return str(result.reason).capitalize() if result.reading.decision.tumour_free else "No call"


def warnings(result: Result) -> list[str]:
    """All that belongs right under the headline."""
    return [*_reservations(result), *result.notes]


def _reservations(result: Result) -> list[str]:
    withheld = result.reason and not result.reading.decision.tumour_free
    return [str(result.reason), *result.doubts] if withheld else list(result.doubts)


def comparison_warnings(comparison: Comparison) -> list[str]:
    """Why each model's call is doubted or withheld."""
    lines = []
    for letter, result in zip("ABCD", comparison.results, strict=False):
        if reasons := _reservations(result):
            lines.append(f"{letter}: {' '.join(reasons)}")
    return lines


def percent(share: float) -> str:
    """Never a flat 0% or 100%, which no model can know."""
    return "<0.1%" if share < 0.001 else ">99.9%" if share > 0.999 else f"{share:.1%}"


def stage_sentence(stage: Stage) -> str:
    votes = f" {stage.agreeing} of {stage.folds} folds agree." if stage.folds > 1 else ""
    if stage.threshold is None:
        return f"{stage.outcome} {'has the most tumour tissue' if stage.shares else 'is likeliest'}.{votes}"
    side = "at or above" if stage.outcome == stage.target else "below"
    shown = percent(stage.probabilities[stage.target])
    return f"{stage.target} {shown}, {side} the threshold of {percent(stage.threshold)}: {stage.outcome}.{votes}"


def stage_title(result: Result, stage: Stage) -> str:
    unused = stage.number == 2 and result.call not in stage.probabilities
    return f"{stage.title} (not used for this call)" if unused else stage.title


def map_rows(rows: Sequence[Alignment], heat: Heat | None) -> list[Alignment]:
    return [row for row in rows if heat and row.map == heat.title]


def number(value: float | None, digits: int = 2) -> str:
    return "–" if value is None else f"{value:.{digits}f}"


def leading(rows: Sequence[Alignment]) -> Alignment:
    """Of one stage's rows, the one for the plain sentence: Tumor, or the only class, or all together."""
    return next((row for row in rows if row.annotation == "Tumor"), rows[0] if len(rows) == 2 else rows[-1])


def alignment_sentence(row: Alignment) -> str:
    where = "the annotations" if row.annotation == ALL else row.annotation
    if row.naar is None:
        return f"NAAR is undefined for {where}: {row.reason}."
    chance = "" if row.p_value is None else f" (p = {row.p_value:.3f})"
    return f"The heatmap is {row.naar:.1f} times as hot in {where} as over the whole tissue{chance}."


def alignment_table(rows: Sequence[Alignment]) -> list[list[str]]:
    """With each number's distance from chance in brackets."""
    table = [["Map", "Annotation", "NAAR", "Baseline", *(f"AMR {q}%" for q in TOP_SHARES), "p"]]
    for row in rows:
        cells = [f"undefined: {row.reason}"]
        if row.naar is not None and row.amr and row.baseline is not None:
            cells = [f"{row.naar:.2f} ({abs(row.naar - 1):.2f})", f"{row.baseline:.2f}"]
            cells += [f"{amr:.2f} ({abs(amr - row.baseline):.2f})" for amr in row.amr.values()]
            cells.append(number(row.p_value, 3))
        table.append([" ".join(row.map.split()[:2]) or "–", row.annotation, *cells])
    return table


def comparison_table(comparison: Comparison) -> list[list[str]]:
    """A column for each model. The numbers are those of the Stage 1 map against all the annotations."""

    results, letters = comparison.results, "ABCD"[: len(comparison.results)]
    totals = [next((a for a in r.quick_alignment if a.annotation == ALL), Alignment(ALL)) for r in results]
    return [
        ["", *(f"{letter}: {r.model.title}" for letter, r in zip(letters, results, strict=True))],
        ["Extractor", *(result.bag.spec.extractor for result in results)],
        ["Call", *map(headline, results)],
        ["NAAR", *(number(total.naar) for total in totals)],
        *([f"AMR {q}%", *(number((total.amr or {}).get(q)) for total in totals)] for q in TOP_SHARES),
        ["Baseline", *(number(total.baseline) for total in totals)],
        *([f"Like {letter}", *map(number, row)] for letter, row in zip(letters, comparison.agreement, strict=True)),
    ]
