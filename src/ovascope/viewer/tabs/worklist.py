"""A folder of cases: finding the next one to look at, grouping its slides, and doing them all."""

from collections.abc import Callable, Mapping
from pathlib import Path

from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QCheckBox, QHBoxLayout, QLineEdit, QMenu, QPushButton

from ovascope.batch.predicting_cases import CASES_FOLDER
from ovascope.core.errors import OvascopeError
from ovascope.core.files import require_writable
from ovascope.report.export import file_name, report_paths
from ovascope.report.summary import CASE_TABLE, SLIDE_TABLE
from ovascope.viewer.state.cases import Case, Entry
from ovascope.viewer.state.session import Session
from ovascope.viewer.state.worklist_export import export_list
from ovascope.viewer.state.worklist_view import FILTERS
from ovascope.viewer.tabs.worklist_cells import Column
from ovascope.viewer.tabs.worklist_table import WorklistTable
from ovascope.viewer.widgets import NOTE_STYLE, BaseWidget, Label, row, tooltip

_TRIAGE = {Column.NAME, Column.CALL, Column.SURE, Column.DIAGNOSIS, Column.REVIEWED}
_PROPOSING = {Column.NAME, Column.CALL, Column.CASE}
_DETAILS = {Column.NAME, Column.CASE, Column.PATIENT, Column.SITE}
_TYPING_PAUSE_MS = 200
_EMPTY = "Open a folder of slides, or one that has a subfolder for each case."


class WorklistTab(BaseWidget):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.worklist = worklist = session.worklist
        self.table = WorklistTable(worklist)
        self.summary = Label(style="font-size: 11px")
        self.stack(
            self._ways(), self._finding(), self._proposal(), self.table, self.summary, self._for_all(), stretch=False
        )
        self.jobs.connect(self._open_selected, self.table.chosen)
        self.table.horizontalHeader().sectionClicked.connect(lambda at: self.jobs.attempt(lambda: self._sort(at)))
        self.jobs.connect(self._mark_place, worklist.moved, self.current.opening.changed)
        self.jobs.connect(self._show_view, worklist.rearranged)
        self.jobs.connect(self._show_state, worklist.rearranged, worklist.changed, self.details.toggled)
        self.jobs.connect(self._show_running, self.jobs.batch.changed, worklist.rearranged)
        self._show_state()
        self._show_running()
        if (last := session.setting("worklist")) and Path(last).is_dir():
            worklist.resume(Path(last))

    def shortcuts(self) -> dict[str, Callable[[], object]]:
        return {"N": self.worklist.next_doubtful}

    def step(self, by: int) -> None:
        self.worklist.step(by)

    def _ways(self) -> QHBoxLayout:
        self.open = self.button("Open folder…", "List the slides in a folder and in its subfolders.", self._open)
        self.previous = self.button("◀", "Open the slide before this one (Page Up).", lambda: self.step(-1))
        self.next = self.button("▶", "Open the next slide (Page Down).", lambda: self.step(1))
        for arrow in (self.previous, self.next):
            arrow.setFixedWidth(28)
        tip = "Open the next case that has a doubt or no call, and is not ticked as reviewed (N)."
        self.doubtful = self.button("Next doubtful", tip, self.worklist.next_doubtful)
        ways = {
            "By the slides' names": lambda: self._propose(self.worklist.by_name(), "share an accession number"),
            "By subfolder": lambda: self._propose(self.worklist.by_subfolder(), "are in subfolders"),
            "From a table…": self._group_by_table,
            "By hand": self._group_by_hand,
            "Ungroup all": self._ungroup,
        }
        self.grouping = self._menu("Cases", "Group the slides into cases.", ways)
        return row(self.open, self.grouping, self.previous, self.next, self.doubtful)

    def _finding(self) -> QHBoxLayout:
        self.search = QLineEdit(placeholderText="Search", clearButtonEnabled=True)
        pause = QTimer(self, singleShot=True, interval=_TYPING_PAUSE_MS)
        self.jobs.connect(pause.start, self.search.textEdited)
        self.jobs.connect(self._find, pause.timeout, self.search.returnPressed)
        self.only = self.choice("Show only these cases.", self._find, list(FILTERS))
        self.details = QCheckBox("Patient, site", toolTip=tooltip("Show the columns for case, patient and site."))
        return row(self.search, self.only, self.details)

    def _proposal(self) -> BaseWidget:
        self.proposed = Label(style=NOTE_STYLE)
        self.accept = self.button("Group", "Make these cases.", lambda: self.worklist.group(self.worklist.proposal))
        self.decline = self.button("No", "Leave the slides as they are.", self.worklist.decline)
        line = row(self.proposed, self.accept, self.decline)
        line.setStretch(0, 1)
        self.proposal = BaseWidget(self.session)
        self.proposal.stack(line, stretch=False)
        return self.proposal

    def _for_all(self) -> QHBoxLayout:
        tip = "Hide the model's answer for each case until you have entered your own diagnosis."
        self.blinded = QCheckBox("Blinded", toolTip=tooltip(tip), checked=self.worklist.blinded)
        self.jobs.command(lambda: self.worklist.blind(self.blinded.isChecked()), self.blinded.toggled)
        self.analyse = self.button("Analyse all", "Work through every slide, while you go on looking.", self._analyse)
        self.export = self.button("Export all…", "Write every report, and the tables.", self._export)
        more = {"Save this list as a table…": self._export_list, "Take features from a folder…": self._pick_features}
        self.more = self._menu("More", "The list as a table; another tool's features.", more)
        return row(self.blinded, self.analyse, self.export, self.more)

    def _menu(self, text: str, tip: str, actions: Mapping[str, Callable[[], object]]) -> QPushButton:
        button = QPushButton(text, toolTip=tooltip(tip))
        button.setMenu(menu := QMenu(self))
        for title, action in actions.items():
            self.jobs.command(action, menu.addAction(title).triggered)
        return button

    def _show_state(self) -> None:
        proposal, cases = self.worklist.proposal, self.worklist.cases
        self.proposal.setVisible(bool(proposal))
        self.proposed.tell(f"Make {len(set(proposal.values()))} case(s) of {len(proposal)} slides, as below?")
        columns = _DETAILS if self.details.isChecked() else _PROPOSING if proposal else _TRIAGE
        for column in Column:
            self.table.setColumnHidden(column, column not in columns)
        shown = len({row.case for row in self.worklist.rows})
        counted = f"{shown:,} of {len(cases):,}" if shown < len(cases) else f"{shown:,}"
        kind = "cases" if any(case.saved for case in cases) else "slides"
        kind += "" if self.worklist.whole else " listed so far"
        self.summary.tell(f"{counted} {kind}; {sum(case.reviewed for case in cases):,} reviewed" if cases else _EMPTY)

    def _show_view(self) -> None:
        view, header = self.worklist.view, self.table.horizontalHeader()
        if self.search.text() != view.search and not self.search.hasFocus():
            self.search.setText(view.search)
        self.only.setCurrentText(view.only)
        direction = Qt.SortOrder.DescendingOrder if view.descending else Qt.SortOrder.AscendingOrder
        header.setSortIndicator(Column[view.order.upper()], direction)
        header.setSortIndicatorShown(True)

    def _show_running(self) -> None:
        for button in (self.analyse, self.export):
            button.setEnabled(bool(self.worklist.entries) and not self.jobs.batch.busy)

    def _mark_place(self) -> None:
        if not self.current.opening.busy or self.worklist.place is not self.worklist.open_entry:
            self.table.mark_place()

    def _open(self) -> None:
        if folder := self.ask_folder("Open a folder of slides", "slide_folder"):
            self.worklist.open_folder(folder)

    def _open_selected(self) -> None:
        selected, place = self.table.selected, self.worklist.place
        try:
            if isinstance(selected, Entry):
                self.worklist.open(selected)
            elif isinstance(selected, Case) and not (place and place.case is selected):
                self.worklist.open_case(selected)
        finally:
            self.table.mark_place()

    def _find(self) -> None:
        self.worklist.show(self.worklist.view._replace(only=self.only.currentText(), search=self.search.text()))

    def _sort(self, column: int) -> None:
        view, order = self.worklist.view, Column(column).name.lower()
        self.worklist.show(view._replace(order=order, descending=order == view.order and not view.descending))

    def _propose(self, names: Mapping[Entry, str], trait: str) -> None:
        self.worklist.require_whole()
        if not names:
            raise OvascopeError(f"No slides here {trait}. Group them from a table, or by hand.")
        self.worklist.propose(names)

    def _group_by_table(self) -> None:
        self.worklist.require_folder()
        if table := self.ask_file("Choose the table of cases", "Tables (*.csv *.tsv *.txt *.xlsx)", "table_folder"):
            self.worklist.group_by_table(table)

    def _group_by_hand(self) -> None:
        self.details.setChecked(True)
        self.jobs.say("Type the same name under 'Case' for each slide of a case.")

    def _ungroup(self) -> None:
        slides = [entry for case in self.worklist.cases if case.saved for entry in case.entries]
        question = "Take every slide out of its case? Each keeps its diagnosis and stains."
        if slides and self.confirm("Ungroup all", question):
            self.worklist.group(dict.fromkeys(slides, ""))

    def _analyse(self) -> None:
        if self._has_features():
            self.session.batch.analyse_all()

    def _export(self) -> None:
        self.analysis.require_model()
        cases = self.session.batch.exportable()
        if out := self.ask_folder("Choose a folder for the reports", "report_folder"):
            require_writable(out)
            reports = [path for case in cases for entry in case.entries for path in report_paths(out, entry.name)]
            names = [file_name(case.name) for case in cases if case.saved]
            reports += [path for name in names for path in report_paths(out / CASES_FOLDER, name)]
            if self.may_replace([out / SLIDE_TABLE.name, out / CASE_TABLE.name, *reports]) and self._has_features():
                self.session.batch.analyse(cases, out)

    def _export_list(self) -> None:
        suggestion = f"{self.worklist.require_folder().name}-worklist.csv"
        if path := self.ask_new_file("Save the list", suggestion, "report_folder"):
            self.jobs.exporting.call("Writing the table", export_list(self.worklist, path), self.jobs.say)

    def _has_features(self) -> bool:
        """A model of another tool's features needs their folder."""
        features = self.analysis.require_model().features
        return not features.imported or features in self.analysis.given.feature_folders or bool(self._pick_features())

    def _pick_features(self) -> Path | None:
        """With no folder chosen, the features are extracted again."""
        model, folders = self.analysis.require_model(), self.analysis.given.feature_folders
        folders.pop(model.features, None)
        if folder := self.ask_folder(f"Choose the folder of features for {model.title}", "features"):
            folders[model.features] = folder
            self.analysis.catch_up()
        self.jobs.say(f"The folder of features for {model.title}: {folder or 'none'}.")
        return folder
