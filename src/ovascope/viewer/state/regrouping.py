"""Moving slides into cases and out of them, so that nothing that was entered is lost or entered twice."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple
from typing import Any, TypeAlias

from ovascope.cohort.patients import patient_key
from ovascope.core.digests import digest_of
from ovascope.viewer.state.cases import Case, Entry
from ovascope.workspace.remarks import Facts, Remarks, SavedCase, as_facts, remarks_in
from ovascope.workspace.store import Workspace
from ovascope.workspace.workup import joined_stains, stain_facts, stains_in

_Changes: TypeAlias = dict[str, dict[str, Any]]  # facts, by the slide's or the case's key


def regroup(cases: Sequence[Case], names: Mapping[Entry, str], workspace: Workspace) -> None:
    """Put slides in the cases of these `names`. With an empty name a slide is on its own."""
    members: dict[str, list[Entry]] = {}
    for entry, name in names.items():
        members.setdefault(_same(name), []).append(entry)
    targets: dict[Entry, SavedCase | None] = dict.fromkeys(members.pop("", []))
    changes: _Changes = {}
    known = {_same(case.name): case for case in cases if case.saved}
    for same, entries in members.items():
        old = known.get(same) or _renamed(entries)
        # The same slides under the same name are the same case again, with its signed reports.
        key = old.saved.key if old and old.saved else f"case {digest_of(same, min(entry.key for entry in entries))}"
        staying = [entry for entry in (old.entries if old else []) if entry not in names]
        name = old.name if old and staying else names[entries[0]]
        targets |= dict.fromkeys([*staying, *entries], SavedCase(name, key))
        changes[key] = {"slides": {entry.key: [entry.name, str(entry.path)] for entry in (*staying, *entries)}}
    case_facts = workspace.facts_of(changes)
    # By case: its own stains, and those that each of its slides brings. One that had ended gave them to its slides.
    live = {case.saved.key: stains_in(case.facts) for case in cases if case.saved}
    brought = {key: [live.get(key, {})] for key in case_facts}
    for entry, target in targets.items():
        old_key = entry.case.saved and entry.case.saved.key
        ends = old_key and old_key not in case_facts and set(entry.case.entries) <= set(names)
        left_behind = entry.case.facts if ends else {}
        joined = remarks_in(case_facts[target.key]) if target else Remarks()
        changes[entry.key] = {"case": target, **_own_remarks(entry, remarks_in(left_behind), joined)}
        changes[entry.key] |= stain_facts(stains_in(left_behind))
        if target:
            of_case = entry.case.facts if target.key == old_key else left_behind
            brought[target.key].append(stains_in(entry.facts) | stains_in(of_case))
    for key, stains in brought.items():
        changes[key] |= _case_stains(case_facts[key], stains)
    workspace.note_many(changes)


def _case_stains(facts: Facts, brought: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """What was entered for a case comes before its slides' own, and must not hide a newcomer's other result."""
    readings = joined_stains(brought)
    return stain_facts({stain: readings.get(stain, "") for stain in stains_in(facts)})


def _own_remarks(entry: Entry, left_behind: Remarks, joined: Remarks) -> dict[str, str]:
    """A slide takes along the words of a case that ends, and drops those that its new case has already."""
    own = remarks_in(entry.facts)
    comment = "\n".join(dict.fromkeys(filter(None, [own.comment, left_behind.comment])))
    kept = Remarks(own.diagnosis or left_behind.diagnosis, comment)
    kept = Remarks(
        *("" if ours == theirs else ours for ours, theirs in zip(astuple(kept), astuple(joined), strict=True))
    )
    return {} if kept == own else as_facts(kept)


def _renamed(entries: Sequence[Entry]) -> Case | None:
    """A case whose slides all get one new name is still that case."""
    case = entries[0].case
    return case if case.saved and set(entries) == set(case.entries) else None


def _same(name: str) -> str:
    return patient_key(name) or name
