"""What one window is working on. Widgets and layers show this state, and change it only through here."""

import importlib
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from qtpy.QtCore import QObject, QTimer, Signal

from ovascope.analysis.alignment import Alignment
from ovascope.analysis.comparison import Comparison
from ovascope.analysis.result import Result
from ovascope.analysis.run import ModelInputs, analysing
from ovascope.annotations.files import read_annotations
from ovascope.annotations.regions import IGNORE, ONLY_HERE, Annotations, Region
from ovascope.cohort.record import SlideRecord
from ovascope.core.errors import OvascopeError, explain
from ovascope.core.progress import Job, Progress
from ovascope.core.runtime import import_timm
from ovascope.features.extraction import is_cached
from ovascope.features.order import Watcher
from ovascope.models.files import known_models, load_model
from ovascope.models.model import Model
from ovascope.report.summary import record_call
from ovascope.slides.isolation import keep_reader_ready
from ovascope.slides.pyramid import build_pyramid, needs_pyramid
from ovascope.slides.slide import Slide
from ovascope.viewer.annotation_history import AnnotationHistory, open_history
from ovascope.viewer.tasks import Runner
from ovascope.workspace.saved_work import merged
from ovascope.workspace.store import SETTINGS, Workspace


class Session(QObject):
    slide_left = Signal()  # before the next one is fitted to the view
    slide_changed = Signal()
    model_changed = Signal()
    library_changed = Signal()
    annotations_changed = Signal()
    result_changed = Signal()
    comparison_changed = Signal()
    comparison_ended = Signal()
    told = Signal(str, object)  # the words, and the error if it is one

    def __init__(self) -> None:
        super().__init__()
        keep_reader_ready()
        self.workspace = Workspace()
        self.device = "auto"
        self.slide: Slide | None = None
        self.history: AnnotationHistory | None = None  # None until the slide's saved work has been read
        self.model: Model | None = None
        self.weights: Path | None = None
        self.result: Result | None = None
        self._measured = False  # whether `result` has its p-values yet
        self.comparison: Comparison | None = None
        self.watcher = Watcher()
        self._latest: Result | None = None  # before the newest edits
        self._when_ready: list[Callable[[], None]] = []
        self.runners: list[Runner] = []
        self._of_slide: list[Runner] = []
        self.opening, self.work, self._recalling, self._live, self._peek = (self.runner() for _ in range(5))
        self.batch, self.exporting, self._warming = (self.runner(of_slide=False) for _ in range(3))
        self.opening.changed.connect(self._forget_waiting)
        self._recalling.changed.connect(self._run_waiting)
        self._lull = QTimer(self, interval=300)
        self._lull.timeout.connect(self._warm_up)

    def _warm_up(self) -> None:
        """Import what an analysis needs while the user is finding a slide. It would slow any other job."""
        if not any(runner.busy for runner in self.runners):
            self._lull.stop()
            self._warming.call("Loading torch", import_timm, lambda _: None)

    def runner(self, of_slide: bool = True) -> Runner:
        """A job that is `of_slide` ends when another slide opens, so its result can never land on that one."""
        runner = Runner()
        runner.failed.connect(self.fail)
        self.runners.append(runner)
        if of_slide:
            self._of_slide.append(runner)
        return runner

    def end(self) -> None:
        """The window is gone, so there is nobody left to tell."""
        for runner in self.runners:
            runner.abandon()

    def start_batch(self, job: Job[Any], *listeners: Callable[[Any], object]) -> None:
        if self.batch.busy:
            raise OvascopeError("Another long job is running. Wait for it, or cancel it.")
        self.say("")
        self.batch.start(job, *listeners)

    def say(self, words: str) -> None:
        self.told.emit(words, None)

    def fail(self, error: BaseException) -> None:
        self.told.emit(explain(error), error)

    def guard(self, action: Callable[[], object]) -> Callable[..., None]:
        """A slot for `action`, whose failure becomes a message in the panel."""

        def slot(*_: object) -> None:
            try:
                action()
            except Exception as error:
                self.fail(error)

        return slot

    def setting(self, key: str, default: Any = None) -> Any:
        try:
            return self.workspace.facts().get(key, default)
        except OvascopeError:  # told when work is saved; the panel must still open
            return default

    def remember(self, **settings: Any) -> None:
        self.guard(lambda: self.workspace.note(SETTINGS, **settings))()

    # The slide

    def open(self, path: Path) -> None:
        """A reader may take long to fail, so it gets a thread. The open slide stays until the next is there."""

        def arrive(slide: Slide) -> None:
            waiting = self._when_ready
            self.show(slide)
            self._when_ready = waiting

        self._require_saved()
        self._when_ready = []
        self.opening.call(f"Opening {path.name}", SlideRecord(path).open, arrive)

    def _require_saved(self) -> None:
        if self.history and self.history.at_risk:
            self.history.save()  # raises if it still cannot, and the slide then stays

    def show(self, slide: Slide | None) -> None:
        self._require_saved()
        self._when_ready = []
        for runner in self._of_slide:
            runner.cancel()
        self.slide, self.history = None, None
        self._forget_results()
        self.slide_left.emit()
        self.say("")
        if slide and needs_pyramid(slide):
            self.slide_changed.emit()
            self.opening.start(build_pyramid(slide), self._enter)
        else:
            self._enter(slide)

    def _enter(self, slide: Slide | None) -> None:
        self.slide = slide
        self.slide_changed.emit()
        if slide:
            self._recalling.call("Reading annotations", lambda: self._recall(slide), self._recalled)

    def _recall(self, slide: Slide) -> tuple[AnnotationHistory, str | Exception]:
        history, news = open_history(slide, self.workspace)
        if history.annotations:
            importlib.import_module("pandas")  # napari's first Shapes layer would, and hold up the window
        return history, news

    def _recalled(self, outcome: tuple[AnnotationHistory, str | Exception]) -> None:
        self.history, news = outcome
        if isinstance(news, Exception):
            self.fail(news)
        elif news:
            self.say(news)
        self.annotations_changed.emit()
        self._refresh()
        self._show_if_cached()

    def when_ready(self, action: Callable[[], None]) -> None:
        """Do something once the slide that is opening has its annotations."""
        self._when_ready.append(action)
        self._run_waiting()

    def _run_waiting(self) -> None:
        while self._when_ready and self.history and not (self.opening.busy or self._recalling.busy):
            self.guard(self._when_ready.pop(0))()

    def _forget_waiting(self) -> None:
        if self.history and not self.opening.busy:  # the next slide never came, and nothing of it may land on this one
            self._when_ready = []

    def set_scale(self, mpp: float) -> None:
        slide = self.require_slide().with_mpp(mpp)
        self.workspace.note(slide.fingerprint, mpp=mpp)
        self.show(slide)

    def require_slide(self) -> Slide:
        if self.slide is None:
            raise OvascopeError("Open a slide first.")
        return self.slide

    # The model and its result

    def choose(self, model: Model | None) -> None:
        self.work.cancel()
        self.model, self.weights = model, None
        self._forget_results()
        self.say("")
        self.model_changed.emit()
        if model:
            self._lull.start()
        self._show_if_cached()

    def listed_models(self) -> dict[str, str]:
        """Each model's location and title: the installed ones, then those used lately."""
        titles = {}
        current = [self.model.location] if self.model else []
        for location in [*known_models().values(), *self.setting("recent_models", []), *current]:
            try:
                titles[location] = load_model(location).title
            except OvascopeError:  # listed all the same, so that choosing it tells what is wrong
                titles[location] = f"{Path(location).name} (cannot be read)"
        alike = Counter(titles.values())
        return {at: title if alike[title] == 1 else f"{title} in {Path(at).parent}" for at, title in titles.items()}

    @property
    def alignment(self) -> list[Alignment]:
        """As far as it is known, without making the window wait."""
        if self.result is None:
            return []
        return self.result.alignment if self._measured else self.result.quick_alignment

    def require_model(self) -> Model:
        if self.model is None:
            raise OvascopeError("Choose a model first.")
        return self.model

    def analyse(self, features: Path | None = None) -> None:
        slide, model = self.require_slide(), self.require_model()
        self._peek.cancel()
        self.watcher = Watcher()
        self.say("")
        inputs = [ModelInputs(model, self.weights, features)]
        job = analysing(slide, inputs, self.annotations, self.device, self.watcher)
        self.work.start(job, self._take, self._take)

    def _show_if_cached(self) -> None:
        slide, model, annotations = self.slide, self.model, self.annotations

        def peek(slide: Slide, model: Model) -> Job[list[Result]]:
            try:
                cached = yield from is_cached(slide, model.features)
            except OvascopeError:  # told if the user asks for an analysis
                return []
            return (yield from analysing(slide, [ModelInputs(model)], annotations, self.device)) if cached else []

        if slide and model and self.history and not self.work.busy:
            self._peek.start(peek(slide, model), self._take)

    def catch_up(self) -> None:
        """Show a result that another job has just made possible."""
        if self.result is None or self.result.provisional:
            self._show_if_cached()

    def _take(self, results: list[Result]) -> None:
        if results:
            self._latest = results[0]
            self._refresh()

    def compare(self, comparison: Comparison | None) -> None:
        self.comparison = comparison
        (self.comparison_changed if comparison else self.comparison_ended).emit()
        self._refresh()
        self.catch_up()

    def _forget_results(self) -> None:
        self._live.cancel()
        self._peek.cancel()
        self.result = self._latest = self.comparison = None
        self.comparison_ended.emit()
        self.result_changed.emit()

    def _refresh(self) -> None:
        """Bring the result up to date with the annotations: NAAR and AMR first, p-values a moment later."""
        latest, comparison, annotations = self._latest, self.comparison, self.annotations

        def update() -> Job[tuple[Result | None, Comparison | None]]:
            result = latest and latest.annotated(annotations)
            if result and result.quick_alignment:
                yield Progress("Measuring", news=result)
                _ = result.alignment
            compared = comparison and comparison.annotated(annotations)
            _ = compared and ([other.quick_alignment for other in compared.results], compared.agreement)
            return result, compared

        if self.history and (latest or comparison):
            self._live.start(update(), self._updated, lambda result: self._publish(result, False))

    def _publish(self, result: Result, measured: bool) -> None:
        if result is not self.result or measured > self._measured:
            self.result = self._latest = result
            self._measured = measured
            self.result_changed.emit()

    def _updated(self, outcome: tuple[Result | None, Comparison | None]) -> None:
        result, self.comparison = outcome
        if result and not result.provisional:
            self.guard(lambda: record_call(self.workspace, result))()
        if result:
            self._publish(result, True)
        if self.comparison:
            self.comparison_changed.emit()

    # Annotations

    @property
    def annotations(self) -> Annotations:
        return self.history.annotations if self.history else Annotations()

    def require_history(self) -> AnnotationHistory:
        self.require_slide()
        if self.history is None:
            raise OvascopeError("The slide's annotations have not been read yet. Try again in a moment.")
        return self.history

    def edit(self, regions: Iterable[Region], notes: Iterable[str] = ()) -> None:
        self._change(lambda history: history.edit(regions, notes))

    def undo(self) -> None:
        self._change(AnnotationHistory.undo)

    def redo(self) -> None:
        self._change(AnnotationHistory.redo)

    def _change(self, action: Callable[[AnnotationHistory], None]) -> None:
        history = self.require_history()
        before = set(history.annotations)
        action(history)
        changed = before ^ set(history.annotations)
        # One outline's numbers take a few milliseconds, so they can be in the very frame that shows it.
        quick = len(changed) <= 2 and all(region.label not in (ONLY_HERE, IGNORE) for region in changed)
        try:
            if quick and self._latest and set(self._latest.annotations) == before:
                self._publish(self._latest.annotated(history.annotations), False)
            self._refresh()
        finally:
            self.guard(history.save)()
            self.annotations_changed.emit()

    def load_annotations(self, path: Path) -> None:
        slide = self.require_slide()
        self.require_history()

        def add(found: Annotations) -> None:
            before = len(self.annotations)
            self.say("")
            self.edit(merged(self.annotations.regions, found.regions), found.notes)
            self.say(" ".join([f"{len(self.annotations) - before} region(s) added from {path.name}.", *found.notes]))

        self._recalling.call("Reading annotations", lambda: read_annotations(path, slide), add)
