"""Checking the chosen model on the lab's own slides, and adapting it to them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtGui import QCursor
from qtpy.QtWidgets import QMenu

from ovascope.batch.pool import Pool
from ovascope.cohort.cohort import Sources
from ovascope.cohort.labels import Labels
from ovascope.core.errors import OvascopeError
from ovascope.core.progress import Job, Progress
from ovascope.models.check import TOO_FEW_TO_REPLACE, outcomes_for
from ovascope.models.files import keep_check
from ovascope.models.model import Model
from ovascope.models.sharing import free_folder
from ovascope.models.trained import TrainedModel
from ovascope.viewer.state.labelled import within_classes
from ovascope.viewer.tabs.labelled_slides import LabelledSlides
from ovascope.viewer.widgets import NOTE_STYLE, BaseWidget, Grid, Label, row, tooltip

_CHECK_TIP = "Measure the model on your labelled slides. From then on, they set its doubts in this lab."
_ADAPT_TIP = "Make a new model from this one and about ten of your patients of each class. This one stays as it is."


class Checking(BaseWidget):
    def __init__(self, labelled: LabelledSlides, announce: Callable[[TrainedModel, list[str]], None]) -> None:
        super().__init__(labelled.session)
        self.labelled, self._announce = labelled, announce
        self.check = self.button("Check on my slides", _CHECK_TIP, self.start)
        self.adapt = self.button("Adapt to my slides", _ADAPT_TIP, self._adapt)
        self.findings, self.confusion, self.notes = Label(), Grid(), Label(style=NOTE_STYLE)
        self.confusion.setToolTip(
            tooltip("A row is your label, and a column the call. Click a count to open its slides.")
        )
        self.confusion.cellClicked.connect(lambda *cell: self.jobs.attempt(partial(self._open_cell, *cell)))
        self.menu = QMenu(self)
        self.stack(row(self.check, self.adapt), self.findings, self.confusion, self.notes, stretch=False)
        self.layout().setContentsMargins(0, 0, 0, 0)
        self.jobs.connect(self._show, self.analysis.model_changed)
        self._show()

    def start(self) -> None:
        model = self.analysis.require_model()
        if not (cohort := self._cohort(model)):
            return
        pool = Pool(device=self.analysis.device)

        def job() -> Job[tuple[Model, list[str]]]:
            yield Progress("Starting the check")
            from ovascope.training.evaluate import evaluate_model  # scikit-learn is slow to import

            evaluation = yield from evaluate_model(model, *cohort, pool)
            if checked := keep_check(model, evaluation.check()):
                return checked, evaluation.dataset.notes
            return model, [TOO_FEW_TO_REPLACE, *evaluation.dataset.notes]

        self.jobs.start_batch(job(), self._checked)

    def _checked(self, outcome: tuple[Model, list[str]]) -> None:
        model, notes = outcome
        if self.analysis.model and self.analysis.model.identity == model.identity:
            self.session.choose_model(model)  # so that no result stays on screen with its old doubts
            self.analysis.catch_up()
        self.notes.tell("\n".join(notes))
        self.jobs.say(" ".join([f"{model.title}: {model.standing()}", *notes]))

    def _adapt(self) -> None:
        model = self.analysis.require_model()
        if not (cohort := self._cohort(model)):
            return
        out, pool = free_folder(f"{model.name}-adapted"), Pool(device=self.analysis.device)

        def job() -> Job[tuple[TrainedModel, list[str]]]:
            yield Progress("Starting to adapt")
            from ovascope.training.adapt import adapt_model

            adapted, dataset = yield from adapt_model(model, *cohort, out, pool)
            return adapted, [f"Adapted from {adapted.manifest.adapted_from}.", *dataset.notes]

        self.jobs.start_batch(job(), lambda outcome: self._announce(*outcome))

    def _cohort(self, model: Model) -> tuple[Labels, Sources] | None:
        if not (cohort := self.labelled.cohort()):
            return None
        given, spec = self.analysis.given, model.features
        features = given.feature_folders.get(spec)
        if spec.imported and not (features := features or self.ask_folder("Choose the folder of features", "features")):
            return None
        weights = {spec.extractor: given.weights[spec]} if spec in given.weights else {}
        return within_classes(cohort[0], model), Sources(cohort[1], features, weights=weights)

    def _show(self) -> None:
        model = self.analysis.model
        self.check.setEnabled(model is not None)
        self.adapt.setEnabled(isinstance(model, TrainedModel))
        self.notes.tell("")
        if not (model and model.check):
            self.findings.tell("")
            self.confusion.fill([])
            return
        findings = model.check.findings
        self.findings.tell(f"{findings.scores.coverage_sentence(findings.classes)} {findings.scores.firm_sentence()}")
        counts = [
            [name, *map(str, line)] for name, line in zip(findings.classes, findings.scores.confusion, strict=True)
        ]
        self.confusion.fill([["", *findings.classes, "no tumour", "no call"], *counts])
        for column, slides in enumerate(zip(*findings.scores.confusion, strict=True)):
            self.confusion.setColumnHidden(column, column >= len(findings.classes) and not any(slides))

    def _open_cell(self, row: int, column: int) -> None:
        if self.session.worklist.blinded:
            raise OvascopeError("These lists would give the model's answers away. End the blinded read first.")
        model = self.analysis.require_model()
        assert model.check is not None
        findings = model.check.findings
        cell = findings.classes[row], outcomes_for(findings.classes)[column]
        slides = [slide for slide in findings.slides if (slide.label, slide.outcome) == cell]
        self.menu.clear()
        for slide in slides:
            action = self.menu.addAction(slide.name.replace("&", "&&"))
            action.setEnabled(slide.path is not None)  # a check on features alone has no slides to show
            self.jobs.command(partial(self.current.open, Path(slide.path or "")), action.triggered)
        if len(slides) == 1 and slides[0].path:
            self.menu.actions()[0].trigger()
        elif slides:
            self.menu.popup(QCursor.pos())
