"""Small pieces that the panel's parts share."""

import html
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QIcon, QImage, QPixmap
from qtpy.QtWidgets import (
    QAbstractItemView,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QFileDialog,
    QHBoxLayout,
    QHeaderView,
    QLabel,
    QLayout,
    QLineEdit,
    QMessageBox,
    QPlainTextEdit,
    QPushButton,
    QSizePolicy,
    QTableWidget,
    QTableWidgetItem,
    QTextEdit,
    QVBoxLayout,
    QWidget,
)

from ovascope.annotations.regions import Colour
from ovascope.slides.source import Pixels
from ovascope.viewer.session import Session

NOTE_PAPER, NOTE_INK = "#fff3d6", "#3a2c00"
NOTE_STYLE = f"background: {NOTE_PAPER}; color: {NOTE_INK}; padding: 4px; border-radius: 3px"
ERROR_STYLE = "background: #ffe0de; color: #6b0f08; padding: 4px; border-radius: 3px"
_MOST_NAMES = 4


class Label(QLabel):
    """Wrapped text that is never read as markup, and takes no room while empty."""

    def __init__(self, text: str = "", style: str = "") -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setWordWrap(True)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setMinimumWidth(1)  # a long file name must not widen the panel
        self.setStyleSheet(style and f"QLabel {{ {style} }}")
        self.setText(text)
        if not text:
            self.hide()

    def tell(self, text: str) -> None:
        self.setText(text)
        self.setVisible(bool(text))


class Grid(QTableWidget):
    """A read-only table that is exactly as tall as its rows."""

    def __init__(self) -> None:
        super().__init__()
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.setSelectionMode(QAbstractItemView.SelectionMode.NoSelection)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setStyleSheet("QHeaderView::section { padding: 1px }")
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)  # a doubt's mark comes last
        self.setWordWrap(False)
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.horizontalHeader().setMinimumSectionSize(24)
        self.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        self.verticalHeader().setDefaultSectionSize(20)
        self.verticalHeader().setMinimumSectionSize(20)
        self.hide()

    def fill(self, rows: Sequence[Sequence[str]]) -> None:
        """The first row and the first column are the headings."""
        self.setVisible(len(rows) > 1)
        self.clearContents()
        if len(rows) > 1:
            self.setRowCount(len(rows) - 1)
            self.setColumnCount(len(rows[0]) - 1)
            self.setHorizontalHeaderLabels(list(rows[0][1:]))
            self.setVerticalHeaderLabels([row[0][:16] for row in rows[1:]])
            for number, row in enumerate(rows[1:]):
                for column, text in enumerate(row[1:]):
                    self.setItem(number, column, cell(text))
            self.setFixedHeight(self.horizontalHeader().sizeHint().height() + self.verticalHeader().length() + 4)


def cell(text: str, tip: str | None = None) -> QTableWidgetItem:
    item = QTableWidgetItem(text)
    item.setToolTip(tooltip(tip or text))
    return item


def tooltip(text: str) -> str:
    """Qt reads a tooltip as markup, and wraps it only if it is."""
    return f"<p>{html.escape(text).replace(chr(10), '<br>')}</p>" if text else ""


def is_typing() -> bool:
    """Whether the keyboard is in a field. A table's cell is one even before its editor opens."""
    focus = QApplication.focusWidget()
    if isinstance(focus, QAbstractItemView):
        return isinstance(focus, QTableWidget) and _can_edit(focus)
    return isinstance(focus, QLineEdit | QPlainTextEdit | QTextEdit | QAbstractSpinBox | QComboBox)


def _can_edit(table: QTableWidget) -> bool:
    return not isinstance(table, Grid) and bool(table.currentIndex().flags() & Qt.ItemFlag.ItemIsEditable)


class BaseWidget(QWidget):
    """A part of the panel."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session

    def button(self, text: str, tip: str, action: Callable[[], object]) -> QPushButton:
        button = QPushButton(text)
        button.setToolTip(tooltip(tip))
        button.clicked.connect(self.session.guard(action))
        return button

    def stack(self, *items: QWidget | QLayout, stretch: bool = True) -> None:
        layout = QVBoxLayout(self)
        layout.setContentsMargins(3, 3, 3, 3)
        layout.setSpacing(4)
        for item in items:
            layout.addLayout(item) if isinstance(item, QLayout) else layout.addWidget(item)
        if stretch:
            layout.addStretch()

    def ask_file(self, title: str, kinds: str, memory: str) -> Path | None:
        """Each kind of dialog opens where it was last used, which `memory` names."""
        name = QFileDialog.getOpenFileName(self, title, self.session.setting(memory, ""), f"{kinds};;All files (*)")[0]
        return self._chosen(name, memory)

    def ask_new_file(self, title: str, suggestion: str, memory: str, other_endings: Sequence[str] = ()) -> Path | None:
        """`other_endings` are those of the files that will be written beside it, under the same name."""
        start = Path(self.session.setting(memory, Path.home()), suggestion)
        typed = self._chosen(QFileDialog.getSaveFileName(self, title, str(start), f"*{start.suffix}")[0], memory)
        if typed is None:
            return None
        path = typed if typed.suffix.lower() == start.suffix else typed.with_name(typed.name + start.suffix)
        if path == typed and path.exists():  # the dialog has asked
            return path
        return path if self.may_replace([path, *map(path.with_suffix, other_endings)]) else None

    def may_replace(self, paths: Iterable[Path]) -> bool:
        existing = [path for path in dict.fromkeys(paths) if path.exists()]
        if not existing:
            return True
        names = ", ".join(path.name for path in existing[:_MOST_NAMES])
        if len(existing) > _MOST_NAMES:
            names += f" and {len(existing) - _MOST_NAMES} more"
        return self.confirm("Replace files", f"{existing[0].parent} already holds {names}. Replace what is there?")

    def confirm(self, title: str, question: str) -> bool:
        yes, no = QMessageBox.StandardButton.Yes, QMessageBox.StandardButton.No
        return bool(QMessageBox.question(self, title, tooltip(question), yes | no, no) == yes)

    def ask_folder(self, title: str, memory: str) -> Path | None:
        name = QFileDialog.getExistingDirectory(self, title, self.session.setting(memory, ""))
        if name:
            self.session.remember(**{memory: name})
        return Path(name) if name else None

    def _chosen(self, name: str, memory: str) -> Path | None:
        if name:
            self.session.remember(**{memory: str(Path(name).parent)})
        return Path(name) if name else None


def row(*widgets: QWidget) -> QHBoxLayout:
    layout = QHBoxLayout()
    layout.setSpacing(4)
    for widget in widgets:
        layout.addWidget(widget)
    return layout


def choice(tip: str) -> QComboBox:
    box = QComboBox()
    box.setToolTip(tooltip(tip))
    box.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.setMinimumContentsLength(6)
    box.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # after a click, a key that is meant for the slide would choose again
    return box


def patterns(title: str, endings: Sequence[str]) -> str:
    return f"{title} ({' '.join(f'*{ending} *{ending.upper()}' for ending in endings)})"


def pixmap(pixels: Pixels) -> QPixmap:
    height, width, _ = pixels.shape
    content = pixels.tobytes()
    return QPixmap.fromImage(QImage(content, width, height, 3 * width, QImage.Format.Format_RGB888).copy())


def swatch(colour: Colour) -> QIcon:
    square = QPixmap(12, 12)
    square.fill(QColor(*colour))
    return QIcon(square)
