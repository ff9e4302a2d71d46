"""The worklist without a window: cases, the one diagnosis, triage, and the blinded first read."""

import json
import shutil

import numpy as np
import pytest
from helpers import read_table, save_slide
from test_viewer_state import Desk

from ovascope import OvascopeError, load_model
from ovascope.analysis.doubts import Decision
from ovascope.cohort import listing
from ovascope.cohort.labels import read_labels
from ovascope.cohort.matching import match_files
from ovascope.models.prediction import NO_CARCINOMA
from ovascope.report.agreement import Read, agreement
from ovascope.report.summary import _key, in_brief
from ovascope.viewer.state.worklist_export import export_list
from ovascope.viewer.state.worklist_labels import worklist_labels
from ovascope.viewer.state.worklist_view import FILTERS, View
from ovascope.workspace.remarks import FirstRead, Remarks
from ovascope.workspace.workup import CONFLICTING, save_stain, saved_workup

NAMES = [f"S24-{number}_{block}" for number in (100, 101, 102) for block in ("A1", "B1")]


def sitting(folder, model=None):
    desk = Desk()
    desk.analysis.choose(model and load_model(model))
    desk.session.worklist.open_folder(folder)
    desk.run()
    return desk, desk.session.worklist


def small_slides(folder, names):
    for seed, name in enumerate(names):
        save_slide(folder / f"{name}.svs", np.full((64, 64, 3), 9 * seed, np.uint8), levels=(1,))
    return folder


@pytest.fixture
def folder(tmp_path):
    return small_slides(tmp_path / "in", NAMES)


def store_calls(worklist, *calls):
    """As an analysis would. None is a tumour-free slide."""
    model = worklist.analysis.model
    for entry, call in zip(worklist.entries, calls, strict=True):
        shares = {name: 0.8 if name == call else 0.1 for name in model.classes}
        decision = Decision(call, shares, differential=[call]) if call else Decision(None, reason=NO_CARCINOMA)
        worklist.note([entry], **{_key(model, {}): in_brief(decision, model)})


def shown(worklist):
    return [case.name[-3:] for case in dict.fromkeys(row.case for row in worklist.rows)]


def test_triage_and_coming_back_to_it(folder, model, monkeypatch):
    desk, worklist = sitting(folder, model)
    assert len(worklist.cases) == 6 and len(set(worklist.proposal.values())) == 3
    worklist.group(worklist.proposal)
    store_calls(worklist, "HGSC", None, "MC", "MC", "CC", "HGSC")
    assert [worklist.answer(case).short for case in worklist.cases] == ["HGSC", "MC", "CC?"] and not worklist.proposal
    for view, expected in ((View(only="Doubtful"), ["102"]), (View(search="mc s24"), ["101"]), (View("sure"), ["102"])):
        worklist.show(view)
        assert shown(worklist)[:1] == expected and (len(shown(worklist)) == 1) == (view.order == "name")
    worklist.next_doubtful()
    desk.run()
    assert desk.current.slide.name == "S24-102_A1"
    worklist.note(worklist.open_entry.case.entries, reviewed=True)
    worklist.step(1)
    desk.run()
    monkeypatch.setattr(listing, "open_slide", None)  # known files are not opened again
    desk, worklist = sitting(folder, model)
    assert (desk.current.slide.name, worklist.view.order) == ("S24-102_B1", "sure")
    worklist.step(1)
    worklist.next_doubtful()
    assert "No other doubtful case" in desk.messages[-1] and not desk.errors


def test_a_large_folder_can_be_looked_at_while_it_is_being_listed(folder, monkeypatch):
    monkeypatch.setattr(listing, "_FIRST_NEWS", 3)
    desk = Desk()
    (worklist := desk.session.worklist).open_folder(folder)
    while not worklist.rows:
        desk.step()
    assert len(worklist.rows) == 3 and not worklist.proposal
    worklist.diagnose(worklist.entries[1], "EC")
    with pytest.raises(OvascopeError, match="Not every slide"):
        worklist_labels(worklist)
    desk.run()
    assert len(worklist.proposal) == 6 and worklist.open_entry is worklist.entries[0]
    assert [row.label for row in worklist_labels(worklist).rows] == ["EC"]


def test_a_case_knows_of_a_slide_that_is_broken_or_elsewhere(folder, model, tmp_path):
    (folder / "S24-100_C1.svs").write_text("broken")
    _, worklist = sitting(folder, model)
    worklist.group(worklist.proposal)
    store_calls(worklist, None, None, None, "MC", "MC", "CC", "CC")
    assert worklist.answer(worklist.cases[0]).short == "No call"
    worklist.note(worklist.cases[2].entries, **{_key(worklist.analysis.model, {}): ["CC", "Call: CC", False]})
    assert worklist.answer(worklist.cases[2]).short == "Waiting"  # format 2 stored only the words
    (tmp_path / "moved").mkdir()
    shutil.move(folder / "S24-101_A1.svs", tmp_path / "moved")
    (folder / "S24-101_B1.svs").unlink()
    _, worklist = sitting(tmp_path / "moved", model)
    (case,) = worklist.cases
    assert worklist.answer(case).short == "MC?" and "B1" in worklist.answer(case).full
    worklist.group({case.entries[1]: ""})
    assert [worklist.answer(case).short for case in worklist.cases] == ["MC"]


def test_regrouping_loses_no_diagnosis_and_gives_none_to_a_stranger(folder, tmp_path):
    _, worklist = sitting(folder)
    worklist.group(worklist.proposal)
    a1, b1, other, *_ = worklist.entries
    worklist.save_remarks(a1.case, Remarks(), Remarks("EC", "See the stains"))
    worklist.group(dict.fromkeys([a1, b1], "Case 1"))
    assert a1.case.remarks == Remarks("EC", "See the stains") and a1.case.name == "Case 1"
    worklist.group({other: "case 01"})
    assert (other.diagnosis, other.case.name) == ("EC", "Case 1")
    worklist.group({other: "S24-101"})
    assert other.diagnosis == ""
    worklist.group(dict.fromkeys([a1, b1], ""))
    assert [entry.case.remarks for entry in (a1, b1)] == [Remarks("EC", "See the stains")] * 2
    worklist.group(worklist.by_name())
    worklist.diagnose(a1.case, "CC")
    assert (a1.diagnosis, b1.diagnosis) == ("CC", "CC")
    _, elsewhere = sitting(small_slides(tmp_path / "lab", ["x"] * 7))
    elsewhere.group({elsewhere.entries[0]: "S24-100"})
    assert elsewhere.entries[0].diagnosis == ""


def test_diagnoses_patients_and_sites_reach_training_and_the_table(tmp_path):
    folder = small_slides(tmp_path / "in", ["one/A1", "one/A2", "two/A1", "A1"])
    _, worklist = sitting(folder)
    worklist.group(worklist.proposal)
    alone, one, two = worklist.cases
    worklist.diagnose(one, "HGSC")
    worklist.diagnose(one.entries[1], "normal")
    worklist.diagnose(two, "=CC")
    worklist.note(one.entries, site="North")
    worklist.note(two.entries, patient="p2")
    labels = worklist_labels(worklist)
    found = [(row.slide, row.label, row.patient, row.site) for row in labels.rows]
    assert found[:2] == [("one_A1", "HGSC", "case one", "North"), ("A2", "normal", "case one", "North")]
    files = match_files(labels.rows, listing.slides_under(folder), folder, problems := [])
    assert list(files.values()) == [entry.path for entry in worklist.entries[1:]] and not problems
    worklist.note(alone.entries, label="EC", diagnosis="Clear cell")
    assert "earlier label 'EC'" in worklist_labels(worklist).problems[0]
    worklist.diagnose(alone, "CC")
    assert not worklist_labels(worklist).problems and "EC" in alone.remarks.comment
    export_list(worklist, table := tmp_path / "list.csv")()
    assert [row["diagnosis"] for row in read_table(table)] == ["CC", "HGSC", "normal", "'=CC"]
    assert [row.site for row in read_labels(table, "none").rows][1] == "North"


def test_nothing_gives_a_blinded_answer_away(folder, model, tmp_path):
    desk, worklist = sitting(folder, model)
    worklist.group(worklist.proposal)
    worklist.blind(True)

    def all_that_shows():
        views = [View(order, only=only) for order in ("call", "sure") for only in FILTERS] + [View(search="cc")]
        orders = [worklist.show(view) or shown(worklist) for view in [*views, View()]]
        worklist.open(worklist.entries[0])
        desk.run()
        worklist.next_doubtful()
        desk.run()
        export_list(worklist, tmp_path / "list.csv")()
        answers = [worklist.answer(row) for row in worklist.rows]
        return orders, answers, desk.current.slide.name, (tmp_path / "list.csv").read_text()

    store_calls(worklist, None, None, "MC", "MC", "HGSC", "HGSC")
    before = all_that_shows()
    store_calls(worklist, "MC", "MC", None, "HGSC", "CC", "HGSC")
    assert all_that_shows() == before
    with pytest.raises(OvascopeError, match="first read"):
        desk.session.batch.exportable()
    with pytest.raises(OvascopeError, match="Enter your diagnosis"):
        desk.session.blinding.reveal()
    worklist.diagnose(case := worklist.open_entry.case, "high grade serous")
    desk.session.blinding.reveal()
    worklist.diagnose(case, "EC")
    assert [worklist.answer(case).short for case in worklist.cases] == ["Hidden", "HGSC", "Hidden"]
    assert desk.session.batch.exportable() == [case] and Desk().session.worklist.blinded
    assert "on 1 of 1" in export_list(worklist, tmp_path / "list.csv")()
    (read,) = json.loads((tmp_path / "list-agreement.json").read_text())["reads"]
    assert (read["first_read"], read["diagnosis"], read["model"]) == ("high grade serous", "EC", "HGSC")


def test_a_result_is_withheld_until_the_first_read_and_one_that_was_seen_is_not_blind(slide, model):
    desk, worklist = sitting(slide.parent, model)
    worklist.blind(True)
    desk.analysis.analyse()
    while desk.running:
        desk.step()
        assert desk.analysis.result is None
    for attempt in (desk.analysis.require_result, lambda: desk.analysis.compare([load_model(model)] * 2)):
        with pytest.raises(OvascopeError, match="hidden"):
            attempt()
    for blinded in (False, True):
        worklist.blind(blinded)
        desk.run()
        assert (desk.analysis.result is None) == blinded
    worklist.diagnose(worklist.open_entry, "CC")
    desk.session.blinding.reveal()
    desk.run()
    assert desk.analysis.result.call == "HGSC" and not worklist.open_entry.case.first_read.blind


def test_a_first_read_counts_once_however_its_case_is_split_or_joined(folder, model, tmp_path):
    desk, worklist = sitting(folder, model)
    worklist.group(worklist.proposal)
    worklist.blind(True)
    store_calls(worklist, "HGSC", None, "MC", "MC", "CC", "CC")
    for case, diagnosis in zip(worklist.cases, ("HGSC", "HGSC", "CC"), strict=True):
        worklist.open_case(case)
        desk.run()
        worklist.diagnose(case, diagnosis)
        desk.session.blinding.reveal()
    for name in ("", "all in one"):
        worklist.group(dict.fromkeys(worklist.entries, name))
        assert "on 2 of 3" in export_list(worklist, tmp_path / "list.csv")()


def test_stains_outlast_their_case_and_a_clash_between_joined_cases_shows(folder):
    _, worklist = sitting(folder)
    worklist.group(worklist.proposal)
    first, second, workspace = worklist.entries[:2], worklist.entries[2:4], worklist.workspace

    def stains(entry):
        return saved_workup(entry.case.keys, workspace).stains

    save_stain(first[0].key, workspace, "WT1", "positive")
    worklist.group(dict.fromkeys(first, ""))
    assert [stains(entry) for entry in first] == [{"WT1": "positive"}] * 2
    for entry in first:
        save_stain(entry.key, workspace, "WT1", "equivocal")
    worklist.group(dict.fromkeys(first, "S24-100"))
    assert stains(first[0]) == {"WT1": "equivocal"}
    save_stain(first[0].key, workspace, "p53", "abnormal")
    save_stain(second[0].key, workspace, "WT1", "negative")
    save_stain(second[0].key, workspace, "PR", "negative")
    worklist.group(dict.fromkeys(first, "S24-101"))
    assert stains(second[0]) == {"WT1": CONFLICTING, "p53": "abnormal", "PR": "negative"}
    worklist.group({second[1]: ""})  # misfiled, so the case's stains are not its own
    assert stains(second[1]) == {} and stains(second[0])["PR"] == "negative"
    worklist.group({**dict.fromkeys([*first, second[0]], ""), second[1]: "S24-101"})  # it was the only right one
    assert stains(second[1])["PR"] == "negative"


def test_another_folder_takes_the_place_of_the_slide_on_screen(folder, tmp_path):
    desk, worklist = sitting(folder)
    other = tmp_path / "other"
    save_slide(other / "next.svs", np.full((64, 64, 3), 200, np.uint8), levels=(1,))
    worklist.step(1)
    desk.run()
    for opened, go_there, on_screen in ((folder, True, NAMES[1]), (other, False, NAMES[1]), (other, True, "next")):
        worklist.open_folder(opened, go_there)
        desk.run()
        assert desk.current.slide.name == on_screen


def test_kappa_counts_only_blind_reads_that_have_an_answer(model):
    def read(ours, theirs, blind=True):
        decision = Decision(theirs) if theirs in ("HGSC", "CC") else Decision(None, reason=theirs)
        return Read("case", FirstRead(ours, "", blind), ours, decision)

    reads = [read("hgsc", "HGSC")] * 4 + [read("Clear cell carcinoma", "CC")] * 3 + [read("benign", NO_CARCINOMA)]
    reads += [read("CC", "HGSC"), read("lymphoma", "CC"), read("CC", "CC", blind=False), read("CC", "unlike")]
    found = agreement(reads, load_model(model))
    chance = (4 * 5 + 4 * 4 + 1 * 1) / 100
    assert (found["counted"], found["agreement"], found["not_blind"], found["without_answer"]) == (10, 0.8, 1, 1)
    assert found["kappa"] == pytest.approx((0.8 - chance) / (1 - chance))
    assert found["outside_the_classes"] == ["lymphoma"]
