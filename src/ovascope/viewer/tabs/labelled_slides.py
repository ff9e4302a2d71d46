"""The first steps to training, checking or adapting a model: a folder, its labels, and what is missing."""

from pathlib import Path

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QInputDialog, QLabel

from ovascope.cohort.labels import Labels, read_labels
from ovascope.cohort.patients import NO_PATIENT_COLUMN
from ovascope.core.errors import OvascopeError, PatientColumnError
from ovascope.training.recipe import Recipe
from ovascope.viewer.state.labelled import TABLE_ENDINGS, missing_for_training, patients_by_class, tables_beside
from ovascope.viewer.state.plain_words import plain_words
from ovascope.viewer.state.session import Session
from ovascope.viewer.state.worklist_labels import worklist_labels
from ovascope.viewer.widgets import NOTE_STYLE, BaseWidget, Label, patterns, row, tooltip

_WORKLIST, _BROWSE = "My diagnoses in the worklist", "Another table…"
_NO_PATIENTS = "None: each slide is from a different patient"
_NO_LABELS = "Enter your diagnoses in the Worklist tab, or choose a table with the columns slide_id and label."


class LabelledSlides(BaseWidget):
    counted = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.worklist = session.worklist
        self.slides = 0  # that have a label
        self._listed: Path | None = None  # the folder whose tables are on offer
        self._picked: str | None = None  # by the user: the worklist, or a table's path
        self._patient_columns: dict[Path, str] = {}
        self.folder = self.button("", "The slides, or their cases' folders. It opens in the worklist.", self.ask)
        self.source = self.choice("Where each slide's true class is written.", self._pick_source, [_WORKLIST, _BROWSE])
        self.counts, self.missing = Label(), Label(style=NOTE_STYLE)
        steps = row(QLabel("1. Slides"), self.folder), row(QLabel("2. Labels"), self.source)
        for step in steps:
            step.setStretch(1, 1)
        self.stack(*steps, self.counts, self.missing, stretch=False)
        self.layout().setContentsMargins(0, 0, 0, 0)
        self.jobs.connect(self._show_if_seen, self.worklist.rearranged)

    def showEvent(self, event: object) -> None:
        self.jobs.attempt(self._show)

    def _show_if_seen(self) -> None:
        if self.isVisible():
            self._show()

    def ask(self) -> None:
        if folder := self.ask_folder("Choose the folder of labelled slides", "slide_folder"):
            self.worklist.open_folder(folder, go_there=False)

    def cohort(self) -> tuple[Labels, Path] | None:
        """None if the user went back. Whatever would make the measured accuracy mislead is asked about first."""
        if self.worklist.folder is None:
            raise OvascopeError("Choose the folder of your labelled slides first, under '1. Slides'.")
        self._show()
        if not (labels := self._read(ask=True)):
            return None
        unknown = sum(row.patient is None for row in labels.rows)
        question = (
            f"{unknown} of the {len(labels.rows)} labelled slides have no patient. Is each of them from a different "
            "patient? If a patient's slides are not kept together, the measured accuracy is too high."
        )
        if unknown and not self._table and not self.confirm("Patients", question):
            self.jobs.say("Type each slide's patient in the Worklist tab, under 'Patient, site', and start again.")
            return None
        return labels, self.worklist.folder

    @property
    def _table(self) -> Path | None:
        path = self.source.currentData()
        return Path(path) if path else None

    def _read(self, ask: bool) -> Labels | None:
        if not (table := self._table):
            if not any(entry.diagnosis for entry in self.worklist.entries):
                raise OvascopeError(_NO_LABELS)
            return worklist_labels(self.worklist)
        try:
            return read_labels(table, self._patient_columns.get(table))
        except PatientColumnError as error:
            if not ask:
                return read_labels(table, NO_PATIENT_COLUMN)
            question = tooltip(f"Which column of {table.name} names the patient? A patient's slides are kept together.")
            choices = [*error.columns, _NO_PATIENTS]
            column, accepted = QInputDialog.getItem(self, "Patients", question, choices, editable=False)
            if not accepted:
                return None
            self._patient_columns[table] = NO_PATIENT_COLUMN if column == _NO_PATIENTS else column
            return self._read(ask)

    def _pick_source(self) -> None:
        if self.source.currentText() != _BROWSE:
            self._picked = self.source.currentData() or _WORKLIST
        elif table := self.ask_file("Choose the label table", patterns("Tables", TABLE_ENDINGS), "table_folder"):
            self._offer(table)
            self._picked = str(table)
        self._show()

    def _offer(self, table: Path) -> None:
        if self.source.findData(str(table)) < 0:
            self.source.insertItem(self.source.count() - 1, table.name, str(table))

    def _list_sources(self) -> None:
        """Unless the user has picked one: their own diagnoses, or else the folder's only table."""
        folder = self.worklist.folder
        if folder and folder != self._listed:
            if self._listed:  # the last folder's tables are of other slides
                self.source.clear()
                self.source.addItems([_WORKLIST, _BROWSE])
                self._picked = None
            self._listed = folder
            for table in tables_beside(folder):
                self._offer(table)
        diagnosed = any(entry.diagnosis for entry in self.worklist.entries)
        default = int(self.source.count() == 3 and not diagnosed)
        self.source.setCurrentIndex(max(0, self.source.findData(self._picked)) if self._picked else default)

    def _show(self) -> None:
        folder = self.worklist.folder
        name = self.fontMetrics().elidedText(folder.name, Qt.TextElideMode.ElideMiddle, 150) if folder else ""
        self.folder.setText(
            f"{name.replace('&', '&&')}: {len(self.worklist.entries)} slides" if folder else "Choose a folder…"
        )
        self._list_sources()
        labels, missing = None, []
        try:
            labels = self._read(ask=False) if folder else None
        except OvascopeError as error:
            missing = [plain_words(str(error))]
        if labels:
            missing = [*labels.problems[:3], *missing_for_training(labels, Recipe().folds), *labels.warnings]
            listed = ", ".join(f"{label} {count}" for label, count in patients_by_class(labels).items())
        self.counts.tell(f"Patients: {listed}." if labels else "")
        self.missing.tell(" ".join(missing))
        self.slides = len(labels.rows) if labels else 0
        self.counted.emit()
