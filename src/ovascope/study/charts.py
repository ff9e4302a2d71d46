"""The study's figures."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import auc, roc_curve

from ovascope.report.blocks import Picture
from ovascope.report.figures import Canvas
from ovascope.study.spatial import Spatial, scored_by_all
from ovascope.study.tables import fold_scores, leading
from ovascope.training.cross_validation import Trial

_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")  # Okabe and Ito's


def _picture(figure: Figure, caption: str) -> Picture:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=120)
    return Picture(content.getvalue(), caption)


def _literal(text: str) -> str:
    return text.replace("$", r"\$")  # matplotlib reads dollars as mathematics


def aggregators_by_extractor(trials: Sequence[Trial]) -> Picture:
    trials = leading(trials)
    extractors, aggregators = (
        list(dict.fromkeys(getattr(t, key) for t in trials)) for key in ("extractor", "aggregator")
    )
    figure = Figure((10, 3.6), layout="constrained")
    for stage, axes in enumerate(figure.subplots(1, len(trials[0].fits), sharey=True, squeeze=False)[0], 1):
        for trial in trials:
            scores, series = fold_scores(trial, stage)["balanced_accuracy"], extractors.index(trial.extractor)
            x = aggregators.index(trial.aggregator) + 0.6 * ((series + 0.5) / len(extractors) - 0.5)
            colour, first = _COLOURS[series % len(_COLOURS)], trial.aggregator == aggregators[0] and stage == 1
            axes.plot([x] * len(scores), scores, ".", color=colour, alpha=0.35)
            axes.plot(x, scores.mean(), "D", color=colour, label=trial.extractor if first else None)
        axes.set_xticks(range(len(aggregators)), aggregators, fontsize=8.5)
        axes.set(
            title=f"Stage {stage}",
            ylabel="Balanced accuracy" if stage == 1 else "",
            xlim=(-0.5, len(aggregators) - 0.5),
        )
        axes.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside lower center", ncols=len(extractors), frameon=False)
    return _picture(figure, "Diamonds are means, and dots are folds. The axis need not start at zero.")


def confusion_matrix(trial: Trial) -> Picture:
    matrix, names = trial.confusion(), [_literal(name) for name in trial.outcomes]
    shares = matrix / matrix.sum(axis=1, keepdims=True)
    figure = Figure((4.8, 4), layout="constrained")
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(matrix):
        axes.text(
            column, row, str(count), ha="center", va="center", color="white" if shares[row, column] > 0.5 else "black"
        )
    axes.set_xticks(range(len(names)), names, rotation=30, ha="right")
    axes.set_yticks(range(len(matrix)), names[: len(matrix)])
    axes.set(xlabel="Call", ylabel="Label")
    return _picture(figure, f"{trial.extractor}, {trial.aggregator}, {trial.strategy}: slides, out of fold")


def roc_curves(trials: Sequence[Trial], extractor: str) -> Picture:
    figure = Figure((4.8, 4), layout="constrained")
    axes, first = figure.subplots(), trials[0].scheme.classes[0]
    for colour, trial in zip(_COLOURS, (t for t in leading(trials) if t.extractor == extractor), strict=False):
        false, true, _ = roc_curve(trial.truth == 0, [decision.probabilities[first] for decision in trial.decisions])
        axes.plot(false, true, color=colour, label=f"{trial.aggregator} ({auc(false, true):.3f})")
    axes.plot([0, 1], [0, 1], ":", color="grey")
    axes.set(xlabel="1 − specificity", ylabel="Sensitivity")
    axes.legend(loc="lower right", frameon=False, fontsize=9)
    return _picture(figure, f"{extractor}: {first} against the rest, before any gate, folds pooled (area in brackets)")


def maps_beside_annotations(spatial: Spatial) -> list[Picture]:
    """The first slide of each class by name, so that none is picked for its looks."""
    pictures = []
    for annotation, rows in list(spatial.defined().items())[:1]:
        for record in {record.label: record for record in reversed(scored_by_all(rows))}.values():
            maps = {name: heat for name, slides in spatial.maps.items() if (heat := slides[record].heat)}
            if record.path:
                with record.open() as slide:
                    canvas = Canvas.of(slide, 700)
            else:
                canvas = Canvas.blank(next(iter(maps.values())).patches, 700)
            regions = record.annotations.regions
            pictures.append(Picture(canvas.draw(regions), f"{record.name} ({record.label}): annotations"))
            for name, heat in maps.items():
                caption = f"{name}: NAAR {rows[name][record].naar:.2f} in {annotation}"
                pictures.append(Picture(canvas.draw(regions, heat), caption))
    return pictures
