"""Telling a slip of the keyboard from another word."""

import re
from enum import Enum, auto

_SHORTEST_WORD = 5  # shorter ones are mostly abbreviations, which differ by a letter on purpose
_SHORTEST_WITH_SWAP = 4
_SOUND_ALIKE = ("aeiouy", "ck", "sz")
# One letter apart, and different things.
_CONTRASTS = (("micro", "macro"), ("blast", "clast"), ("hepat", "hemat"), ("myom", "myxom"), ("ileum", "ilium"))
_NUMBERED = r"(grade|stage|type|class|group|cluster|luminal|pattern)(?=[a-z]{1,4}\b)"


class Likeness(Enum):
    DIFFERENT = auto()
    MISSPELT = auto()
    UNCLEAR = auto()


def likeness(first: str, second: str) -> Likeness:
    """Labels are one class misspelt only if a single long word differs, by a single slip."""
    ours, theirs = _words(first), _words(second)
    if len(ours) != len(theirs):
        return Likeness.DIFFERENT
    differing = [(one, other) for one, other in zip(ours, theirs, strict=True) if one.casefold() != other.casefold()]
    if len(differing) != 1 or not all(word.isalpha() for word in differing[0]):
        return Likeness.DIFFERENT
    return _likeness_of_words(*differing[0])


def _words(label: str) -> list[str]:
    """Numbers and signs are words of their own, and so is the numeral in "stageIII"."""
    spaced = re.sub(_NUMBERED, r"\1 ", label, flags=re.IGNORECASE)
    return re.findall(r"[^\W\d_]+|\S", re.sub(r"(?<=\w)[_\-–]+(?=\w)", " ", spaced))


def _likeness_of_words(first: str, second: str) -> Likeness:
    one, other = first.casefold(), second.casefold()
    if any(one.replace(a, b) == other or other.replace(a, b) == one for a, b in _CONTRASTS):
        return Likeness.DIFFERENT
    start = _shared_start(one, other)
    end = _shared_start(one[start:][::-1], other[start:][::-1])
    fewer, more = sorted((word[start : len(word) - end] for word in (one, other)), key=len)
    if len(more) == 2 and fewer == more[::-1] and len(one) >= _SHORTEST_WITH_SWAP:
        return Likeness.MISSPELT
    abbreviated = any(len(word) <= _SHORTEST_WORD + 1 and word[-3:].isupper() for word in (first, second))
    if len(more) != 1 or abbreviated or min(len(one), len(other)) < _SHORTEST_WORD:
        return Likeness.DIFFERENT
    if not fewer:
        negated = start == 0 and more == "a"  # as in atypical
        return Likeness.DIFFERENT if negated else Likeness.MISSPELT
    if any({fewer, more} <= set(letters) for letters in _SOUND_ALIKE):
        return Likeness.MISSPELT
    return Likeness.UNCLEAR


def _shared_start(one: str, other: str) -> int:
    shortest = min(len(one), len(other))
    return next((at for at in range(shortest) if one[at] != other[at]), shortest)
