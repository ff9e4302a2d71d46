"""The report of the open slide's case, or of the slide if it is in none: its drafts and its signed versions."""

from functools import partial
from pathlib import Path

from psygnal import Signal

from ovascope.analysis.doubts import Decision
from ovascope.cohort.record import SlideRecord
from ovascope.core.errors import OvascopeError
from ovascope.core.progress import Job, Progress
from ovascope.report.case_report import CaseReport, reporting_case
from ovascope.report.content import SlideReport
from ovascope.report.export import Report, case_files, write_files
from ovascope.report.signing import Signed, Subject, basis_of, changes, covers, signing
from ovascope.report.wording import short_decision
from ovascope.viewer.state.answers import RUNNING, WAITING
from ovascope.viewer.state.cases import Case
from ovascope.viewer.state.jobs import Listener, as_job
from ovascope.viewer.state.workup import CurrentWorkup
from ovascope.workspace.remarks import saved_remarks
from ovascope.workspace.sign_offs import SignOff, sign_offs
from ovascope.workspace.workup import save_author, saved_author, saved_workup


class Signing:
    changed = Signal()

    def __init__(self, workup: CurrentWorkup) -> None:
        self.worklist = worklist = workup.worklist
        self.current, self.analysis, self.jobs = worklist.current, worklist.analysis, worklist.jobs
        self.workspace = worklist.workspace
        self.author = ""
        self.versions: list[SignOff] = []
        self.changes: list[str] | None = None  # since the last version; None until that is known
        self._checking = self.jobs.runner()
        edits = (workup.changed, worklist.changed, self.current.annotations_changed, self.analysis.model_changed)
        self.jobs.connect(self._check, *edits)

    @property
    def case(self) -> Case | None:
        return entry.case if (entry := self.worklist.open_entry) else None

    def _require_case(self) -> Case:
        if self.case is None:
            raise OvascopeError("Open a slide first.")
        return self.case

    def _check(self) -> None:
        self._checking.cancel()
        case, before, self.versions = self.case, self.versions, []
        try:
            if case:
                self.author, self.versions = saved_author(self.workspace), sign_offs(_subject(case).key, self.workspace)
        finally:
            if self.versions != before:
                self.changes = None
            self.changed.emit()
        if case and self.versions:  # in a thread, since it reads every outline of the case
            now = partial(basis_of, _subject(case), self.analysis.model, self.workspace)
            signed = self.versions[-1].basis
            self._checking.call("Checking the signed report", lambda: changes(signed, now()), self._take_changes)

    def _take_changes(self, found: list[str]) -> None:
        self.changes = found
        self.changed.emit()

    def earlier_versions(self) -> list[SignOff]:
        """Those of the open slide alone, and of cases that it was in before."""
        if (entry := self.worklist.open_entry) is None:
            return []
        keys = [key for key in (entry.key, *self.workspace.cases_with(entry.key)) if key != _subject(entry.case).key]
        return [version for key in keys for version in sign_offs(key, self.workspace) if covers(version, entry.key)]

    def name_author(self, author: str) -> None:
        save_author(self.workspace, author)
        self._check()

    def require_signable(self) -> None:
        self.require_reportable()
        case = self._require_case()
        self.worklist.refresh([case])
        if not case.diagnosis:
            raise OvascopeError("Enter your diagnosis first. It is what you sign.")

    def require_reportable(self) -> None:
        """Nobody should put their name to an answer that they have not been shown."""
        case = self._require_case()
        self.analysis.require_model()
        self.analysis.require_shown()
        if case.saved:
            waiting = [entry.name for entry in case.entries if self.worklist.answer(entry) in (WAITING, RUNNING)]
            if waiting:
                raise OvascopeError(f"Analyse the case first. There is no answer yet for {', '.join(waiting)}.")
        elif self.analysis.require_result().provisional:
            raise OvascopeError("The call is still provisional. Let the analysis go on until it has settled.")

    def sign(self) -> None:
        self.require_signable()
        case, model = self._require_case(), self.analysis.require_model()
        if not self.author:
            raise OvascopeError("A report is signed with a name. Give yours.")

        shown = self.worklist.answer(case).decision

        def done(signed: Signed) -> None:
            version = signed.sign_off.signature.version
            self._tell(f"Signed {case.name}, version {version}.", [*_surprise(shown, signed.report), *signed.warnings])
            self.worklist.note(case.entries, reviewed=True)

        self._start(signing(_subject(case), model, self._reporting(case), self.author, self.workspace), done)

    def export_case(self, path: Path) -> None:
        """An unsigned draft, as PDF, HTML and JSON under this name."""
        self.require_reportable()
        case = self._require_case()
        files, reporting = case_files(path.parent, case.name, path.stem), self._reporting(case)

        def export() -> Job[list[str]]:
            report = yield from reporting
            yield Progress("Writing the report")
            return write_files(report, files)

        self._start(export(), partial(self._tell, f"Saved {path.stem} as PDF, HTML and JSON in {path.parent}."))

    def _tell(self, done: str, warnings: list[str]) -> None:
        tell = self.jobs.warn if warnings else self.jobs.say
        tell(" ".join([done, *warnings]))

    def _start(self, job: Job[object], done: Listener) -> None:
        if self.jobs.exporting.busy:
            raise OvascopeError("The last report is still being written. Try again in a moment.")
        self.jobs.say("")
        self.jobs.exporting.start(job, done)

    def _reporting(self, case: Case) -> Job[Report]:
        """Of things as they are now, whatever is opened while it runs."""
        annotations = self.current.require_history().annotations
        result, comparison, model = self.analysis.result, self.analysis.comparison, self.analysis.require_model()
        if case.saved:
            records = [SlideRecord(entry.path, entry.name) for entry in case.entries]
            in_hand = [result.annotated(annotations)] if result and not result.provisional else []
            inputs = partial(self.analysis.given.inputs, model)
            return reporting_case(case.name, records, model, inputs, self.analysis.device, quick=True, in_hand=in_hand)
        own = self.analysis.require_result()

        def report() -> Report:
            remarks, workup = saved_remarks(own.slide, self.workspace), saved_workup(case.keys, self.workspace)
            return SlideReport(
                own.annotated(annotations), remarks, workup, comparison and comparison.annotated(annotations)
            )

        return as_job("Writing the report", report)


def _surprise(shown: Decision | None, report: Report) -> list[str]:
    """A case's slides are analysed afresh, and one may have been mended or annotated elsewhere since it was listed."""
    if isinstance(report, CaseReport) and shown and short_decision(shown) != short_decision(report.decision):
        return [f"Read it: the model's answer is no longer the one shown here. It is “{report.headline}”."]
    return []


def _subject(case: Case) -> Subject:
    return Subject(tuple(case.keys), case.saved)
