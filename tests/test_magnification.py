import cv2
import h5py
import numpy as np
import pytest
from helpers import save_slide, section, trident_file

from ovascope import OvascopeError, open_slide
from ovascope.core.progress import finish
from ovascope.features.bag import FeatureSpec
from ovascope.features.extraction import extract
from ovascope.features.imported import read_bag
from ovascope.features.reproduction import reproduce
from ovascope.features.similarity import unit
from ovascope.features.store import write_bag
from ovascope.slides.tiling import find_patches, patch_size, slide_notes

PIXELS = section("HGSC", 3584, 2816, 100)[0]


def test_a_spec_states_its_magnification_in_its_tiling(tiny):
    specs = [tiny.spec, tiny.weights.spec("default", 10), tiny.weights.spec("default", 5)]
    assert [(spec.tiling, spec.magnification, spec.patch_um) for spec in specs] == [
        ("256 px at 0.5 um/px", 20, 128),
        ("256 px at 1 um/px", 10, 256),
        ("256 px at 2 um/px", 5, 512),
    ]
    with pytest.raises(OvascopeError, match="20, 10 or 5"):
        tiny.weights.spec("default", 40)
    with pytest.raises(ValueError, match="does not describe"):
        FeatureSpec.model_validate(tiny.spec.model_dump() | {"tiling": "256 px at 0.7 um/px"})


def test_a_coarse_scan_serves_a_low_magnification_only(tmp_path):
    slide = open_slide(save_slide(tmp_path / "a.svs", PIXELS[:400, :400], 2.0))
    assert (patch_size(slide, 10), patch_size(slide, 5)) == (128, 256)
    assert "coarser than 10x" in slide_notes(slide, 10)[0] and not slide_notes(slide, 5)
    with pytest.raises(OvascopeError, match="too coarse to analyse at 20x"):
        patch_size(slide)


def test_the_tissue_is_the_same_at_any_magnification(tmp_path):
    slide = open_slide(save_slide(tmp_path / "a.svs", PIXELS))
    high, overview = finish(find_patches(slide)), slide.overview
    low = finish(find_patches(slide, magnification=10))
    assert low.size == 512 and np.array_equal(slide.overview, overview)
    cells, quarters = np.unique(high.corners[(high.corners[:, 1] < 2560)] // 512, axis=0, return_counts=True)
    found = set(map(tuple, low.corners // 512))
    assert set(map(tuple, cells[quarters == 4])) <= found <= set(map(tuple, cells))


def test_10x_of_a_20x_scan_is_what_a_10x_scan_gives(tmp_path, tiny):
    spec, halved = tiny.weights.spec("default", 10), cv2.resize(PIXELS, None, None, 0.5, 0.5, cv2.INTER_AREA)
    fine = open_slide(save_slide(tmp_path / "a.svs", PIXELS, compression="zlib"))
    coarse = open_slide(save_slide(tmp_path / "b.svs", halved, 1.0, compression="zlib"))
    high, low = finish(extract(fine, [tiny.spec, spec]))
    (expected,) = finish(extract(coarse, [spec]))
    assert len(high) > 3 * len(low) and np.array_equal(low.patches.corners, 2 * expected.patches.corners)
    assert (unit(low.features) * unit(expected.features)).sum(axis=1).min() > 0.9999
    write_bag(tmp_path / "a.h5", low, fine)
    with h5py.File(tmp_path / "a.h5") as file:
        facts = file["coords"].attrs
        assert (facts["target_magnification"], facts["level0_magnification"]) == (10, 20)

    theirs = trident_file(tmp_path / "theirs.h5", low.features, low.patches.corners, size=512)
    with h5py.File(theirs, "a") as file:
        file["coords"].attrs["target_magnification"] = 10
    pairs = [(lambda: open_slide(fine.path), theirs)]
    finish(reproduce(pairs, tiny.weights, "cpu", read_bag(theirs).spec.magnification))
    with pytest.raises(OvascopeError, match="128 µm are needed"):
        finish(reproduce(pairs, tiny.weights, "cpu"))
