"""Signing a slide that is in no case, and a blinded read, without a window."""

import json

import pytest

from ovascope import OvascopeError, load_model
from ovascope.viewer.state.jobs import reports
from ovascope.viewer.state.session import Session
from ovascope.workspace.remarks import Remarks


def test_a_slide_is_signed_only_once_its_answer_has_been_shown(slide, model):
    waiting = []
    session = Session(spawn=lambda job, stop, receive: waiting.append((reports(job, stop), receive)))
    signing, workup, worklist = session.signing, session.workup, session.worklist

    def do(action, *arguments):
        action(*arguments)
        while waiting:
            steps, receive = waiting.pop(0)
            for step in steps:
                receive(step)

    do(worklist.open_folder, slide.parent)
    do(session.analysis.choose, load_model(model))
    with pytest.raises(OvascopeError, match="Analyse the slide first"):
        signing.sign()
    do(worklist.blind, True)
    do(session.analysis.analyse)
    do(worklist.save_remarks, signing.case, Remarks(), Remarks("MC"))
    assert workup.has_stains and workup.candidates == ["MC"]  # the advice must not give the call away
    with pytest.raises(OvascopeError, match="hidden"):
        signing.sign()
    do(session.blinding.reveal)
    assert workup.candidates[:2] == ["MC", "HGSC"]
    do(signing.name_author, " Dr  A ")
    do(signing.sign)
    (version,) = signing.versions
    report = json.loads(version.read(".json")[1])
    assert (report["author"], report["diagnosis"], report["call"], signing.changes) == ("Dr A", "MC", "HGSC", [])
    do(workup.add_field, 10, 10, 300)
    assert workup.fields == [(0, 0, 300)] and signing.changes == ["fields"]
    do(worklist.group, {worklist.open_entry: "S1"})
    assert signing.versions == [] and signing.earlier_versions() == [version]
    do(signing.sign)
    (of_case,) = signing.versions
    do(worklist.group, {worklist.open_entry: ""})
    assert signing.versions == [version] and signing.earlier_versions() == [of_case]
