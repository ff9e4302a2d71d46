"""A blinded first read: the open slide's result is withheld until the user has entered their own diagnosis."""

from datetime import datetime

from ovascope.core.errors import OvascopeError
from ovascope.viewer.state.worklist import Worklist
from ovascope.workspace.remarks import FirstRead, first_read_in


class Blinding:
    def __init__(self, worklist: Worklist) -> None:
        self.worklist, self.analysis = worklist, worklist.analysis
        worklist.jobs.connect(self._follow, worklist.moved)
        worklist.jobs.connect(self._note_seen, self.analysis.result_changed, self.analysis.comparison_changed)
        self._follow()

    def _follow(self) -> None:
        entry = self.worklist.open_entry
        self.analysis.withhold(self.worklist.is_hidden(entry) if entry else self.worklist.blinded)

    def _note_seen(self) -> None:
        entry = self.worklist.open_entry
        if entry and (self.analysis.result or self.analysis.comparison) and not entry.facts.get("answer_seen"):
            self.worklist.note([entry], answer_seen=True)

    def reveal(self) -> None:
        """The diagnosis as it stands is kept as the first read, whatever it becomes afterwards."""
        if self.worklist.open_entry is None:
            raise OvascopeError("Open a slide first.")
        case = self.worklist.open_entry.case
        self.worklist.refresh([case])
        if not case.diagnosis:
            raise OvascopeError("Enter your diagnosis in the Result tab first. It is kept as your first read.")
        blind = not any(entry.facts.get("answer_seen") for entry in case.entries)
        made = datetime.now().astimezone().isoformat()  # to the microsecond, since it tells this read from others
        read = FirstRead(case.diagnosis, made, blind)
        self.worklist.note([entry for entry in case.entries if not first_read_in(entry.facts)], first_read=read)
        self._follow()
