"""Commands that work on slides."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ovascope.cli import options
from ovascope.cli.console import close_batch, run, tell


def info(
    slide: Annotated[Path, Argument(help="A slide file.")],
    as_json: options.Json = False,
    mpp: options.Mpp = None,
    tissue: options.Tissue = None,
) -> None:
    """Print a slide's size, scale and number of tissue patches."""
    from ovascope.core.errors import ScaleError
    from ovascope.slides.opening import open_slide
    from ovascope.slides.tiling import NotBrightfieldError, find_patches, shortage, slide_notes
    from ovascope.slides.tissue import TissueRule

    with open_slide(slide, mpp) as opened:
        try:
            patches = len(run(find_patches(opened, TissueRule(tissue or "default"))))
            remark = shortage(opened, patches)
        except (ScaleError, NotBrightfieldError) as error:
            patches, remark = None, str(error)
        facts = {"name": opened.name, "width": opened.width, "height": opened.height, "mpp": opened.mpp}
        facts |= {"patches": patches, "levels": len(opened.source.levels)}
        notes = [*slide_notes(opened), *filter(None, [remark])]
    if as_json:
        print(json.dumps(facts | {"notes": notes}))
    else:
        print(*(f"{key}: {'unknown' if value is None else value}" for key, value in facts.items()), sep="\n")
        tell(notes)


def extract(
    slides: options.Slides,
    extractor: Annotated[list[str], Option(help="An extractor's name. Repeat it for several.")],
    out: options.Out,
    weights: options.WeightFiles = None,
    mpp: options.Mpp = None,
    tissue: options.Tissue = None,
    device: options.Device = "auto",
    scheduler: options.Scheduler = None,
    workers: options.Workers = None,
) -> None:
    """Write each slide's features to OUT/EXTRACTOR/SLIDE.h5."""
    from ovascope.batch.extracting import Extraction, extract_slides, find_specs
    from ovascope.batch.pool import Pool
    from ovascope.batch.turns import Failure
    from ovascope.features.extractors import get_extractor
    from ovascope.slides.opening import list_slides, slide_name
    from ovascope.slides.tissue import TissueRule

    paths, names = list_slides(slides), list(dict.fromkeys(get_extractor(name).name for name in extractor))
    files = options.weights_by_extractor(weights, names)
    extraction = Extraction(run(find_specs(names, files, TissueRule(tissue or "default"))), files, out.absolute())
    outcomes = run(extract_slides([(path, mpp) for path in paths], extraction, Pool(scheduler, device, workers)))
    for name, outcome in zip(map(slide_name, paths), outcomes, strict=True):
        if not isinstance(outcome, Failure):
            print(*(extraction.file(spec, name) for spec in extraction.specs), sep="\n")
            tell(f"{name}: {note}" for note in outcome)
    close_batch([outcome.message for outcome in outcomes if isinstance(outcome, Failure)], len(paths))


def predict(
    slides: options.Slides,
    model: Annotated[str, Option(help="A model's folder, or an installed model's name.")],
    out: options.Out,
    annotations: Annotated[
        Path | None,
        Option(help="An annotation file, or a folder of them. By default, the file beside each slide."),
    ] = None,
    features: Annotated[
        Path | None, Option(help="A feature file, or a folder of them, in place of extraction.")
    ] = None,
    weights: options.WeightFile = None,
    mpp: options.Mpp = None,
    device: options.Device = "auto",
    scheduler: options.Scheduler = None,
    workers: options.Workers = None,
) -> None:
    """Write each slide's report as JSON, PDF and HTML, and predictions.csv."""
    from ovascope.batch.pool import Pool
    from ovascope.batch.predicting import Request, predict_slides
    from ovascope.batch.turns import Failure
    from ovascope.models.files import load_model
    from ovascope.slides.opening import list_slides

    paths = list_slides(slides)
    annotations, features, weights = map(options.absolute, (annotations, features, weights))
    request = Request(load_model(model).location, out.absolute(), annotations, features, weights, mpp)
    outcomes = run(predict_slides(paths, request, Pool(scheduler, device, workers)))
    for row in outcomes:
        if not isinstance(row, Failure):
            reason = None if str(row["reason"]) in row["headline"].lower() else row["reason"]
            print(f"{row['slide']}\t{row['headline']}{f'. {reason}' if reason else ''}")
            tell([f"{row['slide']}: {row['notes']}"] if row["notes"] else [])
    close_batch([outcome.message for outcome in outcomes if isinstance(outcome, Failure)], len(paths))
