"""Real failures of the machine, met by real processes."""

import json
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
from helpers import drawn_slide, read_table, section

from ovascope import OvascopeError, open_slide
from ovascope.annotations.files import find_annotations
from ovascope.core.cache import in_use, trim
from ovascope.core.digests import sampled_digest
from ovascope.core.files import require_writable, write_csv, write_json
from ovascope.core.progress import finish
from ovascope.features.folders import find_features
from ovascope.features.imported import read_bag
from ovascope.features.networks import read_state
from ovascope.features.weights import local_weights
from ovascope.slides.pyramid import build_pyramid, needs_pyramid

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and limits")


def start(*arguments, before=()):
    command = [*before, sys.executable, "-m", "ovascope", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@pytest.fixture
def locked_out():
    """Runs a command while some folders are read-only."""
    # Root may write anywhere, until it gives that right up.
    before = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"] if os.geteuid() == 0 else []
    if before and not (shutil.which("setpriv") and subprocess.run([*before, "true"]).returncode == 0):
        pytest.skip("root cannot give up its rights here")

    def run(folders, *arguments):
        for folder in folders:
            folder.mkdir(exist_ok=True)
        paths = [path for folder in folders for path in (folder, *folder.rglob("*"))]
        for path in paths:
            path.chmod(0o555)
        out, err = (process := start(*arguments, before=before)).communicate()
        for path in paths:
            path.chmod(0o755)
        return process.returncode, out + err

    return run


@posix
def test_read_only_folders(locked_out, model, slide, tmp_path, own_folders):
    cache, predict = own_folders / "cache", ("predict", slide, "--model", model, "--out", out := tmp_path / "out")
    shutil.rmtree(cache, ignore_errors=True)
    status, words = locked_out([out], *predict)
    assert status == 1 and words == f"Cannot write {out}: Permission denied. Mend that, or choose another place.\n"
    status, words = locked_out([cache], *predict)
    assert status == 1 and words.count("\n") == 1 and "Permission denied" in words and "OVASCOPE_CACHE" in words
    for folders in ([slide.parent, model, own_folders / "data"], [cache]):  # which holds the features by then
        status, words = locked_out(folders, *predict)
        assert status == 0 and "carcinoma: HGSC" in words


@posix
def test_a_disk_that_fills_up_leaves_no_part_of_a_file(ovascope, slide, tmp_path, own_folders):
    extract = ("extract", slide, "--extractor", "tiny", "--out", tmp_path / "out")
    _, err = (process := start(*extract, before=["sh", "-c", 'ulimit -f 8; exec "$@"', "-"])).communicate()
    assert process.returncode == 1 and err.startswith("Cannot write") and err.count("\n") == 1
    assert not [
        path for folder in (own_folders, tmp_path) for path in folder.rglob("*") if path.suffix in (".h5", ".part")
    ]
    assert ovascope(*extract).status == 0


def test_a_folder_that_refuses_is_tried_once_on_windows_too(tmp_path, monkeypatch):
    tries = []

    def refuse(path, *_, **__):
        tries.append(path)
        assert len(tries) == 1
        raise PermissionError(13, "Access is denied")

    require_writable(tmp_path / "new")
    assert not list(tmp_path.iterdir())
    monkeypatch.setattr("tempfile._os", SimpleNamespace(**vars(os) | {"name": "nt", "open": refuse}))
    monkeypatch.setattr(os, "open", refuse)
    with pytest.raises(OvascopeError, match="Permission denied"):
        require_writable(tmp_path)


def test_text_that_utf8_cannot_hold_is_written_with_escapes(tmp_path):
    row = {"caf\udce9": "é \udcff \ud800"}
    write_json(tmp_path / "a.json", row)
    write_csv(tmp_path / "a.csv", [row])
    expected = {"caf%E9": "é %FF %00"}
    assert json.loads((tmp_path / "a.json").read_bytes()) == expected and read_table(tmp_path / "a.csv") == [expected]


@pytest.fixture
def latin1_folder(tmp_path):
    """A slide with its outlines, and a file that is no slide. No name is UTF-8."""
    if sys.platform != "linux":
        pytest.skip("other systems allow no such names")
    drawn_slide(tmp_path / "a.svs", outline=True)
    (folder := tmp_path / "d\udce9p\udcf4t").mkdir()
    for ending in ("svs", "geojson"):
        (tmp_path / f"a.{ending}").rename(folder / f"caf\udce9.{ending}")
    (folder / "bris\udce9.svs").write_text("no slide")
    return folder


def test_weights_features_and_outlines_under_names_that_are_not_utf8(ovascope, tiny, latin1_folder):
    row, weights = tiny.weights.extractor, shutil.copy(tiny.weights.path, latin1_folder / "poids\udce9")
    run = ovascope("extract", latin1_folder, "--extractor", "tiny", "--weights", weights, "--out", latin1_folder)
    assert run.status == 1 and "bris%E9" in run.err
    assert local_weights(row) == weights and read_state(weights).keys() == read_state(tiny.weights.path).keys()
    theirs = (latin1_folder / "tiny/caf%E9.h5").rename(latin1_folder / "tiny/caf\udce9.h5")
    assert find_features(latin1_folder, "caf%E9", "tiny") == theirs and len(read_bag(theirs)) > 10
    assert find_annotations(latin1_folder, "caf%E9") == latin1_folder / "caf\udce9.geojson"


def test_processes_on_one_slide_all_end_with_its_result(ovascope, model, tmp_path, own_folders):
    slide = drawn_slide(tmp_path / "a.svs", size=(4608, 3584))
    extract = ("extract", slide, "--extractor", "tiny", "--out")
    commands = [(*extract, tmp_path / "both")] * 2 + [("predict", slide, "--model", model, "--out", tmp_path)]
    for process in [start(*command) for command in commands]:
        err = process.communicate()[1]
        assert process.returncode == 0, err
    shutil.rmtree(own_folders / "cache")
    ovascope(*extract, tmp_path / "alone")
    both, alone = (read_bag(tmp_path / name / "tiny/a.h5").features for name in ("both", "alone"))
    assert np.array_equal(both, alone) and read_table(tmp_path / "predictions.csv")[0]["call"] == "HGSC"


def test_the_cap_takes_abandoned_training_but_not_training_that_runs(own_folders, monkeypatch):
    monkeypatch.setenv("OVASCOPE_CACHE_GB", "0")
    running, abandoned = (own_folders / "cache/training" / (digit * 16) for digit in "12")
    for folder in (running, abandoned):
        folder.mkdir(parents=True)
        (folder / "fold").write_text("weights")
    with in_use(running):
        trim(keep=own_folders)
        with pytest.raises(OvascopeError, match="Another Ovascope"), in_use(running):
            pass
    assert (running / "fold").exists() and not abandoned.exists()


def test_an_edited_picture_never_gets_the_old_ones_pyramid(tmp_path):
    pixels, path = section("HGSC", 2560, 2560)[0].copy(), tmp_path / "a.tif"
    tifffile.imwrite(path, pixels)
    sampled = sampled_digest(path)
    finish(build_pyramid(open_slide(path)))
    assert not needs_pyramid(open_slide(path))
    pixels[40] = 0
    tifffile.imwrite(path, pixels)
    assert sampled_digest(path) == sampled  # the edit lies between the pieces of the quick fingerprint
    assert not open_slide(path).source.read(0, 0, 40, 2560, 1).any()


def test_a_moved_picture_finds_its_pyramid(tmp_path, own_folders):
    tifffile.imwrite(path := tmp_path / "a.tif", section("HGSC", 2560, 2560)[0])
    finish(build_pyramid(open_slide(path)))
    steps = []
    slide = finish(build_pyramid(open_slide(path.rename(tmp_path / "b.tif"))), lambda now: steps.append(now.step))
    assert not needs_pyramid(slide) and set(steps) == {"Checking b.tif"}


def test_names_that_are_not_utf8_lose_no_report(ovascope, model, latin1_folder):
    run = ovascope("predict", latin1_folder, "--model", model, "--out", out := latin1_folder / "out")
    assert run.status == 1 and "bris%E9" in run.err and "caf%E9" in run.out
    calls = {row["slide"]: row["call"] for row in read_table(out / "predictions.csv")}
    assert calls == {"bris%E9": "", "caf%E9": "HGSC"}
    assert {file.suffix for file in out.glob("caf%E9.*")} >= {".json", ".pdf", ".html"}
    assert json.loads((out / "caf%E9.json").read_bytes())["alignment"]
