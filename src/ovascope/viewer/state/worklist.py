"""A folder of slides in their cases: what is entered for them, and the way from one to the next."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from psygnal import Signal

from ovascope.cohort.cases import cases_by_name, cases_by_subfolder, read_case_table
from ovascope.cohort.listing import Listed, read_folder
from ovascope.core.errors import OvascopeError, explain
from ovascope.core.files import printable
from ovascope.slides.slide import Slide
from ovascope.viewer.state.analysis import Analysis
from ovascope.viewer.state.answers import HIDDEN, Answer, case_answer, slide_answer
from ovascope.viewer.state.cases import Case, Entry, entry_of, load_cases, reload
from ovascope.viewer.state.regrouping import regroup
from ovascope.viewer.state.worklist_view import Row, View, arrange
from ovascope.workspace.remarks import Remarks, remarks_in, save_case_remarks, save_own_remarks
from ovascope.workspace.store import SETTINGS, Workspace


class Worklist:
    rearranged = Signal()  # `rows` are others, or in another order
    changed = Signal()  # what some of them say
    moved = Signal()  # another slide is open, or the open one is in another case

    def __init__(self, analysis: Analysis, workspace: Workspace, blinded: bool) -> None:
        self.analysis, self.current, self.jobs, self.workspace = analysis, analysis.current, analysis.jobs, workspace
        self.blinded = blinded
        self.folder: Path | None = None
        self.entries: list[Entry] = []  # the folder's slides
        self.whole = True  # False while, or because, the listing has not come to its end
        self.cases: list[Case] = []
        self.view = View()
        self.rows: list[Row] = []  # as they are shown
        self.proposal: dict[Entry, str] = {}  # cases for the user to confirm
        self.open_entry: Entry | None = None  # the slide on screen, even if it is not in the folder
        self.place: Entry | None = None  # where stepping goes on from
        self._opening: Entry | None = None
        self._resuming = self.jobs.runner()
        self.jobs.connect(self._find_open, self.current.changed)
        self.jobs.connect(self._take_call, analysis.recorded)
        self.jobs.connect(self._follow_model, analysis.model_changed)
        self.jobs.connect(self._forget_opening, self.current.opening.started)
        self.current.opening.failed.connect(self._opening_failed)

    # The folder

    def open_folder(self, folder: Path, go_there: bool = True) -> None:
        """With `go_there`, a slide of another folder does not stay on screen beside this one's list."""
        self._resuming.cancel()
        slide = self.current.slide
        leaving = slide if go_there and slide and not slide.path.is_relative_to(folder.absolute()) else None
        fill = partial(self.fill, folder, leaving=leaving)
        self.jobs.start_batch(read_folder(folder, self.workspace), fill, partial(fill, whole=False))

    def resume(self, folder: Path) -> None:
        """The folder of the last sitting, without holding up anything that the user does meanwhile."""
        self._resuming.start(read_folder(folder, self.workspace), partial(self.fill, folder))

    def fill(self, folder: Path, listed: Sequence[Listed], whole: bool = True, leaving: Slide | None = None) -> None:
        self.whole = whole
        self.folder, self.entries = folder.absolute(), [entry_of(slide) for slide in listed]
        left_off = self.workspace.facts(self._folder_key)
        self.view = View(**left_off.get("view", {}))
        self._opening = None
        self.place = next((entry for entry in self.entries if entry.key == left_off.get("place")), None)
        self._load()
        if self.current.slide in (None, leaving) and not self.current.opening.busy and self.rows:
            self.open(self.place) if self.place else self.step(1)
        self.workspace.note(SETTINGS, worklist=str(self.folder))

    @property
    def _folder_key(self) -> str:
        return f"worklist {printable(str(self.folder))}"

    def require_folder(self) -> Path:
        if self.folder is None:
            raise OvascopeError("Open a folder in the Worklist tab first.")
        return self.folder

    def require_whole(self) -> None:
        if not self.whole:
            raise OvascopeError("Not every slide of the folder is listed yet. Wait for that, or open the folder again.")

    def _load(self) -> None:
        self.cases = load_cases(self.entries, self.workspace)
        undecided = {entry.path: entry for entry in self.entries if "case" not in entry.facts}
        names = (self.by_name() or self.by_subfolder()) if self.whole else {}
        self.proposal = {entry: name for entry, name in names.items() if entry.path in undecided}
        self._arrange()
        self._find_open()

    # What is shown

    def is_hidden(self, row: Row) -> bool:
        return self.blinded and row.case.first_read is None

    def answer(self, row: Row) -> Answer:
        if isinstance(row, Case):
            return case_answer(row, self.analysis.model, self.is_hidden(row))
        return slide_answer(row, self.analysis.model, self.is_hidden(row))

    def show(self, view: View) -> None:
        """Rows keep their places until this is asked for again, so that none moves from under the user's hand."""
        self.view = view
        self._arrange()
        if self.folder:
            self.workspace.note(self._folder_key, view=view._asdict())

    def follow_answers(self) -> None:
        """After a batch, if the order or the filter turns on what it found."""
        if self.view.order in ("call", "sure") or self.view.only != "All":
            self._arrange()

    def _arrange(self) -> None:
        self.rows = arrange(self.cases, self.view, self.answer)
        self.rearranged.emit()

    def blind(self, blinded: bool) -> None:
        self.blinded = blinded
        self._arrange()
        self.moved.emit()
        self.workspace.note(SETTINGS, blinded=blinded)

    def note_seen(self, rows: Iterable[Row]) -> None:
        """A first read is not blind if the answer has been on screen before."""
        entries = [entry for row in rows if self.answer(row).decision for entry in row.entries]
        if unseen := [entry for entry in entries if not entry.facts.get("answer_seen")]:
            self.note(unseen, answer_seen=True)

    def _follow_model(self) -> None:
        for entry in self.entries:
            entry.failure = None
        self._arrange()

    def _take_call(self) -> None:
        if entry := self.open_entry:
            entry.failure = None
            self.refresh([entry])

    def refresh(self, rows: Iterable[Row]) -> None:
        """From the workspace, where an analysis or another window may have written."""
        reload({row.case for row in rows}, self.workspace)
        self.changed.emit()

    # What the user enters

    def note(self, entries: Sequence[Entry], **facts: Any) -> None:
        """Such as `patient`, `site` or `reviewed`."""
        self.workspace.note_many({entry.key: facts for entry in entries})
        self.refresh(entries)

    def save_remarks(self, row: Row, seen: Remarks, typed: Remarks) -> Remarks:
        if isinstance(row, Case) and row.saved:
            saved = save_case_remarks(row.saved, row.keys, self.workspace, seen, typed)
        else:
            saved = save_own_remarks(row.entries[0].key, self.workspace, seen, typed)
        self.refresh([row])
        return saved

    def diagnose(self, row: Row, diagnosis: str) -> None:
        """A slide that is given its case's diagnosis, or none, follows its case again."""
        seen = row.remarks if isinstance(row, Case) else remarks_in(row.facts)
        follows = isinstance(row, Entry) and diagnosis == remarks_in(row.case.facts).diagnosis.strip()
        self.save_remarks(row, seen, Remarks("" if follows else diagnosis, seen.comment))

    # Cases

    def by_name(self) -> dict[Entry, str]:
        return self._by_entry(cases_by_name(self._names))

    def by_subfolder(self) -> dict[Entry, str]:
        return self._by_entry(cases_by_subfolder(self._names, self.require_folder()))

    @property
    def _names(self) -> dict[Path, str]:
        return {entry.path: entry.name for entry in self.entries}

    def _by_entry(self, cells: Mapping[Path, str]) -> dict[Entry, str]:
        return {entry: cells[entry.path] for entry in self.entries if entry.path in cells}

    def propose(self, names: Mapping[Entry, str]) -> None:
        self.proposal = dict(names)
        self.changed.emit()

    def decline(self) -> None:
        """It is not proposed again by itself."""
        undecided = [entry for entry in self.proposal if "case" not in entry.facts]
        self.proposal = {}
        self.note(undecided, case=None)

    def group(self, names: Mapping[Entry, str]) -> None:
        """Put each slide in the case of that name or, with an empty name, on its own."""
        self.refresh([*self.cases, *names])
        regroup(self.cases, names, self.workspace)
        self._load()

    def group_by_table(self, path: Path) -> None:
        self.require_whole()
        table = read_case_table(path, self._names, self.require_folder())
        facts: dict[str, dict[str, str]] = {}
        for key, cells in (("patient", table.patients), ("site", table.sites)):
            for entry, cell in self._by_entry(cells).items():
                facts.setdefault(entry.key, {})[key] = cell
        self.workspace.note_many(facts)
        self.group(self._by_entry(table.cases))
        cases = set(table.cases.values())
        words = [f"{len(table.cases)} of the {len(self.entries)} slides are in {len(cases)} case(s)."]
        if absent := [slide for case in sorted(cases) for slide in table.absent.get(case, [])]:
            words.append(f"These slides of theirs are not in the folder, and do not count: {', '.join(absent)}.")
        self.jobs.say(" ".join(words))

    # From slide to slide

    def open(self, entry: Entry) -> None:
        self.place = entry
        if entry is self.open_entry:
            self.current.opening.cancel()
        elif not (self.current.opening.busy and entry is self._opening):
            try:
                self.current.open(entry.path)
            except OvascopeError:  # the open slide's annotations cannot be saved, so it stays
                self.place = self.open_entry
                raise
            self._opening = entry

    def open_case(self, case: Case) -> None:
        """At the slide that most needs a look: a doubtful one, or else one that bears tumour."""

        def need(entry: Entry) -> tuple[bool, ...]:
            answer = self.answer(entry)
            return not entry.unreadable, answer.doubtful, bool(answer.decision and answer.decision.call)

        self.open(max(case.entries, key=need))

    def step(self, by: int) -> None:
        """Through the slides as they are shown. Those that cannot be opened are stepped over."""
        self.require_folder()
        slides = [row for row in self.rows[::by] if isinstance(row, Entry)]
        ahead = slides[slides.index(self.place) + 1 :] if self.place in slides else slides
        if entry := next((entry for entry in ahead if not entry.unreadable), None):
            self.open(entry)
        else:
            self.jobs.say(f"This is the {'last' if by > 0 else 'first'} slide.")

    def next_case(self) -> None:
        if case := next(filter(_opens, self._other_cases(around=False)), None):
            self.open_case(case)
        else:
            self.jobs.say("This is the last case.")

    def next_doubtful(self) -> None:
        """The next case that is not yet reviewed. To skip a blinded one would tell that it has no doubts."""
        for case in filter(_opens, self._other_cases(around=True)):
            answer = self.answer(case)
            if not case.reviewed and (answer.doubtful or answer is HIDDEN):
                return self.open_case(case)
        return self.jobs.say("No other doubtful case is left to review.")

    def _other_cases(self, around: bool) -> list[Case]:
        """Those that are shown after the open one and then, if it goes `around`, those before it."""
        self.require_folder()
        cases = list(dict.fromkeys(row.case for row in self.rows))
        if not (self.place and self.place.case in cases):
            return cases
        at = cases.index(self.place.case)
        return cases[at + 1 :] + (cases[:at] if around else [])

    def _find_open(self) -> None:
        slide, self.open_entry = self.current.slide, None
        try:
            if slide:
                self._settle_on(Listed(slide.path, slide.name, slide.fingerprint))
        finally:
            self.moved.emit()

    def _settle_on(self, slide: Listed) -> None:
        listed = (entry for case in self.cases for entry in case.entries)
        entry = next((one for one in listed if (one.path, one.key) == (slide.path, slide.fingerprint)), None)
        if entry is None:
            load_cases([alone := entry_of(slide)], self.workspace)
            self.open_entry, self.place = alone, None
            return
        self.open_entry = entry
        self.place = self._opening if self._opening and self.current.opening.busy else entry
        self.refresh([entry])
        self.workspace.note(self._folder_key, place=entry.key)

    def _forget_opening(self) -> None:
        self._opening = None

    def _opening_failed(self, error: BaseException) -> None:
        """The last slide must not stay on screen beside this one's row."""
        if entry := self._opening:
            entry.failure = explain(error)
            self.jobs.attempt(self.current.close)
            self.changed.emit()
            self.jobs.fail(error)


def _opens(case: Case) -> bool:
    return not all(entry.unreadable for entry in case.entries)
