"""Comparing, the worklist, and making models."""

import gc
import json
import shutil
import threading
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from helpers import CLASSES, drawn_slide, feature_cohort, grid, read_table, section, trident_file, write_table
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QInputDialog
from scipy.stats import rankdata
from viewer.doubting import DOUBT, find_no_carcinoma

from ovascope import load_model
from ovascope.batch import predicting
from ovascope.features.extractors import get_extractor
from ovascope.viewer.tabs.worklist_cells import Column


def test_models_side_by_side(analysed, trained, model, tmp_path):
    user, tab = analysed, analysed.panel.compare
    user.choose(trained("abmil"))
    user.tick("max", "abmil")
    user.click(tab.start)
    first, second, difference = (layer.data for layer in tab.grid.maps)
    assert np.allclose(difference, first - second, equal_nan=True, atol=1e-6)
    assert user.viewer.canvas.grid.actual_shape(user.viewer.layers) == (2, 2)
    user.draw("Rectangle", (400, 400), (600, 600), (900, 900))
    assert [layer.nshapes for layer in user.viewer.layers if hasattr(layer, "nshapes")] == [1, 1, 1]
    assert [tab.table.item(0, column).text()[:4] for column in (0, 1)] == ["HGSC", "HGSC"]
    assert float(tab.table.item(1, 0).text()) > 1
    assert "Baseline, Tumor" in [tab.table.verticalHeaderItem(row).text() for row in range(tab.table.rowCount())]
    user.click(user.panel.controls.next_step, tmp_path / "r.pdf")
    compared = json.loads((tmp_path / "r.json").read_text())["comparison"]
    assert {entry["model"] for entry in compared} == {"max", "abmil"}
    ranks = [rankdata(heat[np.isfinite(heat)]) for heat in (first, second)]
    rho = np.corrcoef(ranks)[0, 1]
    assert rho < 0.999 and [compared[0]["map_agreement"][1], compared[1]["map_agreement"][0]] == pytest.approx(
        [rho] * 2
    )
    assert "Models compared" in (tmp_path / "r.html").read_text()
    user.click(tab.back)
    assert [layer.name for layer in user.viewer.layers] == ["new", "Heatmap", "Annotations"]
    assert not user.viewer.canvas.grid.enabled


def test_extractors_without_a_model(user, slide):
    tab, tumour = user.panel.compare, section(seed=100)[1]
    user.open(slide)
    user.pick(tab.kind, "Extractors")
    user.tick("tiny", "resnet18")
    user.click(tab.start)
    assert [layer.rgb for layer in tab.grid.maps] == [True, True]
    user.click(tab.like_click)
    user.drag(spot := (tumour.centroid.x, tumour.centroid.y))
    for layer in tab.grid.maps:
        assert layer.get_value(np.array(spot[::-1]) * 0.5, world=True) == 1
    user.draw("Rectangle", (260, 260), (400, 400), (500, 500))
    user.click(tab.like_drawn)
    assert all(layer.get_value((190, 190), world=True) == 1 for layer in tab.grid.maps)


def states(user):
    return [text.rstrip("?") for text in user.cells(Column.CALL)]


def test_worklist(user, model, trained, tmp_path):
    for name, label in (("a", "HGSC"), ("c", "CC"), ("d", "MC")):
        drawn_slide(tmp_path / "in" / f"{name}.svs", label)
    (tmp_path / "in/b.svs").write_text("broken")
    tab = user.panel.worklist
    user.choose(model)
    user.click(tab.open, tmp_path / "in")
    assert user.current.slide.name == "a" and states(user) == ["Waiting", "Failed", "Waiting", "Waiting"]
    user.click(tab.analyse)
    assert states(user) == ["HGSC", "Failed", "CC", "MC"] and "3 of 4" in user.message
    assert user.analysis.result.call == "HGSC"
    user.press(Qt.Key.Key_PageDown)
    assert (user.current.slide.name, user.analysis.result.call) == ("c", "CC")
    QTest.keyClicks(user.panel.result.diagnosis, "mine")
    user.click_cell(3, Column.NAME)
    assert (user.analysis.result.call, user.panel.result.diagnosis.text()) == ("MC", "")
    user.click(tab.export, tmp_path / "out")
    assert [row["call"] for row in read_table(tmp_path / "out/predictions.csv")] == ["HGSC", "", "CC", "MC"]
    assert json.loads((tmp_path / "out/c.json").read_text())["diagnosis"] == "mine"
    written = {file: file.read_bytes() for file in (tmp_path / "out").iterdir()}
    user.choose(trained("abmil"))
    user.click(tab.export, tmp_path / "out")
    assert len(user.questions) == 1 and all(file.read_bytes() == content for file, content in written.items())
    user.agrees = True
    user.click(tab.export, tmp_path / "out")
    assert read_table(tmp_path / "out/predictions.csv")[0]["model"] == "abmil"


def test_the_worklist_settles_every_call_before_it_fills_in_a_map(user, sampled_model, tmp_path, monkeypatch):
    monkeypatch.setattr("ovascope.analysis.doubts.SETTLES_FROM", 64)
    for seed in (100, 101):
        drawn_slide(tmp_path / "in" / f"{seed}.svs", seed=seed, size=(4608, 3584))
    analysing, go = predicting.analysing, threading.Event()
    monkeypatch.setattr(
        predicting, "analysing", lambda *given, quick: (quick or go.wait(60)) and analysing(*given, quick=quick)
    )
    tab = user.panel.worklist
    user.choose(sampled_model)
    user.click(tab.open, tmp_path / "in")
    user.click(tab.analyse, settle=False)
    try:
        user.wait(lambda: states(user) == ["HGSC", "HGSC"] and user.analysis.result)
        assert user.panel.result.headline.text().endswith("HGSC (high-grade serous carcinoma) (settled)")
        assert user.analysis.result.analysed < len(user.analysis.result.bag)
    finally:
        go.set()
    user.settle()
    assert states(user) == ["HGSC", "HGSC"] and not user.analysis.result.partial and "2 of 2" in user.message


def test_labels_and_patients_are_typed_down_their_columns_for_the_slide_on_screen(user, tmp_path):
    for seed, name in enumerate("acd"):
        drawn_slide(tmp_path / "in" / f"{name}.svs", seed=seed)
    (tmp_path / "in/b.svs").write_text("broken")
    tab = user.panel.worklist
    user.click(tab.open, tmp_path / "in")
    user.click_cell(3, Column.DIAGNOSIS)
    assert user.current.slide.name == "d"
    user.click_cell(1, Column.DIAGNOSIS)
    assert user.current.slide is None and not user.viewer.layers and "b.svs is not a slide" in user.message
    user.click_cell(0, Column.DIAGNOSIS)
    user.type("hgsc\n")
    assert user.current.slide.name == "c"
    user.type("High grade\nmc\nx\n")
    user.click_cell(0, Column.PATIENT)
    user.type("h1\nh2\n")
    user.click(tab.open, tmp_path / "in")
    assert user.cells(Column.DIAGNOSIS) == ["hgsc", "", "High grade", "mc"]
    assert user.cells(Column.PATIENT) == ["h1", "", "h2", ""] and user.scene.map_visible


def test_a_doubtful_no_carcinoma_is_marked_all_over_the_window(user, slide, model, trained, monkeypatch):
    other = trained("abmil")
    find_no_carcinoma(monkeypatch)
    user.choose(other)
    user.choose(model)
    user.click(user.panel.worklist.open, slide.parent)
    user.analyse()
    assert user.panel.result.headline.text() == "No carcinoma found, with doubts"
    assert DOUBT in user.panel.result.notes.text()
    assert user.cells(Column.CALL) == ["No carcinoma?"]
    assert DOUBT in user.cells(Column.CALL, Qt.ItemDataRole.ToolTipRole)[0]
    user.tick("max", "abmil")
    user.click((tab := user.panel.compare).start)
    assert tab.table.item(0, 1).text() == "No carcinoma found?" and f"B: {DOUBT}" in tab.doubts.text()


def test_a_call_under_another_tissue_rule_or_scale_is_not_shown(analysed, slide, monkeypatch):
    user = analysed
    user.click(user.panel.worklist.open, slide.parent)
    assert states(user) == ["HGSC"]
    user.current.close()
    with monkeypatch.context() as patch:
        patch.setattr("ovascope.report.summary.TISSUE_REVISION", 99)
        user.analysis.model_changed.emit()
        assert states(user) == ["Waiting"]
    user.open(slide)
    user.current.set_scale(0.25)
    user.settle()
    assert states(user) == ["Waiting"]


def test_compare_tells_size_and_licence_before_a_download(user, monkeypatch):
    monkeypatch.setattr("ovascope.features.weights.local_weights", lambda extractor, *_: extractor.name == "tiny")
    tab, absent = user.panel.compare, get_extractor("phikon-v2")
    user.pick(tab.kind, "Extractors")
    user.tick("tiny")
    assert (tab.start.text(), tab.downloads.text()) == ("Compare", "")
    user.tick(absent.name)
    assert tab.start.text() == "Download and compare"
    assert absent.size in tab.downloads.text() and absent.licence in tab.downloads.text()


@pytest.fixture
def trained_on(monkeypatch, model):
    """The patients of each training, which ends at once with a ready model and a note."""
    patients = []

    def train(labels, *_):
        yield from ()
        patients.append([row.patient for row in labels.rows])
        return load_model(model), SimpleNamespace(notes=["A note."])

    monkeypatch.setattr("ovascope.training.train.train_model", train)
    return patients


def test_training_asks_about_missing_patients_and_keeps_the_chosen_model(user, trained, trained_on, tmp_path):
    for seed, name in enumerate(["TCGA-AA-0001-01Z", "a", "b"]):
        drawn_slide(tmp_path / "in" / f"{name}.svs", seed=seed)
    user.choose(trained("abmil"))
    user.click(user.panel.worklist.open, tmp_path / "in")
    user.click_cell(0, Column.DIAGNOSIS)
    user.type("hgsc\ncc\ncc\n")
    user.click(user.panel.models.training.train)
    assert "2 of the 3 labelled slides have no patient" in user.questions[0] and not trained_on
    user.click_cell(0, Column.PATIENT)
    user.type("p1\np1\n")
    user.click(user.panel.models.training.train)
    assert len(user.questions) == 1 and trained_on == [["TCGA-AA-0001", "p1", "p1"]]
    assert user.analysis.model.name == "abmil" and "A note." in user.panel.models.notes.text()


@pytest.mark.parametrize("answer, patients", [(0, 6), (-1, 1)])
def test_training_asks_which_column_is_the_patient(user, trained_on, tmp_path, monkeypatch, answer, patients):
    rows = [(f"s{number}", CLASSES[number // 4], f"x{number // 2}") for number in range(12)]
    table = write_table(tmp_path / "t.csv", rows, ("slide_id", "label", "code"))
    monkeypatch.setattr(QInputDialog, "getItem", lambda _, title, question, choices, **rest: (choices[answer], True))
    drawn_slide(tmp_path / "in" / "s0.svs")
    user.click(user.panel.models.labelled.folder, tmp_path / "in")
    user.pick(user.panel.models.labelled.source, "Another table", table)
    user.click(user.panel.models.training.train)
    assert len(set(trained_on[0])) == patients and (None in trained_on[0]) == (answer == -1)


def test_training_from_worklist_labels_then_sharing_the_model(user, cohort, tmp_path):
    tab, table = user.panel.models, user.panel.worklist.table
    user.click(tab.training.train)
    assert "Choose the folder" in user.message
    user.click(user.panel.worklist.open, cohort)
    for row, case in enumerate(read_table(cohort / "labels.csv")):
        table.cells.setData(table.cells.index(row, Column.DIAGNOSIS), case["label"].lower())
    tab.training.form.extractor.value, user.agrees = "tiny", True
    tab.training.options.strategy.value, tab.training.options.first_class.value = "flat", " mc "
    user.click(tab.training.train)
    scheme = user.analysis.model.manifest.scheme
    assert user.analysis.model.sampled and (scheme.strategy, scheme.classes[0]) == ("flat", "MC")
    assert user.analysis.model.name == "my-model" and "95% interval" in tab.card.text()
    assert sum(int(tab.confusion.item(r, c).text()) for r in range(3) for c in range(3)) == 18
    assert user.analysis.result.prediction.decision.stages[0].folds == 1
    user.click(tab.export, tmp_path / "m.zip")
    user.answer(tmp_path / "m.zip")
    tab.add.menu().actions()[0].trigger()
    user.settle()
    assert user.panel.controls.models.currentText() == "my-model-2"


def test_training_from_a_table_can_be_cancelled(user, cohort, own_folders):
    tab = user.panel.models
    tab.training.form.extractor.value = "tiny"
    user.click(tab.labelled.folder, cohort)
    assert tab.labelled.source.currentText() == "labels.csv" and "CC 6, HGSC 6, MC 6" in tab.labelled.counts.text()
    assert "Reading 18 slides" in tab.training.cost.text() and not tab.labelled.missing.text()
    user.click(tab.training.train, settle=False)
    user.wait(lambda: user.panel.controls.step.text().startswith("Extracting"))
    user.click(user.panel.controls.cancel)
    assert user.analysis.model is None and not (own_folders / "data/models").exists()


def test_slides_that_were_left_are_let_go(user, slide, tmp_path):
    from ovascope.slides.slide import Slide

    def held():
        """Files, readers' processes and slides. Not all descriptors, since Qt's pool of threads grows as it likes."""
        gc.collect()
        me = psutil.Process()
        return len(me.open_files()), len(me.children()), sum(type(thing) is Slide for thing in gc.get_objects())

    counts = []
    for number in range(8):
        user.open(shutil.copy(slide, tmp_path / f"{number}.svs"))
        counts += [held()] if number in (2, 7) else []
    assert np.less_equal(counts[1], counts[0]).all()


def test_another_tools_features_off_the_grid(user, slide, ovascope, tmp_path):
    labels = feature_cohort(tmp_path, CLASSES * 5)
    ovascope(
        "train",
        labels,
        "--features",
        tmp_path,
        "--extractor",
        "a",
        "--epochs",
        2,
        "--workers",
        1,
        "--out",
        tmp_path / "m",
    )
    corners = np.vstack([grid(3, 4).corners + 32, grid(2, 4).corners + (864, 96)])
    file = trident_file(tmp_path / "new.h5", np.random.default_rng(0).normal(size=(20, 16)), corners)
    user.open(slide)
    user.choose(tmp_path / "m")
    user.click(user.panel.controls.next_step, file)
    shown = [user.scene.map_layer.get_value((corner[::-1] + 250) * 0.5, world=True) for corner in corners]
    assert shown == pytest.approx(user.analysis.result.deciding_map.values)


def test_another_tools_features_are_asked_for_once_by_compare_and_by_the_worklist(user, slide, ovascope, tmp_path):
    labels = feature_cohort(tmp_path, CLASSES * 5)
    for name in ("mean", "max"):
        recipe = ("--extractor", "a", "--aggregator", name, "--epochs", 2, "--workers", 1)
        ovascope("train", labels, "--features", tmp_path, *recipe, "--out", tmp_path / name)
        user.choose(tmp_path / name)
    drawn_slide(slide.with_name("second.svs"), "CC")
    features = np.random.default_rng(0).normal(size=(2, 20, 16))
    files = [tmp_path / "given" / f"{name}.h5" for name in ("new", "second")]
    for file, rows in zip(files, features, strict=True):
        trident_file(file, rows, grid(5, 4).corners)
    user.click(user.panel.worklist.open, slide.parent)
    user.tick("mean", "max")
    for answers in ([files[0]], []):
        user.click(user.panel.compare.start, *answers)
        assert all(np.allclose(one.bag.features, features[0], atol=1e-2) for one in user.analysis.comparison.results)
    user.press(Qt.Key.Key_PageDown)
    assert (user.current.slide.name, user.analysis.result) == ("second", None)
    user.click(user.panel.worklist.analyse, tmp_path / "given")
    assert "2 of 2" in user.message and np.allclose(user.analysis.result.bag.features, features[1], atol=1e-2)
    user.click(user.panel.worklist.export, tmp_path / "out")
    assert [row["slide"] for row in read_table(tmp_path / "out/predictions.csv") if row["headline"]] == [
        "new",
        "second",
    ]


def test_the_worklist_takes_given_weights_after_another_model_was_chosen(user, slide, trained, tiny, own_folders):
    first, second = trained("max"), trained("abmil")
    shutil.rmtree(own_folders / "data/weights")
    user.choose(first)
    user.analysis.given.weights[user.analysis.model.features] = tiny.weights.path  # as `view --weights` does
    user.choose(second)
    user.click(user.panel.worklist.open, slide.parent)
    user.click(user.panel.worklist.analyse)
    assert states(user) == ["HGSC"]
