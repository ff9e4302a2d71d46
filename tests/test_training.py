import json
import shutil

import h5py
import numpy as np
import pytest
import safetensors.numpy
from helpers import CLASSES, DATA, box, decision_of, drawn_slide, feature_cohort, real_files, trident_file, write_table
from hypothesis import given
from hypothesis import strategies as st

from ovascope import OvascopeError, analyse, load_model
from ovascope.annotations.files import write_annotations
from ovascope.core.progress import finish
from ovascope.features.imported import read_bag
from ovascope.training import fits, loop
from ovascope.training.folds import make_splits
from ovascope.training.recipe import Recipe, Training, load_recipe


@pytest.fixture
def train(ovascope, tmp_path):
    (recipe := tmp_path / "quick.toml").write_text(
        'aggregators = ["max"]\nstrategies = ["cascade"]\nfolds = 3\n[training]\nepochs = 8\nlearning_rate = 3e-3'
    )
    return lambda *more: ovascope("train", *more, "--recipe", recipe, "--workers", 1, "--out", tmp_path / "model")


@given(st.integers(0, 1000), st.sampled_from(["nested", "paper"]))
def test_folds_hold_every_class_and_never_split_a_patient(seed, protocol):
    patients = np.repeat(np.arange(24), np.random.default_rng(seed).integers(1, 4, 24))
    labels = patients % 3
    splits = make_splits(labels.astype(str), patients.astype(str), 5, protocol, seed)
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(len(labels)))
    for split in splits:
        train, validation, test = (set(patients[part]) for part in (split.train, split.validation, split.test))
        assert not train & (validation | test) and (
            validation == test if protocol == "paper" else not validation & test
        )
        assert all({patient % 3 for patient in part} == {0, 1, 2} for part in (train, validation, test))


def test_all_problems_are_told_at_once_before_any_work(train, cohort, tmp_path, own_folders):
    slides = shutil.copytree(cohort, tmp_path / "slides")
    shutil.copy(slides / "case-00.svs", slides / "copy.svs")
    (slides / "case-01.svs").write_text("broken")
    with (slides / "labels.csv").open("a") as table:
        table.write("copy,HGSC\ngone,CC\ncase-02,MC\nblank,\n")
        table.write(f"{drawn_slide(slides / 'rare.svs').stem},LGSC\n")
    run = train(slides / "labels.csv", "--slides", slides, "--extractor", "tiny")
    causes = (
        "same slide",
        "no file for gone",
        "both list case-02",
        "has no label",
        "LGSC has 1 slide",
        "case-01.svs is not a slide",
    )
    assert run.status == 1 and all(cause in run.err for cause in causes)
    assert not (own_folders / "cache/features").exists()


def test_recipes(tmp_path):
    assert load_recipe("paper") == Recipe()
    assert load_recipe("uni-max", epochs=3).training.epochs == 3
    (tmp_path / "r.toml").write_text("[training]\nepoch = 3")
    with pytest.raises(OvascopeError, match=r"training\.epoch"):
        load_recipe(tmp_path / "r.toml")


def test_a_recipe_that_chooses_no_configuration_trains_one_model(ovascope, tmp_path):
    (tmp_path / "short.toml").write_text("folds = 3\n[training]\nepochs = 1")
    how = (feature_cohort(tmp_path, CLASSES * 3), "--features", tmp_path, "--workers", 1, "--out", tmp_path / "model")
    assert "max, cascade, 3" in ovascope("train", *how, "--recipe", tmp_path / "short.toml", "--extractor", "a").out
    (tmp_path / "two.toml").write_text('aggregators = ["max", "mean"]')
    assert (
        "needs one --aggregator." in ovascope("train", *how, "--recipe", tmp_path / "two.toml", "--extractor", "a").err
    )


def one_fit(folder, **settings):
    feature_cohort(folder, "xyxy")
    examples = [(fits.BagFile(p, None, p.name, p.name, 30), n % 2) for n, p in enumerate(sorted(folder.glob("a/*")))]
    return fits.Fit("mean", 16, 2, False, Training(**settings), 0, examples, examples, [], folder)


def test_the_best_epoch_is_restored_and_patience_ends_training(tmp_path, monkeypatch):
    states, merits = [], [0.5, 0.6, 0.9, 0.7, 0.8, 0.85, 1.0]

    def validation_score(network, *arguments):
        states.append(network.last.weight.detach().numpy().copy())
        return merits[len(states) - 1], 0.0

    monkeypatch.setattr(loop, "_validation_score", validation_score)
    fit = one_fit(tmp_path, epochs=7, patience=3)
    finish(loop.run_fit(fit, "cpu"))
    saved = safetensors.numpy.load_file(fit.network_file)["last.weight"]
    assert [np.array_equal(saved, state) for state in states] == [False, False, True, False, False, False]


def test_a_network_does_not_outlive_the_code_that_trained_it(tmp_path, monkeypatch):
    finish(loop.run_fit(one_fit(tmp_path, epochs=1), "cpu"))
    assert one_fit(tmp_path, epochs=1).finished
    monkeypatch.setattr(fits, "training_revision", lambda: "later")
    assert not one_fit(tmp_path, epochs=1).finished


def test_a_model_of_imported_features_takes_only_such_features(train, tmp_path, slide):
    assert train(feature_cohort(tmp_path, CLASSES * 6), "--features", tmp_path, "--extractor", "a").status == 0
    with pytest.raises(OvascopeError, match="takes only such features"):
        analyse(slide, tmp_path / "model")
    features = read_bag(tmp_path / "a/s01.h5").features + 0.01
    result = analyse(slide, tmp_path / "model", features=trident_file(tmp_path / "new.h5", features))
    assert result.call == "CC" and "imported" in result.notes[-1]
    with pytest.raises(OvascopeError, match="extractor is another"):
        analyse(slide, tmp_path / "model", features=trident_file(tmp_path / "new.h5", features, encoder="another"))
    with pytest.raises(OvascopeError, match="was not made from"):
        analyse(slide, tmp_path / "model", features=trident_file(tmp_path / "new.h5", features, np.full((30, 2), 9000)))


@pytest.mark.parametrize("same", [True, False])
def test_imported_features_open_a_model_to_slides_only_if_they_are_reproduced(ovascope, train, cohort, tmp_path, same):
    ovascope("extract", cohort, "--extractor", "tiny", "--out", tmp_path)
    for path in (tmp_path / "tiny").iterdir():
        bag = read_bag(path)
        trident_file(path, bag.features if same else bag.features[:, ::-1], bag.patches.corners, encoder="tiny")
    assert train(cohort / "labels.csv", "--features", tmp_path, "--slides", cohort, "--extractor", "tiny").status == 0
    assert load_model(tmp_path / "model").features.imported != same
    if same:
        assert analyse(cohort / "case-00.svs", tmp_path / "model").prediction.decision.stages[0].folds == 1


def test_mixed_feature_files_are_refused(train, tmp_path):
    labels = feature_cohort(tmp_path, CLASSES * 4)
    trident_file(tmp_path / "a/s03.h5", np.ones((5, 16)), encoder="uni_v1")
    assert "s03.h5 was made unlike" in train(labels, "--features", tmp_path, "--extractor", "a").err


@pytest.mark.parametrize("source", ["labels", "annotations"])
def test_the_gate_stops_tumour_free_tissue(train, tmp_path, slide, source):
    normals = 15 if source == "labels" else 0
    labels = feature_cohort(tmp_path, CLASSES * 15 + ("normal",) * normals, signal=5)
    for path in sorted((tmp_path / "a").iterdir())[45:]:
        with h5py.File(path, "a") as file:
            file["features"][:12, 3] -= 5
    for path in (tmp_path / "outlines").iterdir() if source == "annotations" else ():
        write_annotations([box(0, 0, 1536, 512), box(0, 512, 1536, 1280, "Stroma")], path)
    assert train(labels, "--features", tmp_path, "--extractor", "a", "--annotations", tmp_path / "outlines").status == 0
    features = np.random.default_rng(9).normal(size=(30, 16))
    healthy = analyse(slide, tmp_path / "model", features=trident_file(tmp_path / "x.h5", features))
    assert (healthy.call, healthy.reason, healthy.probabilities) == (None, "no carcinoma found", {})
    features[:12, 0] += 5
    ill = analyse(slide, tmp_path / "model", features=trident_file(tmp_path / "x.h5", features))
    assert (ill.call, ill.model.preface) == ("CC", "Call")


def test_training_honours_ignore_and_needs_no_bag_in_memory(train, tmp_path, monkeypatch):
    labels = feature_cohort(tmp_path, CLASSES * 8)

    def outcome(*more):
        assert train(labels, "--features", tmp_path, "--extractor", "a", *more).status == 0
        return json.loads((tmp_path / "model/model.json").read_text())

    held = outcome()
    monkeypatch.setattr("ovascope.training.loop.HOST_BUDGET_BYTES", 0)
    assert outcome() == held and held["performance"]["balanced_accuracy"] > 0.9
    for path in (tmp_path / "outlines").iterdir():
        write_annotations([box(0, 0, 1536, 512, "Ignore")], path)
    assert outcome("--annotations", tmp_path / "outlines")["performance"]["balanced_accuracy"] < 0.6


@pytest.mark.parametrize("labels", [("x", "y") * 6, CLASSES * 6])
def test_flat_and_two_class_models_have_one_stage(train, tmp_path, labels):
    table = feature_cohort(tmp_path, labels, signal=5)
    flat = ["--flat"] if len(set(labels)) > 2 else []
    assert train(table, "--features", tmp_path, "--extractor", "a", *flat).status == 0
    decision = decision_of(load_model(tmp_path / "model"), read_bag(tmp_path / "a/s01.h5"))
    assert decision.call == labels[1] and len(decision.stages) == 1


@real_files
def test_abmil_on_musk1(ovascope, tmp_path):
    musk = np.load(DATA / "mil/musk1.npz")
    features = (musk["features"] - musk["features"].mean(axis=0)) / musk["features"].std(axis=0)
    (tmp_path / "musk").mkdir()
    for bag in np.unique(musk["bag"]):
        with h5py.File(tmp_path / f"musk/{bag}.h5", "w") as file:
            file["features"] = features[musk["bag"] == bag]
    table = write_table(tmp_path / "labels.csv", zip(np.unique(musk["bag"]), musk["labels"], strict=True))
    how = ("--extractor", "musk", "--aggregator", "abmil", "--epochs", 25)
    assert ovascope("train", table, "--features", tmp_path, *how, "--out", tmp_path / "model").status == 0
    assert np.trace(load_model(tmp_path / "model").manifest.performance.confusion) / 92 >= 0.75
