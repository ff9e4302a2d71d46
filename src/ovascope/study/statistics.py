"""The study's tests. A figure that cannot be computed is None, never NaN."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats
from sklearn.metrics import precision_recall_fscore_support
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm
from statsmodels.stats.multitest import multipletests

Rows: TypeAlias = list[dict[str, Any]]


def sd(values: Sequence[float] | NDArray) -> float | None:
    return float(np.std(values, ddof=1)) if len(values) > 1 else None


def wilcoxon(differences: NDArray, alternative: str) -> tuple[float, float]:
    """The statistic and its p-value. Rounding first keeps equal scores tied."""
    differences = np.round(differences, 12)
    if not differences.any():
        return 0.0, 1.0
    test = stats.wilcoxon(differences, alternative=alternative)
    return float(test.statistic), float(test.pvalue)


def friedman(scores: Mapping[str, NDArray]) -> tuple[float | None, float | None]:
    table = np.round(list(scores.values()), 12)
    if len(table) < 3 or not np.ptp(table, axis=0).any():
        return None, None
    test = stats.friedmanchisquare(*table)
    return float(test.statistic), float(test.pvalue)


def best_against_rest(scores: Mapping[str, NDArray]) -> Rows:
    """`scores` has each aggregator's value in each fold."""
    best = max(scores, key=lambda name: round(scores[name].mean(), 12))
    gaps = {name: scores[best] - values for name, values in scores.items() if name != best}
    if not gaps:
        return []
    raw = [wilcoxon(gap, "greater")[1] for gap in gaps.values()]
    chi2, overall = friedman(scores)
    return [
        {
            "best": best,
            "against": name,
            "difference": float(gap.mean()),
            "p": p,
            "p_holm": float(corrected),
            "cohens_d": float(gap.mean() / spread) if (spread := sd(np.round(gap, 12))) else None,
            "friedman_chi2": chi2,
            "friedman_p": overall,
        }
        for (name, gap), p, corrected in zip(gaps.items(), raw, multipletests(raw, method="holm")[1], strict=True)
    ]


def per_class(truth: NDArray, calls: NDArray, classes: Sequence[str]) -> Rows:
    def row(name: str, count: int, **how: Any) -> dict[str, Any]:
        precision, recall, f1, _ = precision_recall_fscore_support(truth, calls, zero_division=0, **how)
        return {"class": name, "slides": count, "precision": precision, "recall": recall, "f1": f1}

    rows = [row(name, int((truth == n).sum()), labels=[n], average="macro") for n, name in enumerate(classes)]
    labels = range(len(classes))  # a slide that the gate stopped has a call beyond them
    return rows + [row(f"{kind} average", len(truth), labels=labels, average=kind) for kind in ("macro", "weighted")]


def variance_shares(scores: Rows) -> Rows:
    """Each factor's share of the sum of squares. Rows have `extractor`, `aggregator`, `fold` and `score`."""
    table = pd.DataFrame(scores)
    factors = [name for name in ("extractor", "aggregator") if table[name].nunique() > 1]
    if not factors or np.ptp(table["score"].round(12)) == 0:
        return []
    with np.errstate(divide="ignore", invalid="ignore"):  # the F ratios of a perfect fit, which are not used
        squares = anova_lm(ols(f"score ~ {' * '.join(factors)} + C(fold)", table).fit())["sum_sq"]
    names = {"extractor:aggregator": "extractor with aggregator", "C(fold)": "fold", "Residual": "unexplained"}
    return [{"source": names.get(name, name), "share": part / squares.sum()} for name, part in squares.items()]
