"""The early map's correlation with the final Stage 1 map, by the number of patches read: MODEL SLIDE...

The first column is for the order that the viewer uses. Other samples come from the same order on a shifted grid;
a map that is not shown counts as 0.
"""

import sys
import time

import numpy as np
from scipy.spatial import KDTree

import ovascope
from ovascope.analysis.early_map import fill_map
from ovascope.core.progress import finish
from ovascope.features.order import first_patches
from ovascope.slides.patches import Patches
from ovascope.slides.tiling import find_patches

COUNTS, OTHER_SAMPLES = (25, 50, 100, 200, 400, 1600), 30


def correlation(filled, final):
    return 0 if filled is None else np.corrcoef(filled, final)[0, 1]


def measure(slide, model):
    heat = ovascope.analyse(slide, model).prediction.heatmaps[0]
    patches, final = heat.patches, heat.values
    finish(find_patches(slide))  # for the overview, which cached features do without
    shifts = np.random.default_rng(0).integers(1000, size=(OTHER_SAMPLES, 2)) * patches.size
    for count in (count for count in COUNTS if count < len(patches)):
        read, start = first_patches(patches, count), time.perf_counter()
        ours = correlation(fill_map(slide, patches, read, final[read]), final)
        seconds = time.perf_counter() - start
        nearest = correlation(final[read][KDTree(patches.corners[read]).query(patches.corners)[1]], final)
        samples = [first_patches(Patches(patches.corners + shift, patches.size), count) for shift in shifts]
        others = np.array([correlation(fill_map(slide, patches, one, final[one]), final) for one in samples])
        print(
            f"| {slide.name} | {count} | {ours:.2f} | {np.median(others):.2f} | {np.mean(others != 0):.0%} "
            f"| {nearest:.2f} | {1000 * seconds:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    print("| Slide | Patches read | Early map | Median of other samples | Shown in | Nearest read patch | ms |")
    print("|---|---|---|---|---|---|---|")
    for path in sys.argv[2:]:
        measure(ovascope.open_slide(path), ovascope.load_model(sys.argv[1]))
