import shutil

import h5py
import numpy as np
import pytest
import torch
from helpers import DATA, damage_tiles, drawn_slide, grid, real_files, section, trident_file
from PIL import Image

from ovascope import OvascopeError, analyse, open_slide
from ovascope.core.progress import finish
from ovascope.features import pipeline
from ovascope.features.extraction import extract
from ovascope.features.imported import read_attention, read_bag
from ovascope.features.order import Watcher, even_sample, spread_order
from ovascope.features.similarity import likeness, main_components


@pytest.fixture
def reads(monkeypatch):
    """The corners of the patches that have been decoded."""
    seen, read = [], pipeline.read_patch
    monkeypatch.setattr(pipeline, "read_patch", lambda slide, *at: seen.append(at[:2]) or read(slide, *at))
    return seen


def bag_of(path, spec, **options):
    return finish(extract(open_slide(path), [spec], **options))[0]


def test_extract_writes_tridents_layout(ovascope, slide, tmp_path):
    assert ovascope("extract", slide.parent, "--extractor", "tiny", "--out", tmp_path).status == 0
    with h5py.File(tmp_path / "tiny/new.h5") as file:
        features, coords = file["features"], file["coords"]
        assert features.shape == (len(coords), 96) and (features.dtype, coords.dtype) == (np.float32, np.int64)
        assert coords.attrs["patch_size_level0"] == 256 and coords[()].max(axis=0).tolist() == [1280, 1024]


def test_extract_replaces_neither_another_tools_file_nor_another_slides(ovascope, slide, tmp_path):
    theirs = trident_file(tmp_path / "a/tiny/new.h5", np.ones((3, 4)))
    assert "did not write" in ovascope("extract", slide, "--extractor", "tiny", "--out", tmp_path / "a").err
    assert len(read_bag(theirs)) == 3
    ovascope("extract", slide, "--extractor", "tiny", "--out", tmp_path / "b")
    namesake = drawn_slide(tmp_path / "other/new.svs", "CC")
    assert "another slide" in ovascope("extract", namesake, "--extractor", "tiny", "--out", tmp_path / "b").err


def test_a_slide_never_costs_twice_even_if_moved(slide, tiny, reads):
    first = bag_of(slide, tiny.spec)
    assert len(reads) == len(first)
    assert np.array_equal(bag_of(slide.rename(slide.with_name("moved.svs")), tiny.spec).features, first.features)
    assert len(reads) == len(first)


def test_a_cancelled_run_goes_on_to_the_same_features_in_any_order(tmp_path, tiny, reads, own_folders):
    path = drawn_slide(tmp_path / "a.svs", size=(2560, 2048))
    expected = bag_of(path, tiny.spec)
    shutil.rmtree(own_folders / "cache")
    job = extract(open_slide(path), [tiny.spec], watcher=Watcher())
    done = next(progress.done for progress in job if progress.main and progress.done >= 16)
    job.close()
    reads.clear()
    assert np.array_equal(bag_of(path, tiny.spec).features, expected.features)
    assert len(reads) == len(expected) - done


def test_several_extractors_decode_each_patch_once(slide, tiny, reads, tmp_path):
    from ovascope.features.extractors import get_extractor
    from ovascope.features.weights import find_weights

    (tmp_path / "b.toml").write_text('name = "b"\narchitecture = "test_resnet"\nwidth = 96\nmean = [0.1, 0.2, 0.3]')
    other = finish(find_weights(get_extractor(str(tmp_path / "b.toml")), tiny.weights.path)).spec("default")
    first, second = finish(extract(open_slide(slide), [tiny.spec, other]))
    assert len(reads) == len(first) and not np.allclose(first.features, second.features)


def test_a_damaged_cache_file_is_made_again(slide, tiny, own_folders):
    expected = bag_of(slide, tiny.spec)
    (file,) = (own_folders / "cache/features").glob("*.h5")
    file.write_bytes(file.read_bytes().replace(expected.features[3].tobytes(), bytes(192)))
    assert np.array_equal(bag_of(slide, tiny.spec).features, expected.features)


def test_the_cache_keeps_under_its_cap_and_clears_only_its_own(ovascope, tmp_path, tiny, own_folders, monkeypatch):
    monkeypatch.setenv("OVASCOPE_CACHE_GB", "0.00003")
    for seed in range(4):
        bag_of(drawn_slide(tmp_path / f"{seed}.svs", seed=seed), tiny.spec)
    folder = own_folders / "cache/features"
    assert 0 < sum(file.stat().st_size for file in folder.iterdir()) <= 30_000
    (folder / "mine.h5").touch()
    assert ovascope("cache", "--clear").status == 0
    assert [file.name for file in folder.iterdir()] == ["mine.h5"]


def test_a_flat_image_leaves_no_pyramid(ovascope, tmp_path, own_folders):
    Image.fromarray(section()[0]).save(tmp_path / "a.png")
    assert "--mpp" in ovascope("extract", tmp_path / "a.png", "--extractor", "tiny", "--out", tmp_path).err
    assert ovascope("extract", tmp_path / "a.png", "--extractor", "tiny", "--out", tmp_path, "--mpp", 0.5).status == 0
    assert not (own_folders / "cache/pyramids").exists()


def test_corrupt_tiles_are_counted_and_many_mean_no_call(tmp_path, model):
    path = drawn_slide(tmp_path / "a.svs", size=(3584, 2816))
    damage_tiles(path, [6 * 15 + 7])
    few = analyse(path, model)
    assert len(few.bag.unreadable) == 4 and any("4 of" in note for note in few.notes) and few.call
    damage_tiles(path, range(60, 90))
    many = analyse(path, model)
    assert many.call is None and "could not be read" in many.reason


def test_a_slide_that_changes_or_vanishes_mid_run_leaves_nothing_in_the_cache(slide, tiny, own_folders):
    job = extract(open_slide(slide), [tiny.spec])
    next(progress for progress in job if progress.main)
    slide.unlink()
    with pytest.raises(FileNotFoundError):
        finish(job)
    assert not list((own_folders / "cache/features").glob("*.h5"))


def test_every_beginning_of_the_spread_order_covers_the_tissue():
    patches = grid(80, 64)
    order = spread_order(patches)
    assert sorted(order) == list(range(len(patches)))
    counts = np.histogram2d(*patches.corners[order[:100]].T, bins=(5, 4))[0]
    assert counts.min() >= 3 and counts.max() <= 7


def test_patches_asked_for_first_do_not_enter_the_sample():
    patches, watcher = grid(40, 40), Watcher()
    wanted = patches.corners[:, 0] < 2048
    watcher.wanted = lambda _: wanted
    done = np.zeros(len(patches), bool)
    for rows, _ in zip(watcher.batches(patches, ~done, 8), range(32), strict=False):
        done[rows] = True
    assert wanted[done].mean() > 0.7 and wanted[even_sample(patches, done)].mean() == pytest.approx(0.2, abs=0.05)


def test_likeness_and_components_separate_two_kinds_of_tissue():
    kind = np.arange(40) % 2
    features = np.random.default_rng(0).normal(5, 0.1, (40, 8)) + np.eye(8)[kind]
    scores, colours = likeness(features, np.eye(40)[0]), main_components(features)
    assert scores[kind == 0].min() > scores[kind == 1].max()
    assert abs(colours[kind == 0, 0].mean() - colours[kind == 1, 0].mean()) > 0.6


def test_stamp_counts_in_micrometres(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["feats"], file["coords"] = np.ones((2, 4), np.float16), np.array([[0, 256], [512, 256]], np.float32)
        file.attrs.update(tile_size_um=256.0, tile_size_px=224, extractor="uni")
    assert read_bag(path).patches is None
    bag = read_bag(path, mpp=0.25)
    assert (bag.patches.corners.tolist(), bag.patches.size, bag.spec.made_by) == (
        [[0, 1024], [2048, 1024]],
        1024,
        "STAMP",
    )
    with h5py.File(path, "a") as file:
        file["augmented"] = [False, False]
    with pytest.raises(OvascopeError, match="STAMP 1"):
        read_bag(path)


def test_clams_patch_size_comes_from_its_sister_file_or_its_usual_step(tmp_path):
    corners = np.vstack([grid(3, 4, 512).corners + 7, grid(2, 3, 512).corners + (1560, 30)])
    (tmp_path / "h5_files").mkdir(), (tmp_path / "patches").mkdir()
    with h5py.File(path := tmp_path / "h5_files/a.h5", "w") as file:
        file["features"], file["coords"] = np.ones((18, 4)), corners
    assert read_bag(path).patches.size == 512 and "usual step" in read_bag(path).notes[0]
    with h5py.File(tmp_path / "patches/a.h5", "w") as file:
        file.create_dataset("coords", data=corners).attrs.update(patch_size=256, downsample=[4.0, 4.0])
    assert read_bag(path).patches.size == 1024


def test_only_plain_tensors_are_read_from_pt_files(tmp_path):
    class Payload:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    torch.save(torch.ones(3, 4), tmp_path / "a.pt")
    assert read_bag(tmp_path / "a.pt").features.shape == (3, 4)
    torch.save(Payload(), tmp_path / "a.pt")
    with pytest.raises(OvascopeError, match="could run code"):
        read_bag(tmp_path / "a.pt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("features", [np.zeros((0, 4)), np.full((3, 4), np.nan), np.ones(4)])
def test_unusable_feature_files(tmp_path, features):
    with pytest.raises(OvascopeError, match="Extract it again"):
        read_bag(trident_file(tmp_path / "a.h5", features))


@real_files
def test_real_clam_files():
    folder = DATA / "features/clam"
    bag, (patches, scores, _) = (
        read_bag(folder / "C3L-03262-22.h5"),
        read_attention(folder / "C3L-03262-22_blockmap.h5", None, None),
    )
    assert bag.patches.size == patches.size == 256 and len(scores) == len(bag) and scores.min() < 0
    assert read_bag(folder / "C3L-03262-22.pt").identity == bag.identity
    with pytest.raises(OvascopeError, match="no features"):
        read_bag(next(folder.glob("TCGA*")))
