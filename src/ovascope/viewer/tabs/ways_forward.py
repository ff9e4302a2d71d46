"""What a new user can do while there is no model for their slides."""

from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QMessageBox

from ovascope.core.progress import duration
from ovascope.features.extractors import EXTRACTORS
from ovascope.features.speed import seconds_per_patch, usual_patches
from ovascope.models.files import load_model
from ovascope.models.zero_shot import ZeroShot
from ovascope.training.recipe import Sampling
from ovascope.ubc_ocean.notebook import NOTEBOOK_FILE, STEPS, write_notebook
from ovascope.viewer.tabs.models import ModelsTab
from ovascope.viewer.widgets import BaseWidget, Label, tooltip

_TO_TRAIN, _ZERO_SHOT, _TO_EXPLORE = (EXTRACTORS[name] for name in ("lunit-vit-s", "keep", "resnet18"))
_TRAINING_SLIDES = 50
_PAUSE_MS = 1000


class WaysForward(BaseWidget):
    def __init__(self, models: ModelsTab, annotate: BaseWidget) -> None:
        super().__init__(models.session)
        self.models = models
        self._timing, self._pause = self.jobs.runner(), QTimer(self, singleShot=True, interval=_PAUSE_MS)
        self._seconds: dict[str, float] = {}  # for a patch, by extractor
        ways = {
            "Add a model file…": models.ask_zip,
            "Build the UBC-OCEAN model…": self._save_notebook,
            "Train on my own slides": self._train,
            "Take the zero-shot suggestion": lambda: self.session.choose_model(load_model(ZeroShot.name)),
            "Annotate and compare extractors now": annotate.bring_forward,
        }
        self.buttons = [self.button(title, "", action) for title, action in ways.items()]
        self.needs = [Label(style="font-size: 11px") for _ in ways]
        heading = Label("There is no model for real slides yet", "font-size: 15px; font-weight: bold")
        pairs = (widget for pair in zip(self.buttons, self.needs, strict=True) for widget in pair)
        self.stack(heading, *pairs, stretch=False)
        self.layout().setContentsMargins(0, 0, 0, 6)
        self.jobs.connect(self._time_this_machine, self._pause.timeout)
        self.jobs.connect(self._show, self.analysis.model_changed, self.session.library_changed, self.current.changed)
        self._show()

    def _show(self) -> None:
        self.setVisible(self.session.lacks_model)
        training = self._takes(
            _TO_TRAIN.name, _TRAINING_SLIDES * Sampling().patches_per_slide, f"{_TRAINING_SLIDES} slides"
        )
        zero_shot, exploring = (self._takes(row.name, usual_patches(), "a slide") for row in (_ZERO_SHOT, _TO_EXPLORE))
        needs = (
            "A colleague's zip file; you can also drop it on the window. It takes seconds.",
            "Five ovarian subtypes, from public slides. It needs a free Kaggle account, and 2 to 3.5 h there.",
            f"Five labelled patients or more of each class.{training}",
            f"No training, but rough. It needs a download of {_ZERO_SHOT.size}.{zero_shot}",
            f"Drawing needs nothing. Painting and comparing need a download of {_TO_EXPLORE.size}.{exploring}",
        )
        for button, label, text in zip(self.buttons, self.needs, needs, strict=True):
            label.tell(text)
            button.setToolTip(tooltip(text))
        if self.session.lacks_model and self.current.slide is None:  # timing loads torch, which would slow a pan
            self._pause.start()
        else:
            self._pause.stop()

    def present(self) -> None:
        self.bring_forward()
        self._time_this_machine()

    def _takes(self, extractor: str, patches: float, what: str) -> str:
        return f" About {duration(patches * self._seconds[extractor])} for {what} here." if self._seconds else ""

    def _time_this_machine(self) -> None:
        if self.jobs.busy:
            self._pause.start()
        elif self.isVisible() and not self._seconds:
            rows, device = (_TO_TRAIN, _ZERO_SHOT, _TO_EXPLORE), self.analysis.device
            self._timing.call("Timing", lambda: {row.name: seconds_per_patch(row, device) for row in rows}, self._timed)

    def _timed(self, seconds: dict[str, float]) -> None:
        self._seconds = seconds
        self._show()

    def _train(self) -> None:
        self.models.training.form.extractor.value = _TO_TRAIN.name
        self.models.bring_forward()

    def _save_notebook(self) -> None:
        if path := self.ask_new_file("Save the notebook for Kaggle", NOTEBOOK_FILE, "model_folder"):
            write_notebook(path)
            steps = [f"{number}. {step}" for number, step in enumerate(STEPS, 1)]
            text = "\n\n".join([f"{path.name} is saved. These steps are also at its top.", *steps])
            box = QMessageBox(self, text=text, textFormat=Qt.TextFormat.PlainText, windowTitle="The UBC-OCEAN model")
            box.setModal(False)
            box.show()
