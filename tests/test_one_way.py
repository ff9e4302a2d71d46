"""Jobs that several commands share give the same answer in each."""

import json

import h5py
import numpy as np
import pytest
from helpers import CLASSES, box, drawn_slide, feature_cohort, grid, read_table, save_slide, section, trident_file

from ovascope import OvascopeError, analyse, load_model, open_slide
from ovascope.analysis.comparison import Comparison
from ovascope.analysis.run import ModelInputs, analysing
from ovascope.annotations.files import write_annotations
from ovascope.annotations.regions import Annotations
from ovascope.core.progress import finish
from ovascope.features.imported import read_bag
from ovascope.features.order import Watcher
from ovascope.report.wording import comparison_table
from ovascope.workspace.store import Workspace

QUICKLY = ("--extractor", "a", "--folds", 3, "--epochs", 2, "--workers", 1)


def test_the_studys_table_7_scores_each_class_of_outline_by_itself(ovascope, tmp_path):
    labels = feature_cohort(tmp_path, ("x", "y") * 6)
    for file in (tmp_path / "outlines").iterdir():
        write_annotations([box(0, 512, 1536, 1280, "Stroma"), box(0, 0, 1536, 512)], file)
    how = ("--aggregator", "max", "--strategy", "cascade", "--annotations", tmp_path / "outlines")
    ovascope("study", labels, "--features", tmp_path, *QUICKLY, *how, "--out", out := tmp_path / "out")
    model = load_model(out / "models/a-max")
    scores = np.array([model.predict(read_bag(file)).maps[0].scores for file in sorted(tmp_path.glob("a/*"))])
    heat = scores - scores.min(axis=1, keepdims=True)
    expected = [(part.mean(axis=1) / heat.mean(axis=1)).mean() for part in (heat[:, :12], heat[:, 12:])]
    table = read_table(out / "table7a_alignment.csv")
    assert [row["annotation"] for row in table] == ["Tumor", "Stroma"]
    assert [float(row["naar"]) for row in table] == pytest.approx(expected, abs=1e-4)
    assert [row["annotation"] for row in read_table(out / "alignment.csv")] == ["Tumor", "Stroma"] * 12


def test_predictions_and_comparisons_name_their_class_and_never_merge(ovascope, slide, model, tmp_path):
    regions = (box(0, 0, 1536, 512, "Stroma"), box(512, 512, 1024, 1024))
    write_annotations(regions, slide.with_suffix(".geojson"))
    ovascope("predict", slide, "--model", model, "--out", tmp_path)
    (row,) = read_table(tmp_path / "predictions.csv")
    stroma, tumour = (analyse(slide, model, Annotations((region,))).alignment[0].naar for region in regions)
    assert row["naar_class"] == "Tumor" and abs(stroma - tumour) > 0.1
    found = [float(row[column]) for column in ("naar_stage1", "naar_stage1_Tumor", "naar_stage1_Stroma")]
    assert found == pytest.approx([tumour, tumour, stroma])
    table = {line[0]: line[1] for line in comparison_table(Comparison([analyse(slide, model, Annotations(regions))]))}
    assert (table["NAAR, Tumor"], table["NAAR, Stroma"]) == (f"{tumour:.2f}", f"{stroma:.2f}")


def test_a_scale_from_the_viewer_holds_for_every_command_and_not_for_the_api(ovascope, model, tmp_path):
    path = save_slide(tmp_path / "a.svs", section(seed=100)[0].repeat(2, 0).repeat(2, 1), mpp=0.5)
    Workspace().note(open_slide(path).fingerprint, mpp=0.25)
    ovascope("extract", path, "--extractor", "tiny", "--out", tmp_path)
    ovascope("predict", path, "--model", model, "--out", tmp_path)
    info, bag = json.loads(ovascope("info", path, "--json").out), read_bag(tmp_path / "tiny/a.h5")
    patches = json.loads((tmp_path / "a.json").read_text())["patches"]
    assert (info["mpp"], bag.patches.size, patches["size_level0"]) == (0.25, 512, 512)
    assert info["patches"] == len(bag) == patches["tissue"]
    assert json.loads(ovascope("info", path, "--json", "--mpp", 0.5).out)["mpp"] == open_slide(path).mpp == 0.5


def test_our_features_of_another_scale_are_refused(ovascope, slide, model, tmp_path):
    ovascope("extract", slide, "--extractor", "tiny", "--out", tmp_path, "--mpp", 1)
    with pytest.raises(OvascopeError, match=r"64 µm across .* 128 µm are needed"):
        analyse(slide, model, features=tmp_path)
    assert analyse(open_slide(slide, 1), model, features=tmp_path).bag.patches.size == 128


@pytest.mark.parametrize("tool", ["TRIDENT", "CLAM"])
def test_another_tools_features_of_another_scale_are_refused(ovascope, slide, tmp_path, tool):
    labels = feature_cohort(tmp_path, CLASSES * 4)
    new = trident_file(tmp_path / "new.h5", np.random.default_rng(0).normal(size=(20, 16)), grid(5, 4).corners)
    for path in [new, *tmp_path.glob("a/*")] if tool == "CLAM" else ():  # which states no magnification
        with h5py.File(path, "a") as file:
            file["coords"].attrs.clear()
    ovascope("train", labels, "--features", tmp_path, "--mpp", 0.5, *QUICKLY, "--out", tmp_path / "m")
    assert analyse(open_slide(slide, 0.46), tmp_path / "m", features=new).bag.spec.made_by == tool
    with pytest.raises(OvascopeError, match="64 µm across"):
        analyse(open_slide(slide, 0.25), tmp_path / "m", features=new)


def test_several_models_take_weights_and_imported_features_and_have_provisional_maps(
    ovascope, model, tiny, tmp_path, own_folders
):
    slide = open_slide(drawn_slide(tmp_path / "new.svs", size=(2560, 2048)))
    ovascope("train", feature_cohort(tmp_path, CLASSES * 4), "--features", tmp_path, *QUICKLY, "--out", tmp_path / "m")
    trident_file(tmp_path / "a/new.h5", np.random.default_rng(0).normal(size=(20, 16)), grid(5, 4).corners)
    for note in (own_folders / "data/weights").iterdir():
        note.unlink()
    inputs = [
        ModelInputs(load_model(model), tiny.weights.path),
        ModelInputs(load_model(tmp_path / "m"), None, tmp_path / "a"),
    ]
    early = []
    own, imported = finish(analysing(slide, inputs, Annotations(), watcher=Watcher()), lambda p: early.append(p.news))
    assert [result.provisional for result in next(filter(None, early))] == [True, False]
    assert (own.call, own.provisional, len(imported.bag)) == ("HGSC", False, 20)
