"""One stratified split for every stage and configuration, with each patient in one fold."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedGroupKFold

from ovascope.core.errors import OvascopeError
from ovascope.models.manifest import Protocol

_INNER_FOLDS = 5


@dataclass(frozen=True)
class Split:
    train: NDArray[np.intp]
    validation: NDArray[np.intp]  # picks the epoch and the threshold
    test: NDArray[np.intp]


def class_shortages(labels: Sequence[str], groups: Sequence[str], folds: int, protocol: Protocol) -> list[str]:
    needed = max(folds, 4 if protocol == "nested" and folds < 3 else 0)
    unit = "patient" if any(group.startswith("patient") for group in groups) else "slide"
    counts = Counter(label for label, _ in set(zip(labels, groups, strict=True)))
    return [
        f"Class {label} has {count} {unit}{'s' if count > 1 else ''}, and {folds} folds need {needed}. "
        "Add slides, mend the label's spelling, or take the class out of the table."
        for label, count in sorted(counts.items())
        if count < needed
    ]


def make_splits(labels: Sequence[str], groups: Sequence[str], folds: int, protocol: Protocol, seed: int) -> list[Split]:
    y, group = np.array(labels), np.array(groups)
    splits = []
    for rest, test in _partition(y, group, folds, seed):
        if protocol == "paper":
            splits.append(Split(rest, test, test))
        else:
            train, validation = inner_split(y[rest], group[rest], seed)
            splits.append(Split(rest[train], rest[validation], test))
    return splits


def inner_split(y: NDArray, group: NDArray, seed: int) -> tuple[NDArray, NDArray]:
    smallest = min(len(set(group[y == label])) for label in set(y))
    return _partition(y, group, max(2, min(_INNER_FOLDS, smallest)), seed)[0]


def _partition(y: NDArray, group: NDArray, folds: int, seed: int) -> list[tuple[NDArray, NDArray]]:
    """Folds that each hold every class. Patients of many slides can defeat one shuffle, so try a few."""
    if np.unique(y, return_counts=True)[1].min() >= folds:
        for attempt in range(20):
            parts = list(StratifiedGroupKFold(folds, shuffle=True, random_state=seed + attempt).split(y, y, group))
            if all(set(y[test]) == set(y) for _, test in parts):
                return parts
    raise OvascopeError(
        "The patients cannot be dealt so that every fold holds every class. "
        "Add patients to the smallest class, or use fewer folds (--folds)."
    )
