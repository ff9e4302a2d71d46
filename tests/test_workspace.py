import json
import sqlite3
from dataclasses import replace

import pytest
from helpers import box

from ovascope import OvascopeError, open_slide
from ovascope.annotations.files import write_annotations
from ovascope.workspace.recall import Remarks, recall_annotations, save_remarks
from ovascope.workspace.store import Workspace


def labels(slide):
    return sorted(region.label for region in recall_annotations(open_slide(slide), Workspace(), keep=True))


def test_two_windows_lose_nothing_of_each_others(slide):
    name, shared = open_slide(slide).fingerprint, box(0, 0, 9, 9)
    Workspace().change(name, [], [shared])
    Workspace().change(name, [shared], [shared, box(9, 9, 20, 20, "first")])
    Workspace().change(name, [shared], [shared, box(20, 20, 30, 30, "second")])
    assert labels(slide.rename(slide.with_name("moved.svs"))) == ["Tumor", "first", "second"]


def test_the_file_beside_the_slide_is_taken_once_and_again_when_it_changes(slide):
    file, name = slide.with_suffix(".geojson"), open_slide(slide).fingerprint
    write_annotations([box(0, 0, 9, 9, label) for label in "abc"], file)
    assert labels(slide) == ["a", "b", "c"]
    first, second, third = Workspace().regions(name)
    Workspace().change(name, [first, second, third], [replace(first, label="edited"), second])
    assert labels(slide) == ["b", "edited"]
    write_annotations([box(0, 0, 20, 20, "new")], file)
    assert labels(slide) == ["edited", "new"]


def test_commands_honour_what_was_drawn_in_the_viewer(ovascope, slide, model, tmp_path):
    Workspace().change(open_slide(slide).fingerprint, [], [box(0, 0, 1536, 512, "Ignore")], facts={"diagnosis": "mine"})
    ovascope("predict", slide, "--model", model, "--out", tmp_path)
    report = json.loads((tmp_path / "new.json").read_text())
    assert report["patches"]["analysed"] < report["patches"]["tissue"] and report["diagnosis"] == "mine"


def test_a_newer_workspace_is_refused():
    Workspace().note("", any=1)
    with sqlite3.connect(Workspace().path) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(OvascopeError, match="Upgrade"):
        Workspace().facts()


def test_two_windows_that_edit_the_same_thing_keep_both_versions(slide):
    opened, shared = open_slide(slide), box(0, 0, 9, 9)
    Workspace().change(opened.fingerprint, [], [shared])
    for label in ("first", "second"):
        Workspace().change(opened.fingerprint, [shared], [replace(shared, label=label)])
    assert labels(slide) == ["first", "second"]
    save_remarks(opened, Workspace(), Remarks(), Remarks("HGSC", "One."))
    assert save_remarks(opened, Workspace(), Remarks(), Remarks("", "Two.")) == Remarks("HGSC", "One. Two.")
