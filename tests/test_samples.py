import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import box, damage_tiles, drawn_slide, grid, save_slide, section
from PIL import Image
from scipy.spatial import KDTree

from ovascope import open_slide
from ovascope.annotations.regions import Annotations
from ovascope.batch.extracting import Extraction, extract_slides
from ovascope.batch.pool import Pool
from ovascope.cohort.record import SlideRecord
from ovascope.core.progress import finish
from ovascope.features.encoder import Encoder
from ovascope.features.extraction import extract
from ovascope.features.order import Watcher, even_sample, first_patches, spread_order
from ovascope.features.store import read_our_bag
from ovascope.slides.patches import Patches

SIZE = (3584, 2816)


@pytest.fixture
def encoded(monkeypatch):
    """The size of each batch that went through a network."""
    sizes, call = [], Encoder.__call__
    monkeypatch.setattr(Encoder, "__call__", lambda self, pixels: sizes.append(len(pixels)) or call(self, pixels))
    return sizes


@pytest.fixture
def large(tmp_path):
    return drawn_slide(tmp_path / "a.svs", size=SIZE)


def bag_of(path, spec, **options):
    return finish(extract(open_slide(path, 0.5), [spec], **options))[0]


def assert_same(first, second):
    assert np.array_equal(first.patches.corners, second.patches.corners)
    assert np.array_equal(first.features, second.features) and np.array_equal(first.unreadable, second.unreadable)
    assert (first.tissue_patches, first.provenance) == (second.tissue_patches, second.provenance)


def on_the_left(patches):
    return patches.corners[:, 0] < 1792


@pytest.mark.parametrize("count", [25, 100, 400, 2048, 4000])
def test_no_beginning_leaves_a_wide_gap(count):
    patches = grid(120, 90, size=1)
    gaps = KDTree(patches.corners[spread_order(patches)[:count]]).query(patches.corners)[0]
    assert np.percentile(gaps, 99) < np.sqrt(len(patches) / min(count, 2048))  # a random sample's is 1.2 times this


def test_a_copy_at_another_scale_with_a_few_other_patches_gets_the_same_sample():
    patches = grid(100, 80)
    kept = (np.random.default_rng(0).random(len(patches)) > 0.02) & (patches.corners[:, 0] > 0)
    copy = Patches(2 * patches.corners[kept], 512)
    assert first_patches(patches, 400)[kept][first_patches(copy, 400)].mean() > 0.95


def test_a_small_region_of_a_large_slide_comes_first_and_is_sampled_evenly():
    patches = grid(300, 260, size=1)
    among = (patches.corners < 40).all(axis=1)
    done = np.zeros(len(patches), bool)
    for rows, _ in zip(Watcher().batches(patches, ~done, 8, among), range(50), strict=False):
        done[rows] = True
    assert np.array_equal(even_sample(patches, done, among), first_patches(patches, 400, among))
    counts = np.histogram2d(*patches.corners[done].T, bins=4, range=[(0, 40)] * 2)[0]
    assert counts.sum() == 400 and counts.min() >= 21


@pytest.mark.parametrize("among", [None, on_the_left])
@pytest.mark.parametrize("flat", [False, True])
def test_a_sample_costs_only_its_patches_and_counts_toward_the_whole(large, tiny, encoded, among, flat):
    if flat:
        Image.fromarray(section("HGSC", *SIZE, 100)[0]).save(large := large.with_suffix(".png"), compress_level=1)
    sample = bag_of(large, tiny.spec, sample=20, among=among)
    assert len(sample) == sum(encoded) == 20 and sample.damage is None
    assert_same(bag_of(large, tiny.spec, sample=20, among=among), sample)
    whole = bag_of(large, tiny.spec)
    assert sample.tissue_patches == len(whole) and whole.tissue_patches is None
    assert sample.provenance != whole.provenance
    first = first_patches(whole.patches, 20, among and among(whole.patches))
    assert np.array_equal(whole.patches.corners[first], sample.patches.corners)
    assert_same(bag_of(large, tiny.spec, sample=20, among=among), sample)
    assert sum(encoded) == len(whole)


def test_a_sample_of_more_than_there_is_is_the_whole(slide, tiny):
    assert_same(bag_of(slide, tiny.spec, sample=400), bag_of(slide, tiny.spec))


@pytest.mark.parametrize("tiles, too_many", [([6 * 15 + 10], False), (range(69, 135, 15), True)])
def test_a_sample_tells_the_whole_slides_damage(large, tiny, own_folders, tiles, too_many):
    damage_tiles(large, tiles)
    whole = bag_of(large, tiny.spec)
    from_cache = bag_of(large, tiny.spec, sample=12, among=on_the_left)
    shutil.rmtree(own_folders / "cache")
    sample = bag_of(large, tiny.spec, sample=12, among=on_the_left)
    assert_same(sample, from_cache)
    assert whole.damage and sample.damage == whole.damage and sample.too_damaged == whole.too_damaged == too_many


def test_a_file_is_never_taken_for_another_sample_or_for_the_whole(large, tiny, tmp_path):
    extraction = Extraction([tiny.spec], {}, tmp_path / "out", working_copy=True)

    def stored(sample, *regions):
        record = SlideRecord(large, annotations=Annotations(regions))
        (outcome,) = finish(extract_slides([record], replace(extraction, sample=sample), Pool(workers=1)))
        return read_our_bag(extraction.file(tiny.spec, "a")) if outcome == [] else outcome

    first, whole = stored(20), stored(None, box(0, 0, 1792, 2816, "Ignore"))
    assert (len(first), first.tissue_patches, whole.tissue_patches) == (20, len(whole), None)
    assert len(stored(20)) == 20 and len(stored(30)) == 30
    assert on_the_left(stored(30, box(0, 0, 1792, 2816, "Region")).patches).all()
    assert not on_the_left(stored(30, box(0, 0, 1792, 2816, "Ignore")).patches).any()
    assert "leave only 1 patches" in stored(30, box(1024, 1024, 1280, 1280, "Region")).message


def test_samples_keep_the_cache_under_its_cap(tmp_path, tiny, own_folders, monkeypatch):
    monkeypatch.setenv("OVASCOPE_CACHE_GB", "0.000007")
    for seed in range(4):
        bag_of(save_slide(tmp_path / f"{seed}.svs", section(seed=seed)[0]), tiny.spec, sample=10)
    assert 0 < sum(file.stat().st_size for file in (own_folders / "cache/features").rglob("*.npz")) <= 7000
