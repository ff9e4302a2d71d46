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
    lead = "Provisional. " * result.provisional
    if result.call is None:
        return lead + (str(result.reason).capitalize() if result.reading.decision.tumour_free else "No call")
    name = f"{result.call} ({FULL_NAMES[result.call]})" if result.call in FULL_NAMES else result.call
    return f"{lead}{result.model.preface}: {name}{', with doubts' * bool(result.doubts)}"


def warnings(result: Result) -> list[str]:
    """All that belongs right under the headline."""
    reason = [] if result.reading.decision.tumour_free else [result.reason]
    return [words for words in (*reason, *result.doubts, *result.notes) if words]


def percent(share: float) -> str:
    """Never a flat 0% or 100%, which no model can know."""
    return "<0.1%" if share < 0.001 else ">99.9%" if share > 0.999 else f"{share:.1%}"


def stage_sentence(stage: Stage) -> str:
    votes = f" {stage.agreeing} of {stage.folds} folds agree." * (stage.folds > 1)
    if stage.threshold is None:
        return f"{stage.outcome} {'has the most tumour tissue' if stage.shares else 'is likeliest'}.{votes}"
    side = "at or above" if stage.outcome == stage.target else "below"
    shown = percent(stage.probabilities[stage.target])
    return f"{stage.target} {shown}, {side} the threshold of {percent(stage.threshold)}: {stage.outcome}.{votes}"


def stage_title(result: Result, stage: Stage) -> str:
    unused = stage.number == 2 and result.call not in stage.probabilities
    return stage.title + " (not used for this call)" * unused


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
