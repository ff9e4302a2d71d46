"""Each slide's last call by each model, which the worklist shows."""

from ovascope.analysis import Result
from ovascope.models.model import Model
from ovascope.report.wording import headline
from ovascope.workspace.store import Workspace


def call_key(model: Model) -> str:
    return f"call by {model.manifest.networks_sha256}"


def record_call(workspace: Workspace, result: Result) -> None:
    """In a word or two, and in full."""
    marks = "?" * bool(result.doubts) + " (synthetic)" * result.model.manifest.synthetic
    short = result.call + marks if result.call else headline(result)
    key, words = call_key(result.model), [short, " ".join(filter(None, [headline(result) + ".", result.reason]))]
    if workspace.facts(result.slide.fingerprint).get(key) != words:
        workspace.note(result.slide.fingerprint, **{key: words})
