"""A folder of slides: their state, stepping through them, and doing them all."""

from pathlib import Path
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTableWidget, QTableWidgetItem

from ovascope.batch.calls import call_key
from ovascope.batch.predicting import Request, predict_one, tabulate
from ovascope.batch.turns import Failure
from ovascope.core.errors import OvascopeError, explain
from ovascope.core.files import require_writable
from ovascope.core.progress import Job, Progress, relay
from ovascope.report.summary import summary_file
from ovascope.viewer.session import Session
from ovascope.viewer.widgets import Part, cell, row, tooltip
from ovascope.workspace.worklist import Entry, read_worklist

_LABEL = 2  # the column that the user can edit


class WorklistTab(Part):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.folder: Path | None = None
        self.entries: list[Entry] = []
        self._problems: dict[Entry, str] = {}
        self._running: Entry | None = None
        self.open = self.button("Open folder…", "List the slides in a folder.", self._open)
        self.previous = self.button("Previous", "Open the slide before this one (Page Up).", lambda: self.step(-1))
        self.next = self.button("Next", "Open the next slide (Page Down).", lambda: self.step(1))
        self.table = QTableWidget(0, 3)
        self.table.setHorizontalHeaderLabels(["Slide", "State", "Your label"])
        self.table.horizontalHeaderItem(_LABEL).setToolTip(tooltip("Type the true class, to train a model on it."))
        self.table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.table.horizontalHeader().setSectionResizeMode(_LABEL, QHeaderView.ResizeMode.ResizeToContents)
        self.table.verticalHeader().hide()
        self.table.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.table.cellClicked.connect(session.guard(self._clicked))
        self.table.itemChanged.connect(self._labelled)
        self.analyse = self.button(
            "Analyse all", "Work through every slide. You can go on looking meanwhile.", lambda: self._start(None)
        )
        self.export = self.button("Export all…", "Write every slide's report, and one table.", self._export)
        self.stack(row(self.open, self.previous, self.next), self.table, row(self.analyse, self.export), stretch=False)
        session.model_changed.connect(session.guard(self._model_changed))
        for signal in (session.slide_changed, session.result_changed):
            signal.connect(session.guard(self._show_open))
        session.batch.changed.connect(session.guard(self._show_running))
        self._show_running()

    def _open(self) -> None:
        if folder := self.ask_folder("Open a folder of slides", "slide_folder"):
            self.session.start_batch(read_worklist(folder), lambda entries: self._fill(folder, entries))

    def _fill(self, folder: Path, entries: list[Entry]) -> None:
        self.folder, self.entries, self._problems = folder, entries, {}
        self.table.setRowCount(len(entries))
        self._show_all()
        if self.session.slide is None:
            self.step(1)

    def _model_changed(self) -> None:
        self._problems, model = {}, self.session.model
        self.table.horizontalHeaderItem(1).setText(model.preface.replace("this is ", "") if model else "State")
        self._show_all()

    def _show_all(self) -> None:
        for entry in self.entries:
            self._show_entry(entry)

    def _show_entry(self, entry: Entry, labelled: bool = True) -> None:
        model, number = self.session.model, self.entries.index(entry)
        facts = self.session.workspace.facts(entry.fingerprint) if entry.fingerprint else {}
        problem = entry.problem or self._problems.get(entry)
        short, long = facts.get(call_key(model), ("Waiting", "")) if model else ("Waiting", "")
        state = "Running" if entry == self._running else "Failed" if problem else short
        self.table.blockSignals(True)
        for column, item in enumerate([cell(entry.name), cell(state, problem or long)]):
            item.setFlags(item.flags() & ~Qt.ItemFlag.ItemIsEditable)
            self.table.setItem(number, column, item)
        if labelled:  # otherwise it may be in the middle of being typed
            self.table.setItem(number, _LABEL, QTableWidgetItem(facts.get("label", "")))
        self.table.blockSignals(False)

    def _place(self) -> int | None:
        slide = self.session.slide
        return next((n for n, entry in enumerate(self.entries) if slide and entry.path == slide.path), None)

    def _show_open(self) -> None:
        if (place := self._place()) is not None:
            if self.session.result:
                self._problems.pop(self.entries[place], None)
            self._show_entry(self.entries[place], labelled=False)
            if self.table.currentRow() != place and self.table.state() != QAbstractItemView.State.EditingState:
                self.table.setCurrentCell(place, 0)

    def _show_running(self) -> None:
        busy = self.session.batch.busy
        for button in (self.analyse, self.export):
            button.setEnabled(bool(self.entries) and not busy)
        if not busy:
            self._advance(None)

    def _clicked(self) -> None:
        if self.table.currentColumn() != _LABEL and self.table.currentRow() != self._place():
            self.session.open(self.entries[self.table.currentRow()].path)

    def step(self, by: int) -> None:
        """Slides that cannot be opened are stepped over."""
        if not self.entries:
            raise OvascopeError("Open a folder in the Worklist tab first.")
        place = self._place()
        place = self.table.currentRow() if place is None else place  # a flat image may still be opening
        ahead = self.entries[place + 1 :] if by > 0 else self.entries[: max(place, 0)][::-1]
        if entry := next((entry for entry in ahead if not entry.problem), None):
            self.table.setCurrentCell(self.entries.index(entry), 0)
            self.session.open(entry.path)
        else:
            self.session.say(f"This is the {'last' if by > 0 else 'first'} slide.")

    def _labelled(self, item: QTableWidgetItem) -> None:
        if fingerprint := self.entries[item.row()].fingerprint:
            self.session.guard(lambda: self.session.workspace.note(fingerprint, label=item.text().strip()))()

    def labels(self) -> dict[Entry, str]:
        texts = (self.table.item(number, _LABEL).text().strip() for number in range(len(self.entries)))
        return {entry: text for entry, text in zip(self.entries, texts, strict=True) if text}

    def _export(self) -> None:
        self.session.require_model()
        if out := self.ask_folder("Choose a folder for the reports", "report_folder"):
            require_writable(out)
            summary_file(out)
            self._start(out)

    def _start(self, out: Path | None) -> None:
        session, count = self.session, len(self.entries)
        request = Request(session.require_model().location, out, weights=session.weights, for_worklist=True)
        self._problems = {}

        def done(outcomes: list[Any]) -> None:
            self._advance((None, outcomes[-1:]))
            failed = f" {len(self._problems)} failed; point at 'Failed' for the cause." * bool(self._problems)
            where = f" The reports and predictions.csv are in {out}." if out else ""
            session.say(f"{count - len(self._problems)} of {count} slides are done.{where}{failed}")

        job = _work_through(self.entries, request, session.device)
        session.start_batch(job, done, self._advance)

    def _advance(self, news: tuple[Entry | None, list[Any]] | None) -> None:
        """The slide that starts now, and how the one before it ended."""
        finished, (self._running, last) = self._running, news or (None, [])
        if finished and last and isinstance(last[0], Failure):
            self._problems[finished] = last[0].message
        for entry in filter(None, (finished, self._running)):
            self._show_entry(entry, labelled=False)
        if finished:
            self.session.catch_up()


def _work_through(entries: list[Entry], request: Request, device: str) -> Job[list[Any]]:
    step, outcomes = f"Working through {len(entries)} slides", list[Any]()

    def overall(now: Progress) -> Progress:
        return Progress(step, len(outcomes) + (now.done / (now.total or 1) if now.main else 0), len(entries))

    for entry in entries:
        yield Progress(step, len(outcomes), len(entries), news=(entry, outcomes[-1:]))
        try:
            outcomes.append((yield from relay(predict_one(entry.path, request, device), overall)))
        except Exception as error:  # one bad slide must not stop the night's work
            outcomes.append(Failure(explain(error)))
    if request.out:
        tabulate(request.out, [entry.path for entry in entries], outcomes)
    return outcomes
