"""How often the p-value falls under 0.05, for random maps and for maps that follow the outline: [SLIDE ...].

Each outline stays where it is while the maps vary, so a place that always stands out cannot hide in an average.
The patch grid of each slide is tried after three made-up ones.
"""

import sys
import time
from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np

from ovascope import open_slide
from ovascope.analysis.p_value import p_value
from ovascope.core.progress import finish
from ovascope.slides.patches import Patches
from ovascope.slides.tiling import find_patches

MAPS = 32  # for each tissue, outline, smoothness and kind
SHARES = (0.01, 0.08, 0.25, 0.6)  # of the tissue, inside the outline
# The blur's sigma, in widths of the tissue.
SMOOTHNESS = {"white noise": 0, "fine": 0.025, "smooth": 0.1, "very smooth": 0.4, "a slope": 2}
RANDOM = {
    "Gaussian": lambda field: field,
    "skewed": lambda field: np.exp(2.5 * field),
    "mostly zero": lambda field: np.maximum(field - 0.8, 0),
}
FOLLOWING = {
    "1 SD hotter inside": lambda field, covered: field + covered,
    "3 SD hotter inside": lambda field, covered: field + 3 * covered,
    "skewed, 2 SD hotter inside": lambda field, covered: np.exp(field + 2 * covered),
}


def random_field(rng, cells, sigma):
    """Blurred noise at each (column, row), of mean 0 and variance 1. The noise goes on beyond the tissue."""
    if not sigma:
        return rng.normal(size=len(cells))
    blurs = []
    for side in cells.max(axis=0) + 1:
        sources = np.arange(-3 * sigma, side + 3 * sigma, max(1, sigma / 3))
        blurs.append(np.exp(-0.5 * ((np.arange(side)[:, None] - sources) / sigma) ** 2))
    across, down = blurs
    field = (across @ rng.normal(size=(across.shape[1], down.shape[1])) @ down.T)[tuple(cells.T)]
    return (field - field.mean()) / field.std()


def tissues(rng, slides):
    cells = np.argwhere(np.ones((64, 45)))
    yield "compact", cells[(np.abs(cells / (32, 22.5) - 1) ** 3).sum(axis=1) < 1]
    yield "ragged", cells[random_field(rng, cells, 2) + random_field(rng, cells, 7) > 0.2]
    discs = [(9, 30, 9), (30, 8, 7), (52, 33, 11), (58, 5, 4), (29, 38, 3)]
    yield "fragments", cells[np.any([np.hypot(*(cells - (x, y)).T) < radius for x, y, radius in discs], axis=0)]
    for path in slides:
        with open_slide(path) as slide:
            patches = finish(find_patches(slide))
        yield Path(path).stem, (patches.corners - patches.corners.min(axis=0)) // patches.size


def outlines(rng, cells):
    """For each share: an ellipse anywhere, one at the tissue's farthest tip, and a ragged outline."""
    tip = cells[np.hypot(*(cells - cells.mean(axis=0)).T).argmax()]
    for share in SHARES:
        for depth in (
            np.hypot(*((cells - rng.choice(cells)) * rng.uniform(1, 2, 2)).T),
            np.hypot(*(cells - tip).T),
            random_field(rng, cells, cells.max() / 12),
        ):
            yield share, (depth <= np.quantile(depth, share)).astype(float)


def trials(rng, slides):
    """Whether the map was random, the groups that the trial counts in, and its p-value."""
    for tissue, cells in tissues(rng, slides):
        patches = Patches(cells * 256, 256)
        for (share, covered), (smoothness, sigma) in product(outlines(rng, cells), SMOOTHNESS.items()):
            groups = (f"tissue: {tissue}", f"outline: {share:.0%}", f"map: {smoothness}")
            for number in range(MAPS):
                field = random_field(rng, cells, sigma * cells.max())
                for kind, make in RANDOM.items():
                    case = f"case: {tissue}, {share:.0%}, {smoothness}"
                    yield True, (*groups, f"values: {kind}", case), p_value(patches, make(field), covered)
                if number % 4 == 0:
                    for kind, follow in FOLLOWING.items():
                        yield False, (f"{kind}, {smoothness}",), p_value(patches, follow(field, covered), covered)


def print_speed(rng):
    cells = np.argwhere(np.ones((200, 170)))
    patches, heat = Patches(cells * 256, 256), rng.random(len(cells))
    seconds = []
    for radius in range(40, 61):
        covered = (np.hypot(*(cells - 80).T) < radius).astype(float)
        start = time.process_time()
        p_value(patches, heat, covered)
        seconds.append(time.process_time() - start)
    print(f"{len(cells):,} patches: {1000 * seconds[0]:.0f} ms at first, then {1000 * np.median(seconds[1:]):.0f} ms")


def main(*slides):
    rng = np.random.default_rng(2024)
    hits = {True: defaultdict(list), False: defaultdict(list)}
    for is_random, groups, p in trials(rng, slides):
        for group in (*groups, "all"):
            hits[is_random][group].append(p is not None and p < 0.05)
    cases = {group: hits[True].pop(group) for group in list(hits[True]) if group.startswith("case")}
    worst = max(cases, key=lambda group: np.mean(cases[group]))
    hits[True][f"worst {worst}"] = cases[worst]
    for is_random, title in ((True, "Random maps"), (False, "Maps that follow the outline")):
        print(f"{title} with p under 0.05")
        for group, found in sorted(hits[is_random].items()):
            print(f"  {group}: {np.mean(found):.1%} of {len(found):,}")
    print_speed(rng)


if __name__ == "__main__":
    main(*sys.argv[1:])
