"""Comparing, the worklist, and making models."""

import gc
import json
import shutil

import numpy as np
import psutil
import pytest
from helpers import CLASSES, drawn_slide, feature_cohort, grid, read_table, section, trident_file
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from viewer.user import LEFT, NO_KEY


def tick(user, *titles):
    entries = user.panel.compare.entries
    for title in titles:
        entries.findItems(title, Qt.MatchFlag.MatchExactly)[0].setCheckState(Qt.CheckState.Checked)


def test_models_side_by_side(analysed, trained, model, tmp_path):
    user, tab = analysed, analysed.panel.compare
    user.choose(trained("abmil"))
    tick(user, "max", "abmil")
    user.click(tab.start)
    first, second, difference = (layer.data for layer in tab.grid.maps)
    assert np.allclose(difference, first - second, equal_nan=True, atol=1e-6)
    assert user.viewer.canvas.grid.actual_shape(user.viewer.layers) == (2, 2)
    user.draw("Rectangle", (400, 400), (600, 600), (900, 900))
    assert [layer.nshapes for layer in user.viewer.layers if hasattr(layer, "nshapes")] == [1, 1, 1]
    assert [tab.table.item(0, column).text()[:4] for column in (0, 1)] == ["HGSC", "HGSC"]
    assert float(tab.table.item(1, 0).text()) > 1
    user.click(user.panel.controls.next_step, tmp_path / "r.pdf")
    compared = json.loads((tmp_path / "r.json").read_text())["comparison"]
    assert {entry["model"] for entry in compared} == {"max", "abmil"} and compared[0]["map_agreement"][
        0
    ] == pytest.approx(1)
    assert "Models compared" in (tmp_path / "r.html").read_text()
    user.click(tab.back)
    assert [layer.name for layer in user.viewer.layers] == ["new", "Heatmap", "Annotations"]
    assert not user.viewer.canvas.grid.enabled


def test_extractors_without_a_model(user, slide):
    tab, tumour = user.panel.compare, section(seed=100)[1]
    user.open(slide)
    user.pick(tab.kind, "Extractors")
    tick(user, "tiny", "resnet18")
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
    table = user.panel.worklist.table
    return [table.item(row, 1).text().rstrip("?") for row in range(table.rowCount())]


def test_worklist(user, model, tmp_path):
    for name, label in (("a", "HGSC"), ("c", "CC"), ("d", "MC")):
        drawn_slide(tmp_path / "in" / f"{name}.svs", label)
    (tmp_path / "in/b.svs").write_text("broken")
    tab = user.panel.worklist
    user.choose(model)
    user.click(tab.open, tmp_path / "in")
    assert user.session.slide.name == "a" and states(user) == ["Waiting", "Failed", "Waiting", "Waiting"]
    user.click(tab.analyse)
    assert states(user) == ["HGSC", "Failed", "CC", "MC"] and "3 of 4" in user.message
    assert user.session.result.call == "HGSC"
    user.press(Qt.Key.Key_PageDown)
    assert (user.session.slide.name, user.session.result.call) == ("c", "CC")
    QTest.keyClicks(user.panel.result.diagnosis, "mine")
    QTest.mouseClick(tab.table.viewport(), LEFT, NO_KEY, tab.table.visualItemRect(tab.table.item(3, 0)).center())
    user.settle()
    assert (user.session.result.call, user.panel.result.diagnosis.text()) == ("MC", "")
    user.click(tab.export, tmp_path / "out")
    assert [row["call"] for row in read_table(tmp_path / "out/predictions.csv")] == ["HGSC", "", "CC", "MC"]
    assert json.loads((tmp_path / "out/c.json").read_text())["diagnosis"] == "mine"


def test_training_from_worklist_labels_then_sharing_the_model(user, cohort, tmp_path, monkeypatch):
    from functools import partial

    from ovascope.viewer import models_tab

    monkeypatch.setattr(models_tab, "load_recipe", partial(models_tab.load_recipe, epochs=12, learning_rate=3e-3))
    tab, table = user.panel.models, user.panel.worklist.table
    user.click(tab.train)
    assert "Worklist" in user.message
    user.click(user.panel.worklist.open, cohort)
    for row, case in enumerate(read_table(cohort / "labels.csv")):
        table.item(row, 2).setText(case["label"].lower())
    tab.form.extractor.value = "tiny"
    user.click(tab.train)
    assert user.session.model.name == "my-model" and "95% interval" in tab.card.text()
    assert sum(int(tab.confusion.item(r, c).text()) for r in range(3) for c in range(3)) == 18
    assert user.session.result.reading.decision.stages[0].folds == 1
    user.click(tab.export, tmp_path / "m.zip")
    user.answer(tmp_path / "m.zip")
    tab.add.menu().actions()[0].trigger()
    user.settle()
    assert user.panel.controls.models.currentText() == "my-model-2"


def test_training_from_a_table_can_be_cancelled(user, cohort, own_folders):
    tab = user.panel.models
    tab.form.source.value, tab.form.extractor.value = "A table…", "tiny"
    user.click(tab.train, cohort / "labels.csv", cohort, settle=False)
    user.wait(lambda: user.panel.controls.step.text().startswith("Extracting"))
    user.click(user.panel.controls.cancel)
    assert user.session.model is None and not (own_folders / "data/models").exists()


def test_slides_that_were_left_are_let_go(user, slide, tmp_path):
    from ovascope.slides.slide import Slide

    def held():
        gc.collect()
        return psutil.Process().num_fds(), sum(type(thing) is Slide for thing in gc.get_objects())

    counts = []
    for number in range(8):
        user.open(shutil.copy(slide, tmp_path / f"{number}.svs"))
        counts += [held()] if number in (2, 7) else []
    assert counts[1][0] <= counts[0][0] and counts[1][1] <= counts[0][1]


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
    assert shown == pytest.approx(user.session.result.reading.heats[0].values)
