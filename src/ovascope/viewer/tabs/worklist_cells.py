"""What each cell of the worklist says, and where what is typed in it goes. Qt asks only for the cells on screen."""

from enum import IntEnum
from functools import partial
from typing import Any

from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt, QTimer
from qtpy.QtGui import QColor, QFont, QIcon

from ovascope.analysis.cases import CaseDecision
from ovascope.models.prediction import NO_CARCINOMA
from ovascope.viewer.state.cases import Case, Entry
from ovascope.viewer.state.thumbnails import Thumbnails
from ovascope.viewer.state.worklist import Worklist
from ovascope.viewer.state.worklist_labels import disputed_label
from ovascope.viewer.state.worklist_view import Row
from ovascope.viewer.widgets import NOTE_INK, NOTE_PAPER, pixmap, tooltip
from ovascope.workspace.remarks import remarks_in


class Column(IntEnum):
    """In lower case, each name is one of the worklist's orders."""

    NAME, CALL, SURE, DIAGNOSIS, REVIEWED, CASE, PATIENT, SITE = range(8)


_HEADINGS = {
    Column.NAME: ("Slide", "Click a heading to sort by it."),
    Column.CALL: ("Call", "The model's answer. Point at one for its doubts."),
    Column.SURE: ("Sure", "The probability of the call. Sorting puts the doubtful ones first."),
    Column.DIAGNOSIS: ("Diagnosis", "Yours, for the report and for training. A slide has its case's, or its own."),
    Column.REVIEWED: ("✓", "Reviewed."),
    Column.CASE: ("Case", "Slides that are given one name here make a case."),
    Column.PATIENT: ("Patient", "Training keeps a patient's slides together. A TCGA name already tells its patient."),
    Column.SITE: ("Site", "The hospital or lab. With several, training measures accuracy at sites that it left out."),
}
TYPED = (Column.DIAGNOSIS, Column.CASE, Column.PATIENT, Column.SITE)
_Role, _Flag = Qt.ItemDataRole, Qt.ItemFlag
_NOWHERE = QModelIndex()
_GREY = QColor(150, 155, 165)


class WorklistCells(QAbstractTableModel):
    def __init__(self, worklist: Worklist, thumbnails: Thumbnails) -> None:
        super().__init__()
        self.worklist, self.thumbnails = worklist, thumbnails
        self.rows: list[Row] = []

    def take_rows(self) -> None:
        self.beginResetModel()
        self.rows = self.worklist.rows
        self.endResetModel()

    def rowCount(self, parent: QModelIndex = _NOWHERE) -> int:
        return 0 if parent.isValid() else len(self.rows)

    def columnCount(self, parent: QModelIndex = _NOWHERE) -> int:
        return len(Column)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole) -> Any:
        if orientation != Qt.Orientation.Horizontal:
            return None
        title, tip = _HEADINGS[Column(section)]
        if section == Column.CALL and (model := self.worklist.analysis.model):
            title = model.preface.replace("this is ", "")
        return {_Role.DisplayRole: title, _Role.ToolTipRole: tooltip(f"{title}. {tip}")}.get(role)

    def flags(self, index: QModelIndex) -> Any:
        flags = super().flags(index)
        if not index.isValid():
            return flags
        row = self.rows[index.row()]
        unreadable = isinstance(row, Entry) and row.unreadable
        if index.column() == Column.CASE or (index.column() in TYPED and not unreadable):
            return flags | _Flag.ItemIsEditable
        return flags | _Flag.ItemIsUserCheckable if index.column() == Column.REVIEWED else flags

    def data(self, index: QModelIndex, role: int = _Role.DisplayRole) -> Any:
        row, column = self.rows[index.row()], Column(index.column())
        if role in (_Role.DisplayRole, _Role.EditRole):
            return self.text(row, column)
        if role == _Role.ToolTipRole:
            return tooltip(self._details(row, column))
        if role == _Role.CheckStateRole and column == Column.REVIEWED:
            return Qt.CheckState.Checked if row.reviewed else Qt.CheckState.Unchecked
        if role == _Role.DecorationRole and column == Column.NAME and isinstance(row, Entry):
            picture = self.thumbnails.pictures.get(row.key)
            return None if picture is None else QIcon(pixmap(picture))
        if role == _Role.FontRole and column == Column.NAME and isinstance(row, Case):
            (bold := QFont()).setBold(True)
            return bold
        if role in (_Role.BackgroundRole, _Role.ForegroundRole) and self._is_flagged(row, column):
            return QColor(NOTE_PAPER if role == _Role.BackgroundRole else NOTE_INK)
        if role == _Role.BackgroundRole and isinstance(row, Case):
            return QColor(128, 128, 128, 50)
        return _GREY if role == _Role.ForegroundRole and self._is_borrowed(row, column) else None

    def text(self, row: Row, column: Column) -> str:
        match column:
            case Column.NAME:
                return row.short_name if isinstance(row, Entry) else row.name
            case Column.CALL:
                short = self.worklist.answer(row).short.replace(NO_CARCINOMA.capitalize(), "No carcinoma")  # to fit
                return ("≠ " if self._disagrees(row) else "") + short
            case Column.SURE:
                return self.worklist.answer(row).percent
            case Column.CASE:
                return self.worklist.proposal.get(row.entries[0]) or (row.case.name if row.case.saved else "")
            case Column.REVIEWED:
                return ""
        return str(getattr(row, column.name.lower()))

    def _details(self, row: Row, column: Column) -> str:
        if column == Column.NAME:
            return str(row.path) if isinstance(row, Entry) else f"{row.name}: {len(row.entries)} slide(s)"
        if column in (Column.CALL, Column.SURE):
            return ("It disagrees with its case.\n" if self._disagrees(row) else "") + self.worklist.answer(row).full
        if column == Column.DIAGNOSIS and isinstance(row, Entry) and (rival := disputed_label(row)):
            return f"{row.diagnosis}\nIts earlier label for training was {rival}. Enter the right one again."
        return self.text(row, column)

    def _disagrees(self, row: Row) -> bool:
        decision = self.worklist.answer(row.case).decision if isinstance(row, Entry) else None
        return isinstance(row, Entry) and isinstance(decision, CaseDecision) and row.short_name in decision.disagreeing

    def _is_flagged(self, row: Row, column: Column) -> bool:
        if column == Column.CALL:
            return self.worklist.answer(row).doubtful or self._disagrees(row)
        if column == Column.CASE:
            return row in self.worklist.proposal
        return column == Column.DIAGNOSIS and isinstance(row, Entry) and bool(disputed_label(row))

    def _is_borrowed(self, row: Row, column: Column) -> bool:
        return column == Column.DIAGNOSIS and isinstance(row, Entry) and not remarks_in(row.facts).diagnosis

    def setData(self, index: QModelIndex, value: Any, role: int = _Role.EditRole) -> bool:
        self.worklist.jobs.attempt(lambda: self._enter(self.rows[index.row()], Column(index.column()), str(value)))
        return True

    def _enter(self, row: Row, column: Column, typed: str) -> None:
        typed = typed.strip()
        if column == Column.REVIEWED:
            self.worklist.note(row.entries, reviewed=not row.reviewed)
        elif typed == self.text(row, column) and not self._is_flagged(row, column):
            return
        elif column == Column.DIAGNOSIS:
            self.worklist.diagnose(row, typed)
        elif column == Column.CASE:  # once the editor has closed, since the rows are then rearranged
            group = partial(self.worklist.group, dict.fromkeys(row.entries, typed))
            QTimer.singleShot(0, partial(self.worklist.jobs.attempt, group))
        else:
            self.worklist.note(row.entries, **{column.name.lower(): typed})
