"""What the pathologist adds to a report besides remarks: stains, chosen fields, and a name to sign with.

Each stain and each field is a fact of its own, so that two windows never undo each other's.
"""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ovascope.workspace.remarks import Facts, SavedCase, case_in
from ovascope.workspace.store import SETTINGS, Workspace

CONFLICTING = "differs between slides"
_STAIN, _FIELD = "stain ", "field "  # before its name, and before its place


class Field(NamedTuple):
    """A square of the slide, in level-0 pixels."""

    x: int
    y: int
    side: int


@dataclass(frozen=True)
class Workup:
    """Of one slide, or of a case's slides."""

    case: SavedCase | None = None
    author: str = ""
    stains: Mapping[str, str] = field(default_factory=dict)  # each one's reading
    fields: Mapping[str, Sequence[Field]] = field(default_factory=dict)  # by fingerprint, in the order of choosing


def saved_workup(fingerprints: Sequence[str], workspace: Workspace) -> Workup:
    """A case's stains hold for all its slides. Those entered before the slides were grouped still count."""
    slides = workspace.facts_of(fingerprints)
    cases = {case for case in map(case_in, slides.values()) if case}
    case = cases.pop() if len(cases) == 1 else None
    stains = joined_stains(map(stains_in, slides.values()))
    if case:
        stains |= stains_in(workspace.facts(case.key))
    done = {stain: reading for stain, reading in stains.items() if reading}
    fields = {fingerprint: _fields_in(facts) for fingerprint, facts in slides.items()}
    return Workup(case, saved_author(workspace), done, fields)


def stains_in(facts: Facts) -> dict[str, str]:
    """One that was taken back has an empty reading."""
    return {key.removeprefix(_STAIN): reading for key, reading in facts.items() if key.startswith(_STAIN)}


def stain_facts(stains: Mapping[str, str]) -> dict[str, str]:
    return {_STAIN + stain: reading for stain, reading in stains.items()}


def joined_stains(slides: Iterable[Mapping[str, str]]) -> dict[str, str]:
    joined: dict[str, str] = {}
    for stains in slides:
        for stain, reading in stains.items():
            if reading:
                joined[stain] = reading if joined.get(stain, reading) == reading else CONFLICTING
    return joined


def _fields_in(facts: Facts) -> list[Field]:
    chosen = sorted((when, key) for key, when in facts.items() if key.startswith(_FIELD) and when)
    return [Field(*map(int, key.split()[1:])) for _, key in chosen]


def save_stain(fingerprint: str, workspace: Workspace, stain: str, reading: str) -> None:
    """For the slide's case, if it has one. An empty reading takes the stain back."""
    case = case_in(workspace.facts(fingerprint))
    workspace.note(case.key if case else fingerprint, **stain_facts({stain: reading}))


def save_field(fingerprint: str, workspace: Workspace, place: Field, chosen: bool = True) -> None:
    key = f"{_FIELD}{place.x} {place.y} {place.side}"
    workspace.note(fingerprint, **{key: time.time() if chosen else None})


def saved_author(workspace: Workspace) -> str:
    return str(workspace.facts().get("author", ""))


def save_author(workspace: Workspace, author: str) -> None:
    workspace.note(SETTINGS, author=" ".join(author.split()))
