"""Signing the report off, and the versions that have been signed."""

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import Qt, QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QInputDialog, QMenu, QPushButton, QSizePolicy

from ovascope.core.errors import OvascopeError
from ovascope.report.export import ENDINGS, file_name
from ovascope.report.signing import copy_signed
from ovascope.viewer.state.session import Session
from ovascope.viewer.widgets import NOTE_STYLE, BaseWidget, Label, row, tooltip
from ovascope.workspace.sign_offs import SignOff

_WIDEST_WORDS_PX = 175  # on the button, which shares a line with two others


class SignOffForm(BaseWidget):
    def __init__(self, session: Session, add_field: QPushButton) -> None:
        super().__init__(session)
        self.signing = session.signing
        self.sign = self.button("", "", self.sign_off)
        self.sign.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.more = QPushButton("Reports")
        self.more.setMenu(QMenu(self))
        self.more.setToolTip(tooltip("Open or copy a signed report, export a draft, or change the name you sign with."))
        self.jobs.connect(self._list, self.more.menu().aboutToShow)
        self.status = Label()
        line = row(self.sign, add_field, self.more)
        line.setStretch(0, 1)
        self.stack(line, self.status, stretch=False)
        self.layout().setContentsMargins(0, 0, 0, 0)
        self.jobs.connect(self._show, self.signing.changed, self.jobs.exporting.changed)
        self.hide()

    def sign_off(self) -> None:
        self.signing.require_signable()
        if self.signing.author or self._ask_name():
            self.signing.sign()

    def _ask_name(self) -> bool:
        name, given = QInputDialog.getText(self, "Sign off", "Your name, for the reports:", text=self.signing.author)
        if given and name.strip():
            self.signing.name_author(name)
        return bool(given and name.strip())

    def _show(self) -> None:
        case, versions, changes = self.signing.case, self.signing.versions, self.signing.changes
        self.setVisible(case is not None)
        what = "the case" if case and case.saved else "the slide"
        up_to_date, author = bool(versions) and not changes, self.signing.author
        words = "Signed" if up_to_date else f"Sign as {author}" if author else "Sign off"
        fitting = self.sign.fontMetrics().elidedText(words, Qt.TextElideMode.ElideRight, _WIDEST_WORDS_PX)
        self.sign.setText(fitting.replace("&", "&&"))
        self.sign.setEnabled(not (up_to_date or self.jobs.exporting.busy))
        self.sign.setToolTip(tooltip(f"Freeze a copy of the report of {what}. Later edits make a new version."))
        changed = f" Changed since: {', '.join(changes)}." if changes else ""
        self.status.setStyleSheet(f"QLabel {{ {NOTE_STYLE if changes else 'font-size: 11px'} }}")
        self.status.tell(f"{_described(versions[-1])}.{changed}" if versions else "")

    def _list(self) -> None:
        case, versions = self.signing.case, self.signing.versions
        entries: dict[str, Callable[[], object]] = {}
        if versions:
            entries[f"Save a copy of version {versions[-1].signature.version}…"] = partial(self._copy, versions[-1])
        for version in reversed(versions):
            entries[f"Open: {_described(version)}"] = partial(self._open, version)
        for version in reversed(self.signing.earlier_versions()):
            entries[f"Open from before regrouping: {_described(version)}"] = partial(self._open, version)
        if versions and not self.signing.changes:  # as for a second signer, or once a slide has been mended
            entries["Sign a new version all the same"] = self.sign_off
        if case and case.saved:
            entries["Export a draft of the case's report…"] = partial(self._export, case.name)
        entries["Change the name to sign with…"] = self._ask_name
        menu = self.more.menu()
        menu.clear()
        for words, action in entries.items():
            self.jobs.command(action, menu.addAction(words.replace("&", "&&")).triggered)

    def _open(self, version: SignOff) -> None:
        path, _ = version.read(".pdf")
        if not QDesktopServices.openUrl(QUrl.fromLocalFile(str(path))):
            raise OvascopeError(f"No program on this computer opens PDF files. The report is {path}.")

    def _copy(self, version: SignOff) -> None:
        name = version.read(".pdf")[0].name
        if path := self.ask_new_file("Save a copy of the signed report", name, "report_folder", ENDINGS):
            copy_signed(version, path)
            self.jobs.say(f"Saved {path.stem} as PDF, HTML and JSON in {path.parent}.")

    def _export(self, case: str) -> None:
        self.signing.require_reportable()
        if path := self.ask_new_file("Save the draft", f"{file_name(case)}-draft.pdf", "report_folder", ENDINGS):
            self.signing.export_case(path)


def _described(version: SignOff) -> str:
    signature = version.signature
    return f"Version {signature.version}, signed by {signature.author} on {signature.signed:%Y-%m-%d %H:%M}"
