import numpy as np
import pytest
from helpers import box, drawn_slide, section

from ovascope import open_slide
from ovascope.analysis.early_map import fill_map
from ovascope.annotations.coverage import coverage
from ovascope.annotations.regions import make_region
from ovascope.core.progress import finish
from ovascope.features.order import first_patches
from ovascope.slides.tiling import find_patches

SIZE = (3584, 2816)


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """A slide of about 400 small patches, and each one's share of tumour."""
    slide = open_slide(drawn_slide(tmp_path_factory.mktemp("early") / "a.svs", size=SIZE), mpp=1.0)
    patches = finish(find_patches(slide))
    return slide, patches, coverage(patches, [make_region(section("HGSC", *SIZE, 100)[1], "Tumor")])


def test_unread_patches_are_predicted_and_read_ones_keep_their_scores(scene):
    slide, patches, tumour = scene
    final, read = np.column_stack([tumour, 1e-6 * (1 - tumour), np.full_like(tumour, 3)]), first_patches(patches, 40)
    filled = fill_map(slide, patches, read, final[read])
    assert np.array_equal(filled[read], final[read]) and filled.min() >= 0 and (filled[:, 2] == 3).all()
    assert all(np.corrcoef(filled[~read, n], final[~read, n])[0, 1] > 0.9 for n in (0, 1))


def test_the_overview_tells_what_position_cannot(scene):
    slide, patches, tumour = scene
    left = coverage(patches, [box(0, 0, SIZE[0] / 2, SIZE[1])]) == 1
    read = first_patches(patches, 60, left)
    assert np.corrcoef(fill_map(slide, patches, read, tumour[read])[~left], tumour[~left])[0, 1] > 0.8


def test_no_map_is_shown_from_a_few_patches_or_from_noise(scene):
    slide, patches, tumour = scene
    few, many = first_patches(patches, 4), first_patches(patches, 80)
    assert fill_map(slide, patches, few, tumour[few]) is None
    assert fill_map(slide, patches, many, np.ones((80, 1))) is None
    noise = np.random.default_rng(0).normal(size=(400, 80, 1))
    assert np.mean([fill_map(slide, patches, many, scores) is not None for scores in noise]) < 0.07


def test_enough_read_patches_make_a_map_by_themselves(scene):
    slide, patches, _ = scene
    read = first_patches(patches, len(patches) // 2)
    final = np.random.default_rng(0).normal(size=len(patches))
    assert np.corrcoef(fill_map(slide, patches, read, final[read]), final)[0, 1] > 0.6


def test_another_choice_of_patches_gets_a_map_of_its_own(scene):
    slide, patches, tumour = scene
    for rows in (np.arange(300), np.arange(80, 380)):
        read = first_patches(patches[rows], 40)
        assert np.corrcoef(fill_map(slide, patches[rows], read, tumour[rows][read]), tumour[rows])[0, 1] > 0.9
