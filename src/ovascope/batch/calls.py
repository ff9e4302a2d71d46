"""Each slide's last call by each model, which the worklist shows."""

from ovascope.analysis import Result
from ovascope.models.model import Model
from ovascope.report.wording import headline, warnings
from ovascope.workspace.store import Workspace


def call_key(model: Model) -> str:
    return f"call by {model.digest}"


def record_call(workspace: Workspace, result: Result) -> None:
    """In a word or two, and in full."""
    marks = "?" * bool(result.doubts) + " (synthetic)" * result.model.synthetic
    short = result.call + marks if result.call else headline(result)
    key, words = call_key(result.model), [short, "\n".join([headline(result), *warnings(result)])]
    if workspace.facts(result.slide.fingerprint).get(key) != words:
        workspace.note(result.slide.fingerprint, **{key: words})
