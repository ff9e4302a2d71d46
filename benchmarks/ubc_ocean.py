"""How long `ovascope ubc-ocean` takes: SLIDE FOLDER. SLIDE is a 20x scan, whose tissue fills a PNG of real size.

Our times are processor seconds; that of the plain load is by the clock, as it was on Kaggle.
The PNG and its mask take about 2 GB in FOLDER, and are made only if they are not there.
"""

import json
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path

import pyvips

from ovascope import open_slide

WIDTH, HEIGHT = 36_621, 43_071  # of the data set's image 61320, which is of the median size
BLOCK = 11_000  # wider than the 32 kB in which a PNG could find it repeated
SLIDES, GIGAPIXELS, MASKS = 513, 842, 152
# From the logs of github.com/Aviral1611/ovarian-subtype-mil, which ran on Kaggle: the time to load image 61320 at half
# its size, with a second image loading and the GPUs being fed beside it; and patches a second on one T4.
KAGGLE_LOAD_SECONDS, T4_RATES = 40.6, {"lunit-vit-s": 1212, "phikon-v2": 151}
WORKERS = 4
SECOND_THREAD_ADDS = (1, 0.3)  # Kaggle's four cores are two with hyper-threading: at best, and at worst


def oval(share: float) -> pyvips.Image:
    """It touches the image's edges at a `share` of 1."""
    from_centre = (pyvips.Image.xyz(WIDTH // 16 + 1, HEIGHT // 16 + 1) / [WIDTH / 32, HEIGHT / 32] - 1) ** 2
    return (from_centre[0] + from_centre[1] < share**2).zoom(16, 16).crop(0, 0, WIDTH, HEIGHT)


def write_inputs(scan: Path, image: Path, mask: Path) -> None:
    """An oval of tissue on black, as the data set has."""
    with open_slide(scan) as slide:
        block = slide.source.read(0, slide.width - BLOCK, slide.height // 3, BLOCK, BLOCK)
    tissue = pyvips.Image.new_from_array(block).replicate(WIDTH // BLOCK + 1, HEIGHT // BLOCK + 1)
    oval(0.8).ifthenelse(tissue.crop(0, 0, WIDTH, HEIGHT), 0).pngsave(str(image), compression=2, filter="paeth")
    (oval(0.5) & [255, 0, 0]).pngsave(str(mask), compression=2, filter="up")


def seconds(work: Callable[[], object], clock: Callable[[], float] = time.process_time) -> float:
    start = clock()
    work()
    return clock() - start


def load(image: Path) -> None:
    pyvips.Image.new_from_file(image, access="sequential").shrink(2, 2).numpy()


def measure(image: Path, mask: Path) -> dict[str, float]:
    import numpy as np

    from ovascope.batch.extracting import Extraction, find_specs
    from ovascope.cohort.record import SlideRecord
    from ovascope.core.progress import finish
    from ovascope.features.encoder import get_encoder
    from ovascope.features.extractors import get_extractor
    from ovascope.features.restaining import RESTAINED_PATCHES
    from ovascope.features.weights import find_weights
    from ovascope.training.recipe import load_recipe
    from ovascope.ubc_ocean.reading import read_image, trace_mask

    recipe, out = load_recipe("ubc-ocean"), image.parent / f"run-{time.time_ns()}"
    sample, record = recipe.sampling.patches_per_slide, SlideRecord(image, given_mpp=0.5)
    specs = finish(find_specs(["resnet18"], {}, recipe.tissue, recipe.magnification))
    encoder = get_encoder(finish(find_weights(get_extractor("resnet18"))), "cpu")
    image.touch()  # or its digest would be remembered
    encoder._encode = lambda patches: np.ones((len(patches), specs[0].width), np.float16)  # a GPU's work, added below
    extraction = Extraction(specs, {}, out, sample=sample)
    here = {
        "slide_less_network": seconds(lambda: finish(read_image(record, extraction, "cpu"))),
        "mask": seconds(lambda: finish(trace_mask(record, mask, out))),
        "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000,
        "load": seconds(lambda: load(image), time.perf_counter),
    }
    images, slower = GIGAPIXELS * 1e9 / (WIDTH * HEIGHT), KAGGLE_LOAD_SECONDS / here["load"]
    reading = images * (here["slide_less_network"] + here["mask"] * MASKS / SLIDES) * slower
    patches = SLIDES * (sample + RESTAINED_PATCHES)
    networks = patches * sum(1 / rate for rate in T4_RATES.values())  # a worker waits for its GPU
    hours = [(reading * 2 / (1 + gain) + networks) / WORKERS / 3600 for gain in SECOND_THREAD_ADDS]
    return here | {"kaggle_is_slower": slower, "kaggle_hours": hours}


if __name__ == "__main__":
    scan, folder = map(Path, sys.argv[1:])
    image, mask = folder / "image.png", folder / "mask.png"
    if not mask.is_file():
        folder.mkdir(parents=True, exist_ok=True)
        write_inputs(scan, image, mask)
    print(json.dumps(measure(image, mask) | {"file_gigabytes": image.stat().st_size / 1e9}))
