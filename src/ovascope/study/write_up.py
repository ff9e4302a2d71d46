"""The study's report."""

from collections.abc import Mapping, Sequence
from typing import Any

from ovascope.core.version import __version__
from ovascope.models.card import NEVER_ELSEWHERE
from ovascope.report.blocks import Block, Pictures, Table, Text
from ovascope.study import charts
from ovascope.study.spatial import Spatial
from ovascope.study.statistics import Rows
from ovascope.study.tables import best
from ovascope.training.cross_validation import Trial

PROTOCOLS = {
    "nested": "Protocol nested: each fold's epoch and threshold were picked on an inner split of its training slides.",
    "paper": (
        "Protocol paper: the epoch and the threshold were picked on the "
        "very fold that is scored, so every figure is optimistic."
    ),
}
NOT_COMPUTED = "Not computed: the study has too little to compare."
SECTIONS = {  # each table's file name, title and explanation
    "table1_cohort": ("Table 1. The cohort", "Patches are counted after Region and Ignore annotations."),
    "table2_complexity": (
        "Table 2. What each aggregator costs",
        "One pass over 7,864 patches of 1,024 features, for 4 classes, measured on this machine.",
    ),
    "table3_stages": (
        "Table 3. Each stage by itself",
        "Mean ± SD over the folds, before any gate. With over two classes, AUROC is the mean of each against the rest.",
    ),
    "table4_tests": (
        "Table 4. The best aggregator against each other",
        "On the stage's balanced accuracy by fold: one-sided Wilcoxon with Holm's correction, paired Cohen's d, and "
        "Friedman across all aggregators. With k folds, no uncorrected p can be under 1/2ᵏ: 0.031 for five.",
    ),
    "methods": (
        "The sampled method beside the paper's",
        "Balanced accuracy out of fold, with its 95% interval. Every other table is of the paper's method.",
    ),
    "sites": (
        "At other sites, and at its own",
        "Balanced accuracy with whole sites held out, and with only patients held out. Every other table is of the "
        "second kind, which overstates what another hospital would see.",
    ),
    "table5_strategies": (
        "Table 5. Cascade and flat",
        "Out of fold; a carcinoma that a gate stopped counts as wrong. Brackets hold 95% bootstrap intervals. "
        "The gain is the cascade's first-class recall less the flat model's.",
    ),
    "table6_classes": ("Table 6. The best configuration, by class", "Out of fold."),
    "variance": ("Where the variance comes from", "Shares of the sum of squares of balanced accuracy by fold."),
    "table7a_alignment": (
        "Table 7a. Stage 1 maps against each class of annotation",
        "Out of fold. A deviation is the distance from chance: |NAAR − 1| or |AMR − baseline|.",
    ),
    "table7b_alignment_tests": (
        "Table 7b. Extractors' maps compared",
        "Two-sided paired Wilcoxon on |NAAR − 1|, over the slides that every extractor could score.",
    ),
    "sensitivity": ("Focal gamma and class-weight exponent", "Stage 1; mean ± SD over the folds."),
}
_HEADINGS = {"auroc": "AUROC", "naar": "NAAR", "gflops": "GFLOPs", "f1": "F1", "p": "p", "w": "W", "cohens": "Cohen's"}
_HEADINGS |= {"holm": "(Holm)", "chi2": "χ²", "sd": "SD", "stage1": "Stage 1", "stage2": "Stage 2"}
_HEADINGS |= {"first": "First-class"}
_HEADINGS |= {f"amr{share}": f"AMR {share}%" for share in (10, 25, 50)}


def summary(trials: Sequence[Trial], tables: Mapping[str, Rows]) -> list[str]:
    top = best(trials)
    name = f"{top.extractor} with {top.aggregator}, {top.strategy}"
    lines = [f"Best of {len(trials)}: {name}. {top.strictest.performance.sentence()}"]
    if len(trials) > 1:
        lines[0] += " It was picked on these same folds, which flatters it a little."
    if top.elsewhere:
        lines.append(f"At its own sites: {top.performance.figure}.")
    else:
        lines.append(f"{NEVER_ELSEWHERE} {top.dataset.why_not_elsewhere}")
    lines.append(f"Grouping: {top.performance.grouping}")
    lines.append(f"Its carcinoma gate: {top.gate.sentence()}" if top.gate else f"It has no gate. {top.why_no_gate}")
    shares = {row["source"]: row["share"] for row in tables["variance"]}
    if parts := [f"the {name} explains {shares[name]:.0%}" for name in ("extractor", "aggregator") if name in shares]:
        lines.append(f"Of the variance in balanced accuracy, {' and '.join(parts)}.")
    if gains := [row["recall_gain"] for row in tables["table5_strategies"] if "recall_gain" in row]:
        lines.append(
            f"Against a flat model, the cascade changes {top.scheme.classes[0]} recall by {min(gains):+.3f} to "
            f"{max(gains):+.3f}; it gains in {sum(gain > 0 for gain in gains)} of {len(gains)} pairs."
        )
    return lines


def write_up(trials: Sequence[Trial], tables: Mapping[str, Rows], spatial: Spatial | None) -> list[Block]:
    top, dataset = best(trials), trials[0].dataset
    recipe, pair = dataset.recipe, [t for t in trials if (t.extractor, t.aggregator) == (top.extractor, top.aggregator)]
    warnings = ["The slides are synthetic."] if dataset.synthetic else []
    warnings += dataset.omissions
    if dataset.cohort.normals:
        warnings.append(
            f"{len(dataset.cohort.normals)} tumour-free slides are only for the gates, and are in no table."
        )

    def section(name: str) -> list[Block]:
        if (rows := tables.get(name)) is None:
            return []
        title, words = SECTIONS[name]
        return [Text(title, "heading"), Text(words, "small"), _table(rows) if rows else Text(NOT_COMPUTED)]

    blocks: list[Block] = [
        Text("Ovascope study", "title"),
        Text(
            f"{len(dataset.cohort.records)} slides, {len(trials)} configurations, "
            f"{recipe.folds} folds. First class: {top.scheme.classes[0]}."
        ),
        Text(PROTOCOLS[recipe.protocol], "note" if recipe.protocol == "paper" else "body"),
        *(Text(warning, "note") for warning in warnings),
        Text("In short", "heading"),
        *map(Text, summary(trials, tables)),
        Pictures([charts.aggregators_by_extractor(trials)], 1),
        *section("sites"),
        *section("table1_cohort"),
        *section("table2_complexity"),
        *section("table3_stages"),
        Pictures([charts.roc_curves(trials, name) for name in recipe.extractors], 3 if recipe.extractors[2:] else 2),
        *section("table4_tests"),
        *section("table5_strategies"),
        *section("methods"),
        *section("table6_classes"),
        Pictures([charts.confusion_matrix(trial) for trial in pair], 2),
        *section("variance"),
        *section("table7a_alignment"),
        *section("table7b_alignment_tests"),
    ]
    if spatial:
        blocks.append(Pictures(charts.maps_beside_annotations(spatial), len(spatial.maps) + 1))
    blocks += section("sensitivity")
    facts = {
        name: f"weights {spec.weights_sha256 or 'unknown'}; {spec.tiling}; made by {spec.made_by}"
        for name, spec in dataset.specs.items()
    }
    for method in sorted(recipe.methods):
        settings = recipe.sampling if method == "sampled" else recipe.training
        facts[f"Training, {method}"] = ", ".join(f"{key.replace('_', ' ')} {value:g}" for key, value in settings)
    facts["Software"] = f"Ovascope {__version__}"
    blocks += [Text("What made this report", "heading"), Table([list(pair) for pair in facts.items()], header=False)]
    return [*blocks, *(Text(note, "small") for note in dataset.cohort.notes)]


def _table(rows: Rows) -> Table:
    """A figure's SD or interval goes in its own cell."""
    keys = list(dict.fromkeys(key for row in rows for key in row))
    columns = [key for key in keys if not (key.endswith(("_sd", "_low", "_high")) and key.rsplit("_", 1)[0] in keys)]

    def words(row: dict[str, Any], key: str) -> str:
        if "p" in key.split("_") and row[key] is not None and row[key] < 0.001:
            return "<0.001"
        if f"{key}_low" in row:
            return f"{_shown(row[key])} [{_shown(row[f'{key}_low'])}, {_shown(row[f'{key}_high'])}]"
        return f"{_shown(row[key])} ± {_shown(row[f'{key}_sd'])}" if f"{key}_sd" in row else _shown(row.get(key))

    headings = [" ".join(_HEADINGS.get(word, word) for word in key.split("_")) for key in columns]
    headings = [text if text.split()[0] == "p" else text[0].upper() + text[1:] for text in headings]
    return Table([headings, *([words(row, key) for key in columns] for row in rows)])


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.1f}" if abs(value) >= 10 else f"{value:.3f}"
    if isinstance(value, int):
        return f"{value:,}"
    return "–" if value is None else str(value)
