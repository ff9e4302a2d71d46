"""Training a new model on the lab's labelled slides."""

from collections.abc import Callable

from magicgui import widgets
from qtpy.QtWidgets import QCheckBox

from ovascope.batch.pool import Pool
from ovascope.cohort.cohort import Sources
from ovascope.core.progress import Job, Progress, duration
from ovascope.features.extractors import extractor_names, get_extractor
from ovascope.features.speed import likely_patches, seconds_per_patch, usual_patches
from ovascope.features.weights import download_notice
from ovascope.models.manifest import AGGREGATOR_NAMES
from ovascope.models.sharing import free_folder
from ovascope.models.trained import TrainedModel
from ovascope.slides.tiling import MAGNIFICATIONS
from ovascope.training.recipe import Sampling, load_recipe
from ovascope.viewer.tabs.labelled_slides import LabelledSlides
from ovascope.viewer.widgets import BaseWidget, Label, row, tooltip

_TIPS = {
    "title": "Its name in the list of models.",
    "extractor": "The network that describes each patch. On a laptop, lunit-vit-s is the quickest made for pathology.",
    "aggregator": "How patches add up to a slide. The paper's best is max.",
    "strategy": "A cascade asks first about one class, and then about the rest. A flat model weighs all at once.",
    "first_class": "The class that a cascade asks about first. If left empty: HGSC, or else the largest.",
    "method": "The sampled recipe reads a few hundred patches of each slide. The paper's reads them all.",
    "magnification": "10x has a quarter of the patches of 20x, and shows less detail.",
}
_TRAIN_TIP = "Train and cross-validate in the background. Slides labelled normal teach it to say 'no carcinoma found'."


class TrainingForm(BaseWidget):
    def __init__(self, labelled: LabelledSlides, announce: Callable[[TrainedModel, list[str]], None]) -> None:
        super().__init__(labelled.session)
        self.labelled, self._announce, self._timing = labelled, announce, self.jobs.runner()
        self.form = _form(
            widgets.LineEdit(name="title", label="Name", value="my-model"),
            widgets.ComboBox(name="extractor", label="Extractor", choices=extractor_names()),
        )
        self.options = _form(
            widgets.ComboBox(name="aggregator", label="Aggregator", choices=AGGREGATOR_NAMES, value="max"),
            widgets.ComboBox(name="strategy", label="Steps", choices=["cascade", "flat"]),
            widgets.LineEdit(name="first_class", label="First class"),
            widgets.ComboBox(name="method", label="Recipe", choices=["sampled", "paper"]),
            widgets.ComboBox(
                name="magnification", label="Magnification", choices=[(f"{n}x", n) for n in MAGNIFICATIONS]
            ),
        )
        self.more = QCheckBox("More options", toolTip=tooltip("The defaults suit most cohorts."))
        self.cost = Label(style="font-size: 11px")
        self.train = self.button("Train", _TRAIN_TIP, self._train)
        self.stack(self.form.native, self.options.native, self.cost, row(self.train, self.more), stretch=False)
        self.layout().setContentsMargins(0, 0, 0, 0)
        self.options.native.hide()
        self.more.toggled.connect(self.options.native.setVisible)
        self.jobs.connect(self._show_cost, self.form.extractor.changed, self.options.changed, labelled.counted)

    def _show_cost(self) -> None:
        extractor, slides, device = get_extractor(self.form.extractor.value), self.labelled.slides, self.analysis.device
        self.cost.tell(download := download_notice(extractor) or "")
        patches = usual_patches(self.options.magnification.value)
        if self.options.method.value == "sampled":
            patches = min(patches, Sampling().patches_per_slide)

        def show(seconds: float) -> None:
            reading = f"Reading {slides} slides takes about {duration(seconds)} here."
            self.cost.tell(f"{reading} {download}".strip())

        paths = [entry.path for entry in self.session.worklist.entries[:slides]]
        self._timing.cancel()
        if slides:
            self._timing.call(
                "Timing this machine",
                lambda: likely_patches(paths, patches) * seconds_per_patch(extractor, device),
                show,
            )

    def _train(self) -> None:
        if not (cohort := self.labelled.cohort()):
            return
        labels, folder = cohort
        if labels.warnings and not self.confirm("Train a model", f"{' '.join(labels.warnings)} Train all the same?"):
            return
        options, pool = self.options, Pool(device=self.analysis.device)
        recipe = load_recipe(
            extractors=[self.form.extractor.value],
            aggregators=[options.aggregator.value],
            strategies=[options.strategy.value],
            first_class=options.first_class.value.strip() or None,
            methods=[options.method.value],
            magnification=options.magnification.value,
        )
        out = free_folder(self.form.title.value)

        def job() -> Job[tuple[TrainedModel, list[str]]]:
            yield Progress("Starting to train")
            from ovascope.training.train import train_model  # scikit-learn is slow to import

            model, dataset = yield from train_model(labels, Sources(folder), recipe, out, pool)
            return model, dataset.notes

        self.jobs.start_batch(job(), lambda outcome: self._announce(*outcome))


def _form(*fields: widgets.Widget) -> widgets.Container:
    for field in fields:
        field.tooltip = _TIPS[field.name]
    form = widgets.Container(widgets=fields)
    form.margins = (0, 0, 0, 0)
    form.native.layout().setSpacing(3)
    return form
