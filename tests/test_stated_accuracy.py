"""Patients and twins stay in one fold, and the card counts the gate."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import (
    CLASSES,
    DATA,
    box,
    decision_of,
    feature_cohort,
    read_table,
    real_files,
    save_slide,
    section,
    trident_file,
    write_table,
)

from ovascope import load_model
from ovascope.annotations.files import write_annotations
from ovascope.cohort.twins import find_twins, signature
from ovascope.core.progress import finish
from ovascope.features.imported import read_bag, read_features
from ovascope.models.card import card_of
from ovascope.models.manifest import Manifest


@pytest.fixture
def study(ovascope, tmp_path):
    """A study of one configuration on the test's features: its output, its model and its predictions."""
    (recipe := tmp_path / "quick.toml").write_text(
        'aggregators = ["max"]\nstrategies = ["cascade"]\nfolds = 3\n[training]\nepochs = 8\nlearning_rate = 3e-3'
    )

    def run(*more):
        how = ("--features", tmp_path, "--extractor", "a", "--recipe", recipe, "--workers", 1)
        ran = ovascope("study", tmp_path / "labels.csv", *how, "--out", tmp_path / "out", *more)
        assert ran.status == 0, ran.err
        rows = {row["slide"]: row for row in read_table(tmp_path / "out/predictions.csv")}
        return ran.out + ran.err, load_model(tmp_path / "out/models/a-max"), rows

    return run


def twins_in(paths):
    bags = [read_features(path) for path in paths]
    pairs = finish(
        find_twins(
            lambda number: read_features(paths[number]), [signature(bag) for bag in bags], [len(bag) for bag in bags]
        )
    )
    return {(paths[first].stem, paths[second].stem) for first, second in pairs}


@pytest.mark.parametrize("heading", ["patient_name", "who", "TCGA"])
def test_a_patients_slides_share_a_fold(study, tmp_path, heading):
    """Slides tell their patient and nothing of their class, so only a leak can beat chance."""
    rng, rows = np.random.default_rng(0), []
    for patient in range(20):
        own = 3 * rng.normal(size=16)
        for part in range(3):
            name = f"TCGA-AB-{patient:04}-DX{part}" if heading == "TCGA" else f"s{patient}-{part}"
            trident_file(tmp_path / f"a/{name}.h5", own + rng.normal(size=(10, 16)))
            rows.append((name, "xy"[patient % 2], "" if heading == "TCGA" else patient))
    write_table(tmp_path / "labels.csv", rows, ("slide_id", "label", heading))
    _, model, calls = study(*(("--patient-column", "who") if heading == "who" else ()))
    assert all(len({calls[name]["fold"] for name, *_ in rows[n : n + 3]}) == 1 for n in range(0, 60, 3))
    assert heading in model.card()["Grouping"] and "60 slides of 20 patients" in model.card()["Measured"]
    assert model.manifest.performance.balanced_accuracy < 0.75


def test_twins_share_a_fold_and_conflicting_labels_are_told(study, tmp_path):
    rng, labels = np.random.default_rng(1), CLASSES * 4
    feature_cohort(tmp_path, labels)
    rows = [(f"s{n:02}", label, f"p{n}") for n, label in enumerate(labels)]
    for n, label in enumerate(("CC", *labels[1:8])):
        features = rng.permutation(read_features(tmp_path / f"a/s{n:02}.h5"))[:27]
        trident_file(tmp_path / f"a/copy{n}.h5", features + 0.5 + rng.normal(0, 0.2, features.shape))
        rows.append((f"copy{n}", label, f"q{n}"))
    write_table(tmp_path / "labels.csv", rows, ("slide_id", "label", "patient"))
    told, model, calls = study()
    assert all(calls[f"copy{n}"]["fold"] == calls[f"s{n:02}"]["fold"] for n in range(8))
    assert "copy0 (CC) and s00 (HGSC) look like one scan, but have different labels" in told
    assert model.manifest.performance.patients == 12 and model.card()["Grouping"].endswith("its fold: 8.")


def test_a_patient_with_two_labels_is_told(study, tmp_path):
    labels = CLASSES * 4
    feature_cohort(tmp_path, labels)
    rows = [(f"s{n:02}", label, f"p{max(n, 1)}") for n, label in enumerate(labels)]
    write_table(tmp_path / "labels.csv", rows, ("slide_id", "label", "patient"))
    assert "Slides of patient p1 have different labels: CC and HGSC" in study()[0]


def test_twins_among_slides(ovascope, tmp_path, cohort, model):
    pixels = section("HGSC", 1536, 1280, 0)[0]
    copies = [
        save_slide(tmp_path / "described.svs", pixels, facts="|MPP = 0.5|User = nobody"),
        save_slide(tmp_path / "lossless.tiff", pixels, compression="zlib"),
        save_slide(tmp_path / "40x.svs", cv2.resize(pixels, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC), 0.25),
    ]
    assert ovascope("extract", cohort, *copies, "--extractor", "tiny", "--out", tmp_path).status == 0
    found = {name for pair in twins_in(sorted(tmp_path.glob("tiny/*.h5"))) for name in pair}
    assert found == {"case-00", "described", "lossless", "40x"}
    assert decision_of(load_model(model), read_bag(tmp_path / "tiny/described.h5")).stages[0].folds == 1


@real_files
def test_real_bags_hold_no_twins():
    assert twins_in(sorted((DATA / "tcga/bags").glob("TCGA-[AT]*"))) == set()


def gate_cohort(folder, carcinomas, normals, faint=()):
    """The `faint` carcinomas look like the tumour-free slides."""
    labels = CLASSES * (carcinomas // 3) + ("normal",) * normals
    feature_cohort(folder, labels, signal=5)
    for number in (*faint, *range(carcinomas, len(labels))):
        trident_file(folder / f"a/s{number:02}.h5", np.random.default_rng(100 + number).normal(size=(30, 16)))


def test_the_cards_figure_is_what_the_gated_model_delivers(study, tmp_path):
    gate_cohort(tmp_path, 45, 15, faint=[4])
    _, model, rows = study()
    calls = {name: decision_of(model, read_bag(tmp_path / f"a/{name}.h5")) for name in rows}
    assert [row["call"] for row in rows.values()] == [one.call or one.reason for one in calls.values()]
    right = [[calls[name].call == label for name, row in rows.items() if row["label"] == label] for label in CLASSES]
    performance = model.manifest.performance
    assert performance.balanced_accuracy == pytest.approx(np.mean(right))
    assert [row[-1] for row in performance.confusion] == [0, 1, 0] and model.manifest.outcomes[-1] == calls[
        "s04"
    ].reason
    assert "passed 44 of 45 carcinomas" in model.card()["Carcinoma gate"]
    (table_5,), table_6 = (read_table(tmp_path / f"out/table{name}.csv") for name in ("5_strategies", "6_classes"))
    stated = float(table_5["balanced_accuracy"]), float(table_6[3]["recall"]), int(table_5["stopped_by_gate"])
    assert stated == pytest.approx((np.mean(right), np.mean(right), 1), abs=1e-4)


@pytest.mark.parametrize(
    ("carcinomas", "normals", "outlined", "faint", "why"),
    [
        (30, 0, 4, (), "has them from 4."),
        (30, 2, 0, (), "has them from 2."),
        (12, 9, 0, (), "20 patients with carcinoma"),
        (24, 12, 0, range(6), "trained and left out"),
    ],
)
def test_no_gate_without_enough_examples_and_a_shown_sensitivity(
    study, tmp_path, carcinomas, normals, outlined, faint, why
):
    gate_cohort(tmp_path, carcinomas, normals, faint)
    for number in range(outlined):
        write_annotations([box(0, 512, 1536, 1280, "Stroma")], tmp_path / f"outlines/s{number:02}.geojson")
    told, model, rows = study(*(("--annotations", tmp_path / "outlines") if outlined else ()))
    assert model.manifest.gate is None and why in told and why in model.card()["Carcinoma gate"]
    assert {row["call"] for row in rows.values()} <= set(CLASSES) and model.preface == "If this is carcinoma"


def test_an_older_card_counts_the_worst_that_its_gate_may_have_done():
    stored = json.loads((Path(__file__).parent / "samples/version-1/model/model.json").read_text())
    stored["performance"] |= {"balanced_accuracy": 0.85, "confusion": [[18, 2], [2, 8]]}
    stored["gate"] = {"thresholds": [0], "calibration": {}, "confusion": [[31, 3], [2, 2]]}
    card = card_of(Manifest.model_validate(stored), knows_its_slides=True)
    assert card["Measured"].startswith("With its gate, the balanced accuracy may be as low as 0.70")  # 18/20 and 5/10
    assert "too little to rely on" in card["Carcinoma gate"] and card["Grouping"] == "Not recorded."
