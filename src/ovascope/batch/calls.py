"""Each slide's last call by each model, which the worklist shows."""

from typing import Any, NamedTuple

from ovascope.analysis import Result
from ovascope.models.model import Model
from ovascope.report.wording import headline, is_doubtful, short_headline, warnings
from ovascope.slides.tissue import TISSUE_REVISION
from ovascope.workspace.store import Workspace


class StoredCall(NamedTuple):
    short: str
    full: str
    doubtful: bool


def _key(model: Model, facts: dict[str, Any]) -> str:
    """A call holds only for the tissue rule and the scale that it was made with."""
    return f"call by {model.digest}, tissue rule {TISSUE_REVISION}, scale {facts.get('mpp')}"


def stored_call(facts: dict[str, Any], model: Model) -> StoredCall | None:
    """`facts` are the slide's, from the workspace."""
    found = facts.get(_key(model, facts))
    return StoredCall(*found) if found else None


def record_call(workspace: Workspace, result: Result) -> None:
    short = short_headline(result)
    if result.call and result.model.synthetic:
        short += " (synthetic)"
    call = StoredCall(short, "\n".join([headline(result), *warnings(result)]), is_doubtful(result))
    facts = workspace.facts(result.slide.fingerprint)
    if stored_call(facts, result.model) != call:
        workspace.note(result.slide.fingerprint, **{_key(result.model, facts): call})
