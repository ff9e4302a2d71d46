import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import box, drawn_slide, pdf_pages, read_table, section
from viewer.doubting import find_no_carcinoma

import ovascope as api
from ovascope.analysis.alignment import Heatmap, score_map
from ovascope.analysis.result import result_of
from ovascope.analysis.run import ModelInputs, analysing
from ovascope.annotations.regions import Annotations, make_region
from ovascope.core.progress import finish
from ovascope.features.order import Watcher, first_patches
from ovascope.report.summary import record_call, stored_call
from ovascope.workspace.store import Workspace

SIZE = (4608, 3584)


@pytest.fixture
def large(tmp_path, monkeypatch):
    monkeypatch.setattr("ovascope.analysis.doubts.SETTLES_FROM", 64)
    return drawn_slide(tmp_path / "large.svs", size=SIZE)


def watched(path, model, monkeypatch):
    monkeypatch.setattr("ovascope.analysis.pacing.Pace.is_due", lambda self: True)
    seen = []
    job = analysing(api.open_slide(path), [ModelInputs(api.load_model(model))], Annotations(), watcher=Watcher())
    (final,) = finish(job, lambda now: seen.extend(now.news or ()))
    return seen, final


def test_a_call_is_shown_only_once_settled_and_a_map_only_once_it_tells(large, sampled_model, monkeypatch):
    seen, final = watched(large, sampled_model, monkeypatch)
    assert all(
        result.partial and result.settled == (result.call is not None) == (result.analysed >= 64) for result in seen
    )
    assert {(result.call, *result.doubts) for result in seen if result.settled} == {("HGSC", *final.doubts)}
    assert final.call == "HGSC" and not (final.partial or final.settled or final.provisional)
    mapped = [bool(result.prediction.heatmaps) for result in seen]
    assert not mapped[0] and mapped[-1] and mapped == sorted(mapped)
    early = next(result for result in seen if result.settled).prediction.heatmaps[0]
    assert np.corrcoef(early.values, final.prediction.heatmaps[0].values)[0, 1] > 0.7


def test_a_model_of_the_papers_recipe_makes_no_call_from_a_part(large, model, monkeypatch, tmp_path, ovascope):
    seen, final = watched(large, model, monkeypatch)
    assert len(seen) > 3 and all(result.provisional and not (result.call or result.probabilities) for result in seen)
    assert final.call == "HGSC" and seen[-1].prediction.heatmaps
    api.write_report(seen[-1], tmp_path / "r.pdf", tmp_path / "r.json")
    assert all("Provisional" in page for page in pdf_pages(tmp_path / "r.pdf"))
    assert json.loads((tmp_path / "r.json").read_text())["provisional"] is True
    assert "needs every patch" in ovascope("predict", large, "--model", model, "--quick", "--out", tmp_path).err


def test_predict_quick_stops_at_the_settled_call_and_a_full_run_goes_on(large, sampled_model, ovascope, tmp_path):
    def predict(*options):
        assert ovascope("predict", large, "--model", sampled_model, "--out", tmp_path, *options).status == 0
        return json.loads((tmp_path / "large.json").read_text())

    quick = predict("--quick")
    assert (quick["call"], quick["settled_from"], quick["provisional"]) == ("HGSC", 64, False)
    assert 64 <= quick["patches"]["analysed"] < 0.6 * quick["patches"]["tissue"]
    assert read_table(tmp_path / "predictions.csv")[0]["headline"].endswith("(settled)")
    assert all("Settled" in page for page in pdf_pages(tmp_path / "large.pdf"))
    full = predict()
    assert (full["call"], full["doubts"], full["settled_from"]) == ("HGSC", quick["doubts"], None)
    assert full["patches"]["analysed"] == full["patches"]["tissue"]


def test_no_carcinoma_needs_every_patch(large, sampled_model, monkeypatch):
    find_no_carcinoma(monkeypatch)
    result = api.analyse(large, sampled_model, quick=True)
    assert result.prediction.decision.tumour_free and not result.partial


def test_an_unlike_slide_is_refused_early_however_close_its_subtypes_are(large, sampled_model, monkeypatch):
    monkeypatch.setattr("ovascope.analysis.doubts._is_close", lambda stage: True)
    model = api.load_model(sampled_model)
    limits = model.manifest.familiarity.model_copy(update={"flagged_from": 1e-6, "refused_from": 1e-6})
    model.manifest = model.manifest.model_copy(update={"familiarity": limits})
    result = api.analyse(large, model, quick=True)
    assert "unlike" in result.reason and result.settled and result.partial


def test_a_quick_call_is_of_the_region_alone(large, sampled_model):
    annotations = Annotations((box(0, 0, 2900, SIZE[1], "Region"),))
    result = api.analyse(large, sampled_model, annotations, quick=True)
    assert result.settled and result.analysed == result.bag.arrived.sum() <= len(result.prediction.patches)


def test_a_call_that_is_no_longer_settled_leaves_the_worklist(large, sampled_model):
    workspace, settled = Workspace(), api.analyse(large, sampled_model, quick=True)
    record_call(workspace, settled)
    assert stored_call(workspace.facts(settled.slide.fingerprint), settled.model).short == "HGSC"
    record_call(workspace, settled.annotated(Annotations((box(0, 0, 2000, SIZE[1], "Region"),))))
    assert stored_call(workspace.facts(settled.slide.fingerprint), settled.model) is None


def test_early_naar_counts_neither_guesses_nor_what_the_user_looked_at(large, sampled_model):
    tumour = make_region(section("HGSC", *SIZE, 100)[1], "Tumor")
    whole = api.analyse(large, sampled_model, Annotations((tumour,)))
    patches, even = whole.bag.patches, first_patches(whole.bag.patches, 80)
    looked_at = whole.prediction.heatmaps[0].values > np.median(whole.prediction.heatmaps[0].values)
    looked_at[first_patches(patches, 81) & ~even] = False
    bag = replace(whole.bag, arrived=even | looked_at)
    early = result_of(whole.slide, whole.model, bag, whole.annotations)
    scores = whole.model.predict(bag.only(bag.arrived)).maps[0].scores[even[bag.arrived]]
    expected = score_map(Heatmap(patches[even], scores), [tumour])[0]
    assert (early.alignment[0].naar, early.alignment[0].amr) == (expected.naar, expected.amr)
    assert early.alignment[0].naar == pytest.approx(whole.alignment[0].naar, rel=0.15)
