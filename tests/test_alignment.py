import json

import h5py
import numpy as np
import pytest
import shapely
from helpers import DATA, box, grid, real_files
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from ovascope.analysis.alignment import Heatmap, score_map
from ovascope.analysis.p_value import p_value
from ovascope.annotations.coverage import chosen_patches, coverage, hotspot
from ovascope.annotations.files import read_annotations, write_annotations
from ovascope.annotations.regions import enclosed, make_region, with_holes
from ovascope.slides.patches import Patches

SCORES = np.array([1, 0.8, 0.6, 0.4, 0.2, 0, 0, 0, 0, 0])
COVERED = np.array([1, 0.5, 0, 0, 1, 0, 0, 0, 0, 0.5])


def exact(patches, regions):
    union = shapely.union_all([region.shape for region in regions])
    squares = shapely.box(*patches.corners.T, *(patches.corners + patches.size).T)
    return shapely.area(shapely.intersection(squares, union)) / patches.size**2


def test_worked_example():
    row = Heatmap(None, SCORES * 7 + 3).against(COVERED)
    assert (row.naar, row.baseline) == pytest.approx((1.7778, 0.3), abs=1e-4)
    assert row.amr == pytest.approx({10: 1, 25: 0.6667, 50: 0.5333}, abs=1e-4)
    assert row.to_json()["amr_deviation"]["10"] == pytest.approx(0.7)


@given(st.integers(0, 10_000))
def test_order_of_tied_patches_never_matters(seed):
    rng = np.random.default_rng(seed)
    scores, covered, order = np.r_[0, 3, rng.integers(0, 4, 21)], rng.random(23), rng.permutation(23)
    assert Heatmap(None, scores).against(covered).amr == pytest.approx(
        Heatmap(None, scores[order]).against(covered[order]).amr
    )


@pytest.mark.parametrize(
    ("scores", "covered", "why"), [(SCORES, COVERED * 0, "no annotation"), (SCORES * 0 + 2, COVERED, "same score")]
)
def test_undefined_has_a_reason(scores, covered, why):
    row = Heatmap(None, scores).against(covered)
    assert row.naar is None and why in row.reason


@given(st.integers(0, 10_000), st.sampled_from(["grid", "anywhere"]))
def test_coverage_equals_shapely_on_tangled_polygons_with_holes(seed, layout):
    rng = np.random.default_rng(seed)
    regions = [
        make_region(
            with_holes(enclosed(rng.uniform(-400, 3000, (9, 2))), [enclosed(rng.uniform(0, 2500, (4, 2)))]), "Tumor"
        )
        for _ in range(rng.integers(1, 5))
    ]
    patches = grid(10, 9) if layout == "grid" else Patches(rng.integers(0, 2500, (60, 2)), 300)
    assert coverage(patches, regions) == pytest.approx(exact(patches, regions), abs=1e-6)


def test_coverage_of_thousands_of_scattered_patches():
    patches = Patches(np.random.default_rng(0).integers(0, 90_000, (2000, 2)), 256)
    regions = [make_region(shapely.Point(40_000, 50_000).buffer(30_000), "Tumor")]
    assert coverage(patches, regions) == pytest.approx(exact(patches, regions), abs=1e-6)


@real_files
def test_coverage_of_a_real_annotation():
    regions = read_annotations(DATA / "annotations/asap/tumor_039.xml").regions
    corner = np.array(shapely.total_bounds([region.shape for region in regions])[:2], int)
    patches = Patches(grid(14, 14, 2048).corners + corner, 2048)
    assert coverage(patches, regions) == pytest.approx(exact(patches, regions), abs=1e-6)


def test_region_and_ignore_choose_patches_and_are_no_findings():
    patches = grid(4, 1)
    regions = [box(0, 0, 700, 256, "Region*"), box(0, 0, 200, 256, "ignore"), hotspot(patches, np.arange(4), 0.5)]
    assert chosen_patches(patches, regions).tolist() == [False, True, True, False]
    assert regions[2].shape.equals(shapely.box(512, 0, 1024, 256))
    assert score_map(Heatmap(patches, np.arange(len(patches))), regions) == []


def test_p_value_is_about_five_per_cent_on_smooth_random_maps():
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:40, :50]
    tissue = np.hypot((x - 25) / 24, (y - 20) / 19) < 1
    patches, values = Patches(np.argwhere(tissue)[:, ::-1] * 256, 256), []
    for _ in range(500):
        heat = Heatmap(None, gaussian_filter(rng.normal(size=(80, 90)), rng.uniform(1.5, 5))[20:60, 20:70][tissue])
        column, row = rng.choice(patches.corners) // 256
        values.append(p_value(patches, heat.values, (np.hypot(x - column, y - row) < rng.uniform(3, 10))[tissue] * 1.0))
    assert 0.025 < np.mean(np.array(values) < 0.05) < 0.075
    lesion = (np.hypot(x - 15, y - 15) < 7)[tissue] * 1.0
    assert p_value(patches, Heatmap(None, lesion + rng.normal(0, 0.3, len(lesion))).values, lesion) < 0.01


def blurred_noise(rng, cells, sigma):
    """At each (column, row) under 48. The noise goes on far beyond the tissue."""
    blur = np.exp(-0.5 * ((np.arange(48)[:, None] - np.arange(-3 * sigma, 48 + 3 * sigma, sigma / 2)) / sigma) ** 2)
    field = (blur @ rng.normal(size=(blur.shape[1],) * 2) @ blur.T)[tuple(cells.T)]
    return (field - field.mean()) / field.std()


def awkward_tissue(shape, share):
    """Its cells, its patches, and an outline at one end of it."""
    cells = np.argwhere(np.ones((48, 30)))
    if shape == "ragged":
        cells = cells[blurred_noise(np.random.default_rng(7), cells, 2) > 0]
    else:
        discs = [(7, 7, 7), (36, 19, 10), (12, 25, 4)]
        cells = cells[np.any([np.hypot(*(cells - (x, y)).T) < radius for x, y, radius in discs], axis=0)]
    from_corner = np.hypot(*cells.T)
    return cells, Patches(cells * 256, 256), (from_corner <= np.quantile(from_corner, share)) * 1.0


@pytest.mark.parametrize("shape", ["ragged", "fragments"])
@pytest.mark.parametrize("share", [0.01, 0.45])
@pytest.mark.parametrize("sigma", [5, 60])
def test_p_value_holds_for_an_outline_that_stays_at_one_end(shape, share, sigma):
    rng, (cells, patches, covered) = np.random.default_rng(0), awkward_tissue(shape, share)
    maps = [np.exp(skew * blurred_noise(rng, cells, sigma)) for skew in (0.01, 2) for _ in range(100)]
    assert np.mean([p_value(patches, heat, covered) < 0.05 for heat in maps]) < 0.08


@pytest.mark.parametrize("shape", ["ragged", "fragments"])
@pytest.mark.parametrize("share", [0.03, 0.45])
@pytest.mark.parametrize("sign", [1, -1])
def test_p_value_is_small_for_a_map_that_follows_or_shuns_the_outline(shape, share, sign):
    rng, (cells, patches, covered) = np.random.default_rng(0), awkward_tissue(shape, share)
    assert p_value(patches, sign * covered + rng.normal(0, 0.3, len(cells)), covered) < 0.05


def test_p_value_depends_on_its_seed_and_not_on_the_order_of_the_patches():
    rng, (cells, patches, covered) = np.random.default_rng(0), awkward_tissue("ragged", 0.2)
    heat, order = blurred_noise(rng, cells, 2), rng.permutation(len(cells))
    assert p_value(patches[order], heat[order], covered[order]) == p_value(patches, heat, covered)
    assert len({p_value(patches, heat, covered, seed) for seed in range(4)}) > 1


def test_p_value_does_not_back_a_naar_that_most_patches_contradict():
    rng, (cells, patches, covered) = np.random.default_rng(0), awkward_tissue("ragged", 0.2)
    heat = rng.random(len(cells)) + 1 - covered
    heat[covered.argmax()] = 1000
    assert Heatmap(None, heat).against(covered).naar > 2 and p_value(patches, heat, covered) == 1


@pytest.mark.parametrize(("columns", "rows", "inside"), [(1, 1, 1), (2, 2, 1), (9, 9, 81)])
def test_no_p_value_without_room_to_move(columns, rows, inside):
    heat = np.arange(columns * rows)
    assert p_value(grid(columns, rows), heat, (heat < inside) * 1.0) is None


def test_align_insists_on_knowing_what_negative_scores_are(ovascope, tmp_path):
    with h5py.File(scores := tmp_path / "scores.h5", "w") as file:
        file["coords"], file["attention_scores"] = grid(10, 1).corners, np.log(SCORES + 0.5)[:, None]
    regions = [box(256 * n, 0, 256 * (n + share), 256) for n, share in enumerate(COVERED) if share]
    write_annotations(regions, outlines := tmp_path / "a.geojson")
    refused = ovascope("align", scores, outlines, "--patch-size", 256)
    assert refused.status == 1 and "--scores logits" in refused.err
    rows = json.loads(ovascope("align", scores, outlines, "--patch-size", 256, "--scores", "logits", "--json").out)
    assert [row["annotation"] for row in rows] == ["Tumor", "all"]
    assert (rows[1]["naar"], rows[1]["amr"]["25"]) == pytest.approx((1.7778, 0.6667), abs=1e-4)
