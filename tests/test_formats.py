"""Files as each format version stored them. Never change a sample: add a folder for a new version."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import h5py
import pytest
from helpers import decision_of

from ovascope import OvascopeError, load_model, read_annotations
from ovascope.features.imported import read_bag
from ovascope.report.export import report_files
from ovascope.workspace.store import Workspace


@pytest.fixture(params=sorted((Path(__file__).parent / "samples").iterdir()), ids=lambda path: path.name)
def samples(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "samples")


def test_a_stored_model_gives_its_stored_result_on_stored_features(samples):
    stored, bag = json.loads((samples / "result.json").read_text()), read_bag(samples / "features.h5")
    decision = decision_of(load_model(samples / "model"), bag)
    assert (len(bag), bag.patches.size, decision.call) == (12, 256, stored["call"])
    assert decision.probabilities == pytest.approx(stored["probabilities"], abs=1e-5)


def test_stored_annotations(samples):
    workspace = Workspace(samples / "workspace.sqlite")
    for regions in (read_annotations(samples / "annotations.geojson"), workspace.regions("slide")):
        found = [(region.label, region.shape.area, region.colour, region.model_made) for region in regions]
        assert found == [("Tumor", 150_000, (200, 0, 0), False), ("Hotspot", 65_536, (230, 0, 140), True)]
    assert workspace.facts("slide") == {"diagnosis": "Séreux", "comment": "", "mpp": 0.5}


def test_newer_features_and_results_are_refused(samples):
    stored = json.loads((samples / "result.json").read_text())
    slide = SimpleNamespace(name="result", fingerprint=stored["slide"]["fingerprint"])
    assert report_files(samples, slide)[0].name == "result.json"
    (samples / "result.json").write_text(json.dumps(stored | {"format_version": 99}))
    with h5py.File(samples / "features.h5", "a") as file:
        file.attrs["ovascope_format_version"] = 99
    for opening in (lambda: report_files(samples, slide), lambda: read_bag(samples / "features.h5")):
        with pytest.raises(OvascopeError, match="Upgrade"):
            opening()
