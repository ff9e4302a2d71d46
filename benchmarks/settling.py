"""Accuracy on large mosaics, and how soon and how well a call settles: MODEL TILES [SEED].

TILES has a folder of tile images for each of the model's classes, and one named healthy. Each tile is extracted once
in each of its eight orientations, and the mosaics are laid out from those features, since a hundred slides of 3,000
patches would otherwise take hours.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from sklearn.metrics import recall_score

import ovascope
from ovascope.analysis.doubts import decide, settle
from ovascope.analysis.pacing import checkpoint
from ovascope.features.order import first_patches
from ovascope.slides.patches import Patches

SIDE, PX = 55, 256  # 3,025 patches
COHORTS = ((100, 30, 60), (40, 45, 45), (40, 10, 10), (20, 3, 3))  # slides, and their lesions' least and most per cent


def features_of(folder, model):
    tiles = [np.asarray(Image.open(file).convert("RGB").resize((PX, PX))) for file in sorted(folder.iterdir())]
    rows = [[np.rot90(side, turns) for side in (tile, tile[::-1]) for turns in range(4)] for tile in tiles]
    pixels = np.pad(np.vstack([np.hstack(row) for row in rows]), ((0, 0), (0, 4 * PX), (0, 0)), constant_values=244)
    with tempfile.TemporaryDirectory() as scratch:
        tifffile.imwrite(path := Path(scratch, "a.tif"), pixels, tile=(PX, PX), compression="jpeg")
        with ovascope.open_slide(path, 0.5) as slide:
            return ovascope.analyse(slide, model).bag


def mosaic(lesion, healthy, share, rng):
    cells = np.argwhere(np.ones((SIDE, SIDE)))[:, ::-1]
    from_focus = np.linalg.norm(cells - rng.choice(cells), axis=1)
    inside = from_focus.argsort().argsort() < share * len(cells)
    features = np.where(
        inside[:, None], rng.choice(lesion.features, len(cells)), rng.choice(healthy.features, len(cells))
    )
    return replace(lesion, features=features, patches=Patches(cells * PX, PX))


def settled(model, bag):
    """None if only the whole slide would do."""
    for count in sorted({checkpoint(read, len(bag)) for read in range(len(bag))}):
        decision = settle(model, bag.only(first_patches(bag.patches, count)), len(bag))
        if decision.settled_from:
            return decision
    return None


def misleads(decision, label):
    """That there is no carcinoma is a wrong answer too."""
    return (decision.tumour_free or decision.call not in (label, None)) and not decision.doubts


def main(name, tiles, seed=0):
    model, rng = ovascope.load_model(name), np.random.default_rng(int(seed))
    classes = model.manifest.scheme.classes
    bags = {label: features_of(Path(tiles, label), model) for label in (*classes, "healthy")}
    print("| Lesion | Balanced accuracy | Wrong, no doubt | Settled early | Same call | Same doubts | Median patches |")
    for count, least, most in COHORTS:
        truth = [classes[number % len(classes)] for number in range(count)]
        slides = [mosaic(bags[label], bags["healthy"], rng.uniform(least, most) / 100, rng) for label in truth]
        full = [decide(model, bag, model.predict(bag)) for bag in slides]
        early = [settled(model, bag) for bag in slides]
        pairs = [(first, last) for first, last in zip(early, full, strict=True) if first]
        figures = [
            f"{recall_score(truth, [str(one.call) for one in full], labels=classes, average='macro'):.2f}",
            sum(misleads(one, label) for one, label in zip(full, truth, strict=True)),
            f"{len(pairs)} of {count}",
            sum(first.call == last.call for first, last in pairs),
            sum(first.gist == last.gist for first, last in pairs),
            f"{np.median([one.settled_from if one else SIDE**2 for one in early]):.0f}",
        ]
        print(f"| {least} to {most}% | {' | '.join(map(str, figures))} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
