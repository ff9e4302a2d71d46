"""Errors that a user can act on, and the words in which any error reaches a user."""

import os
import traceback
from collections import Counter
from collections.abc import Sequence

_MOST_PROBLEMS, _MOST_OF_A_KIND = 20, 3


class OvascopeError(Exception):
    """Its message names the file, the cause and the cure."""


class ScaleError(OvascopeError):
    """The slide's micrometres per pixel are unknown or unusable."""


class WeightsError(OvascopeError):
    """An extractor's weights are missing, or are not the ones needed."""


class PatientColumnError(OvascopeError):
    """One of a label table's `columns` might be the patient, and only the user can tell."""

    def __init__(self, message: str, columns: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.columns = list(columns)


def explain(error: BaseException) -> str:
    """One message for any failure, without a traceback."""
    if isinstance(error, OvascopeError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    trace(error)
    return f"Unexpected {type(error).__name__}: {error}. Set OVASCOPE_DEBUG=1 to see where it arose."


def trace(error: BaseException) -> None:
    if os.environ.get("OVASCOPE_DEBUG"):
        traceback.print_exception(error)


def refuse(problems: Sequence[str]) -> None:
    """Raise every problem at once, so that the user need not find them one run at a time."""
    if len(problems) == 1:
        raise OvascopeError(problems[0])
    if problems:
        raise OvascopeError("\n- ".join([f"{len(problems)} problems:", *_shortened(problems)]))


def _shortened(problems: Sequence[str]) -> Sequence[str]:
    """Of a long list, a few of each kind. Problems of one kind end in the same cure."""
    if len(problems) <= _MOST_PROBLEMS:
        return problems
    seen: Counter[tuple[str, ...]] = Counter()
    shown: list[str] = []
    for problem in problems:
        kind = tuple(problem.split()[-3:])
        seen[kind] += 1
        if seen[kind] <= _MOST_OF_A_KIND and len(shown) < _MOST_PROBLEMS:
            shown.append(problem)
    return [*shown, f"and {len(problems) - len(shown):,} more."]


def refuse_newer(name: object, found: object, known: int) -> None:
    if not isinstance(found, int) or found > known:
        raise OvascopeError(
            f"{name} has format version {found}, and this Ovascope reads up to {known}. Upgrade Ovascope."
        )
