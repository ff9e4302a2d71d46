"""What `ovascope evaluate` writes and says."""

from pathlib import Path
from typing import Any, NamedTuple

from ovascope.analysis.doubts import Decision
from ovascope.core.files import head, protect, require_writable, write_bytes, write_csv, write_json
from ovascope.core.version import __version__
from ovascope.models.check import outcomes_for
from ovascope.models.scores import Scores
from ovascope.report.blocks import Block, Table, Text, to_html
from ovascope.report.wording import RESEARCH_ONLY
from ovascope.training.evaluate import Decisions, Evaluation
from ovascope.training.scoring import outcome_of

FORMAT_VERSION = 1
_FIGURES, _TABLE, _PAGE = "evaluation.json", "predictions.csv", "report.html"


def claim(out: Path) -> None:
    """Before the long work: `evaluation.json` marks a folder whose table and report are ours to replace."""
    require_writable(out)
    ours = (out / _FIGURES).is_file() and b'"ovascope-evaluation"' in head(out / _FIGURES)
    protect([out / name for name in (_FIGURES, _TABLE, _PAGE)], lambda _: ours)


def write_evaluation(evaluation: Evaluation, out: Path, test_set: str | None = None) -> list[str]:
    """Returns the findings in a few sentences. `test_set` names slides that are not the lab's, and set no doubts."""
    claim(out)
    dataset, model = evaluation.dataset, evaluation.model
    before, after = (_figures(evaluation, one) for one in (evaluation.as_it_came, evaluation.once_checked))
    content = {"format": "ovascope-evaluation", "format_version": FORMAT_VERSION, "model": model.name, **before.json}
    content |= {"stated": evaluation.stated, "once_checked": after.json, "classes": model.classes}
    content |= {"outcomes": outcomes_for(model.classes), "kept_out": dataset.kept_out, "left_out": dataset.left_out}
    write_json(out / _FIGURES, content | {"notes": dataset.cohort.notes, "ovascope_version": __version__})
    write_csv(out / _TABLE, _rows(evaluation))
    check: list[Block] = [
        Text("As the model came", "heading"),
        *before.blocks,
        Text("With its doubts set by this check", "heading"),
        Text("Each slide is judged by a check of the other patients, so these figures hold for new slides.", "small"),
        *after.blocks,
        Text("Wrong calls without doubt, once checked", "heading"),
        _firm_errors(evaluation),
    ]
    blocks: list[Block] = [
        Text(f"{model.title} on " + (test_set or "this lab's slides"), "title"),
        *(Text(note, "note") for note in dataset.notes),
        *(before.blocks if test_set else check),
        Text("The model", "heading"),
        Table([list(fact) for fact in model.card().items()], header=False),
    ]
    write_bytes(out / _PAGE, to_html("Ovascope evaluation", RESEARCH_ONLY, blocks))
    if test_set:
        return before.sentences
    return [*before.sentences, "With its doubts set by this check:", *after.sentences[1:3]]


class _Figures(NamedTuple):
    json: dict[str, Any]
    sentences: list[str]
    blocks: list[Block]


def _figures(evaluation: Evaluation, decisions: Decisions) -> _Figures:
    classes, scores, cases = evaluation.model.classes, evaluation.scores(decisions), evaluation.case_scores(decisions)
    free = [decisions[record].tumour_free for record in evaluation.dataset.cohort.normals]
    sentences = [
        f"Balanced accuracy {scores.figure}. {evaluation.verdict(scores)}".strip(),
        scores.coverage_sentence(classes),
        scores.firm_sentence(),
    ]
    if cases:
        low, high = cases.interval
        sentences.append(f"By case: {cases.balanced_accuracy:.2f} ({low:.2f} to {high:.2f}) on {cases.slides} cases.")
    if free:
        sentences.append(f"No carcinoma was found on {sum(free)} of the {len(free)} tumour-free slides.")
    content = _as_json(scores, classes) | {"agrees_with_card": evaluation.agrees(scores)}
    content["cases"] = cases and _as_json(cases, classes)
    content["tumour_free"] = {"slides": len(free), "no_carcinoma_found": sum(free)}
    rows = [[name, *map(str, row)] for name, row in zip(classes, scores.confusion, strict=True)]
    matrix = Table([["True class \\ call", *outcomes_for(classes)], *rows])
    caption = Text("A slide that gets no subtype counts as wrong.", "small")
    return _Figures(content, sentences, [Text(sentences[0], "headline"), *map(Text, sentences[1:]), matrix, caption])


def _as_json(scores: Scores, classes: tuple[str, ...]) -> dict[str, Any]:
    assert scores.covered is not None and scores.firm is not None
    by_class = zip(classes, scores.covered, map(sum, scores.confusion), strict=True)
    firm = sum(scores.firm)
    return {
        "balanced_accuracy": scores.balanced_accuracy,
        "interval": scores.interval,
        "count": scores.slides,
        "patients": scores.patients,
        "confusion": scores.confusion,
        "coverage": sum(scores.covered) / scores.slides,
        "coverage_by_class": {name: held / slides if slides else None for name, held, slides in by_class},
        "share_without_doubt": firm / scores.slides,
        "error_without_doubt": scores.firm[1] / firm if firm else None,
    }


def _rows(evaluation: Evaluation) -> list[dict[str, Any]]:
    rows = []
    for record, decision in evaluation.as_it_came.items():
        row = {"slide": record.name, "label": record.label, "patient": record.patient, "site": record.site}
        row |= _cells(decision)
        row |= {f"{key}_once_checked": cell for key, cell in _cells(evaluation.once_checked[record]).items()}
        rows.append(row | {f"p_{name}": share for name, share in decision.probabilities.items() if decision.call})
    return rows


def _cells(decision: Decision) -> dict[str, Any]:
    differential, doubts = "; ".join(decision.differential), " ".join(decision.doubts)
    return {"call": decision.call, "reason": decision.reason, "differential": differential, "doubts": doubts}


def _firm_errors(evaluation: Evaluation) -> Block:
    rows = []
    for record, decision in evaluation.once_checked.items():
        right = decision.call == record.label or (decision.tumour_free and record.label not in evaluation.model.classes)
        if (decision.call or decision.tumour_free) and not (right or decision.doubts):
            rows.append([record.name, record.label, outcome_of(decision)])
    return Table([["Slide", "Label", "Call"], *rows]) if rows else Text("There are none.")
