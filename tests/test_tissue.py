"""Only the slide's own tissue reaches a model."""

import cv2
import numpy as np
import pytest
import tifffile
from helpers import DATA, real_files, save_slide, section
from hypothesis import given
from hypothesis import strategies as st

from ovascope import analyse, open_slide
from ovascope.core.progress import finish
from ovascope.features import cache
from ovascope.features.extraction import extract, is_cached
from ovascope.slides.tiling import find_patches
from ovascope.slides.tissue import tissue_masks

GLASS = 244
TISSUE = section("HGSC", 4608, 3584, 100)[0][1024:2560, 1024:3584]  # with no glass in it
TEXTURE = np.random.default_rng(0).normal((170, 110, 180), 12, (200, 200, 3)).clip(0, 255).astype(np.uint8)


def on_glass(where):
    """Tissue in the patches that `where` marks."""
    mask = np.asarray(where, bool).repeat(256, 0).repeat(256, 1)
    return np.where(mask[..., None], TISSUE[: mask.shape[0], : mask.shape[1]], np.uint8(GLASS))


def block():
    where = np.zeros((6, 10), bool)
    where[1:5, 2:8] = True
    return where


def tinted(pixels, glass):
    return (pixels * (np.array(glass) / GLASS)).clip(0, 255).astype(np.uint8)


def cells(path, rule="default"):
    return {(y // 256, x // 256) for x, y in finish(find_patches(open_slide(path), rule)).corners.tolist()}


def marked(where):
    return set(map(tuple, np.argwhere(where).tolist()))


@given(st.tuples(*[st.integers(195, 250)] * 3), st.booleans(), st.booleans())
def test_glass_of_any_tint_is_no_tissue(glass, padded, shaded):
    overview = np.full((120, 160, 3), GLASS, np.uint8)
    overview[30:90, 40:120] = TEXTURE[:60, :80]
    overview[50:70, 60:90] = GLASS
    expected = tissue_masks(overview, "default").tissue
    overview = tinted(overview * np.linspace(1, 0.9 if shaded else 1, 160)[:, None], glass)
    if padded:
        overview[:12] = overview[:, :12] = 255
    assert (tissue_masks(overview, "default").tissue != expected).mean() < 0.002 and 0.2 < expected.mean() < 0.25


def test_the_papers_rule_still_takes_cream_glass_for_tissue(tmp_path):
    path = save_slide(tmp_path / "a.svs", tinted(on_glass(block()), (244, 240, 226)))
    assert cells(path) == marked(block()) and len(cells(path, "paper")) == 60


def test_a_blurred_slide_gets_no_call_on_tinted_glass_either(tmp_path, model):
    pixels = on_glass(block())
    pixels[256:1280, 512:2048] = cv2.GaussianBlur(pixels[256:1280, 512:2048], (0, 0), 12)
    result = analyse(save_slide(tmp_path / "a.svs", tinted(pixels, (244, 240, 226))), model)
    assert len(result.bag) == 24 and (result.call is None or result.doubts)


def test_a_blank_patch_within_the_tissue_is_left_out(tmp_path):
    where = block()
    where[2, 4] = where[3, 6] = False
    path = save_slide(tmp_path / "a.svs", on_glass(where))
    assert cells(path) == marked(where) and (2, 4) in cells(path, "paper")


def test_an_even_pool_of_mucin_within_the_tissue_stays():
    overview = np.full((120, 120, 3), GLASS, np.uint8)
    overview[20:100, 20:100] = TEXTURE[:80, :80]
    overview[40:80, 40:80] = (200, 200, 225)
    tissue, visible = tissue_masks(overview, "default")
    assert (tissue & visible)[40:80, 40:80].all()


@pytest.mark.parametrize("width_um", [96, 128, 180])
@pytest.mark.parametrize("slope", [0, 0.6])
def test_a_needle_core_is_tissue_and_dust_is_not(width_um, slope):
    rows, columns = np.mgrid[:200, :200]
    core = (np.abs(rows - 40 - slope * columns) < width_um / 32 * np.hypot(1, slope)) & (abs(columns - 100) < 80)
    dust = (rows % 9 < 2) & (columns % 9 < 2) & (rows > 160) & (rows < 173)
    overview = np.where((core | dust)[..., None], TEXTURE, np.uint8(GLASS))
    tissue = tissue_masks(overview, "default").tissue
    assert tissue[core].mean() > 0.9 and not tissue[dust].any()  # its corners are rounded


@pytest.mark.parametrize("ink", [(120, 60, 180), (148, 0, 211), (128, 0, 128), (70, 20, 120), (165, 130, 205)])
@pytest.mark.parametrize("glass", [(GLASS,) * 3, (244, 240, 226)])
def test_violet_ink_goes_and_the_tissue_beside_it_stays(ink, glass):
    overview = np.full((160, 160, 3), GLASS, np.uint8)
    overview[20:140, 70:150] = TEXTURE[:120, :80]
    overview[10:150, 45:70] = np.random.default_rng(0).normal(ink, 1, (140, 25, 3)).clip(0, 255)
    tissue = tissue_masks(tinted(overview, glass), "default").tissue
    assert not tissue[:, :70].any() and tissue[30:130, 78:140].all()


def test_violet_ink_that_goes_on_over_tissue_goes_too():
    overview = np.full((160, 160, 3), GLASS, np.uint8)
    overview[50:150, 10:150] = TEXTURE[:100, :140]
    overview[5:155, 60:85] = tinted(overview[5:155, 60:85], (130, 60, 190))
    tissue = tissue_masks(overview, "default").tissue
    assert not tissue[:, 60:85].any() and tissue[60:140, 20:50].all()


def drop_tiles(path, page, numbers):
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        tag = tiff.pages[page].tags["TileByteCounts"]
        tag.overwrite(tuple(0 if number in numbers else size for number, size in enumerate(tag.value)))


@pytest.mark.parametrize("levels", [(1,), (1, 4)])
@pytest.mark.parametrize("compression", ["jpeg", "lzw"])
def test_missing_tiles_of_tissue_are_counted_and_many_mean_no_call(tmp_path, model, levels, compression):
    path = save_slide(tmp_path / "a.svs", on_glass(block()), levels=levels, compression=compression)
    drop_tiles(path, 0, [2 * 11 + 4, 2 * 11 + 5, 3 * 11 + 4, 3 * 11 + 5])
    result = analyse(path, model)
    assert result.call is None and "could not be read" in result.reason
    assert result.bag.unreadable.tolist() == [[x, y] for y in (512, 768) for x in (768, 1024, 1280)]


@pytest.mark.parametrize("levels", [(1,), (1, 4)])
def test_a_file_that_leaves_out_its_glass_has_lost_nothing(tmp_path, tiny, levels):
    path = save_slide(tmp_path / "a.svs", pixels := on_glass(block()), levels=levels)
    tiles = [pixels[y : y + 240, x : x + 240] for y in range(0, 1536, 240) for x in range(0, 2560, 240)]
    drop_tiles(path, 0, [number for number, tile in enumerate(tiles) if (tile == GLASS).all()])
    (bag,) = finish(extract(open_slide(path), [tiny.spec]))
    assert (len(bag), len(bag.unreadable)) == (24, 0)


def test_a_missing_tile_of_a_reduced_level_is_redrawn_from_the_finer_one(tmp_path):
    path = save_slide(tmp_path / "a.svs", pixels := on_glass(block()))
    drop_tiles(path, 1, [1])
    expected = cv2.resize(pixels[:960, 960:1920], (240, 240), interpolation=cv2.INTER_AREA)
    assert np.abs(open_slide(path).source.read(1, 240, 0, 240, 240).astype(int) - expected).mean() < 2
    assert cells(path) == marked(block())


def test_a_patch_that_is_blank_only_at_full_resolution_is_unreadable_and_stays_so(tmp_path, tiny, monkeypatch):
    pixels = on_glass(block())
    wiped = pixels.copy()
    wiped[512:768, 1024:1280] = 255
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as tiff:
        for level in (wiped, pixels[::4, ::4]):
            tiff.write(level, tile=(256, 256), metadata=None)
    for _ in range(2):
        (bag,) = finish(extract(open_slide(path, 0.5), [tiny.spec]))
        assert bag.unreadable.tolist() == [[1024, 512]]
        monkeypatch.setattr("ovascope.features.extraction.find_patches", None)


def test_features_of_an_earlier_tissue_rule_are_made_again(ovascope, slide, tiny, tmp_path, monkeypatch):
    def extracted():
        assert ovascope("extract", slide, "--extractor", "tiny", "--out", tmp_path).status == 0
        return (tmp_path / "tiny/new.h5").stat().st_ino

    assert (first := extracted()) == extracted() and finish(is_cached(open_slide(slide), tiny.spec))
    monkeypatch.setattr(cache, "TISSUE_REVISION", cache.TISSUE_REVISION + 1)
    assert not finish(is_cached(open_slide(slide), tiny.spec)) and extracted() != first


@real_files
@pytest.mark.parametrize("name", ["ovary-serous-borderline.svs", "colon-mucinous.svs"])
def test_papillae_and_mucin_stay(name):
    ours, papers = (cells(DATA / "slides" / name, rule) for rule in ("default", "paper"))
    assert len(ours & papers) > 0.98 * len(papers) and len(ours - papers) < 0.01 * len(papers)
