"""Work for test_kills.py to interrupt."""

import hashlib
import os

from helpers import box

from ovascope import open_slide
from ovascope.annotations.regions import Annotations
from ovascope.batch.pool import Pool
from ovascope.core.files import write_json
from ovascope.core.progress import finish
from ovascope.workspace.store import Workspace


def run(environment, name, *arguments):
    os.environ.update(environment)
    globals()[name](*arguments)


def extraction(path, out):
    from ovascope.batch.extracting import find_specs
    from ovascope.features import extraction

    extraction._SAVE_EVERY_SECONDS = 0.02
    (bag,) = finish(extraction.extract(open_slide(path), finish(find_specs(["tiny"], {}, "default"))))
    write_json(out / "features.json", bag.features.tolist())


def pyramid(path, out):
    from ovascope.slides.pyramid import build_pyramid, needs_pyramid

    slide = open_slide(path)
    source = (finish(build_pyramid(slide)) if needs_pyramid(slide) else slide).source
    levels = [source.read(number, 0, 0, width, height) for number, (width, height, _) in enumerate(source.levels)]
    write_json(out / "levels.json", [hashlib.sha256(level.tobytes()).hexdigest() for level in levels])


def training(table, out):
    from ovascope.cohort.cohort import Sources
    from ovascope.cohort.labels import read_labels
    from ovascope.training.recipe import load_recipe
    from ovascope.training.train import train_model

    recipe = load_recipe(extractors=["a"], aggregators=["max"], strategies=["cascade"], folds=3, epochs=8)
    finish(train_model(read_labels(table), Sources(features=table.parent), recipe, out, Pool(workers=1)))


def saving(slide, made):
    from ovascope.viewer.state.annotation_history import AnnotationHistory

    history = AnnotationHistory(Workspace(), slide, Annotations(tuple(Workspace().regions(slide))))
    for _ in range(10_000):
        history.edit([*history.annotations, box(0, 0, 9, 9)])
        history.save()
        write_json(made, len(history.annotations))
