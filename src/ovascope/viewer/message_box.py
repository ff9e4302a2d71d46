"""The window's message. It floats in a corner of the canvas, so that it takes no room from any button."""

from qtpy.QtCore import QEvent, QObject, QPoint, Qt, QTimer
from qtpy.QtWidgets import QFrame, QGridLayout, QPushButton, QScrollArea, QToolButton, QWidget

from ovascope.viewer.state.session import Session
from ovascope.viewer.widgets import ERROR_STYLE, NOTE_STYLE, Label

_WIDTH_PX, _MARGIN_PX, _PADDING_PX, _CLOSE_PX = 480, 8, 6, 20
_MOST_OF_CANVAS = 0.4  # in height; a longer message scrolls
_OFFER_STYLE = "#message QPushButton { background: #414851; color: white; padding: 4px 10px }"


class MessageBox(QFrame):
    def __init__(self, session: Session, canvas: QWidget) -> None:
        super().__init__(canvas.window(), objectName="message")
        self._jobs, self._messages, self._canvas = session.jobs, session.messages, canvas
        self.text = Label()
        self.text.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.close_button = QToolButton(text="×", toolTip="Close this message")
        self.close_button.setFixedSize(_CLOSE_PX, _CLOSE_PX)
        self.scroller = QScrollArea(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
        self.scroller.setWidget(self.text)
        self.scroller.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.offer = QPushButton()
        layout = QGridLayout(self, spacing=0)
        layout.setContentsMargins(*[_PADDING_PX] * 4)
        layout.addWidget(self.scroller, 0, 0)
        layout.addWidget(self.close_button, 0, 1, alignment=Qt.AlignmentFlag.AlignTop)
        layout.addWidget(self.offer, 1, 0, alignment=Qt.AlignmentFlag.AlignLeft)
        self._reading = QTimer(self, singleShot=True)
        self._jobs.connect(self._messages.reading_time_passed, self._reading.timeout)
        self._jobs.connect(self._messages.close, self.close_button.clicked)
        self._jobs.connect(self._messages.accept_offer, self.offer.clicked)
        self._messages.changed.connect(self._show)
        canvas.installEventFilter(self)
        self.hide()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.MouseButtonPress:
            self._jobs.user_acts.emit()
        elif event.type() in (QEvent.Type.Resize, QEvent.Type.Move) and self.isVisible():
            self._place()
        return False

    def _show(self) -> None:
        self.text.tell(words := self._messages.words)
        self.offer.setText(offer[0] if (offer := self._messages.offer) else "")
        self.offer.setVisible(offer is not None)
        self.setVisible(bool(words))
        if words:
            style = ERROR_STYLE if self._messages.error else NOTE_STYLE
            self.setStyleSheet(f"#message, #message * {{ {style}; padding: 0 }} {_OFFER_STYLE}")
            self._reading.start(round(1000 * self._messages.reading_seconds))
            self._place()
            self.raise_()

    def _place(self) -> None:
        canvas = self._canvas
        width = min(_WIDTH_PX, canvas.width() - 2 * _MARGIN_PX)
        text_height = self.text.heightForWidth(width - 2 * _PADDING_PX - _CLOSE_PX - 4)
        offer_height = self.offer.sizeHint().height() + _PADDING_PX if self._messages.offer else 0
        wanted = max(text_height, _CLOSE_PX) + offer_height + 2 * _PADDING_PX + 4
        height = min(wanted, round(_MOST_OF_CANVAS * canvas.height()))
        # Left to itself, a scroll bar that once came would narrow the text, and so always be needed.
        policy = Qt.ScrollBarPolicy.ScrollBarAlwaysOn if wanted > height else Qt.ScrollBarPolicy.ScrollBarAlwaysOff
        self.scroller.setVerticalScrollBarPolicy(policy)
        self.resize(width, height)
        self.move(canvas.mapTo(canvas.window(), QPoint(_MARGIN_PX, canvas.height() - _MARGIN_PX - height)))
