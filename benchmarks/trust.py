"""How far a model's calls can be trusted: MODEL TEST_FOLDER.

TEST_FOLDER has small slides, their outlines and a labels.csv. Blurred, magnified and drawn slides are made from them.
"""

import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import tifffile
from sklearn.metrics import balanced_accuracy_score

import ovascope
from ovascope.cohort.labels import read_labels
from ovascope.demo.slides import LOOKS, draw_section
from ovascope.models.scheme import Calibration


def altered(result, number):
    slide = result.slide
    pixels, y, x = slide.source.read(0, 0, 0, slide.width, slide.height), slide.height // 2, slide.width // 2
    yield "blurred (sigma 1.5 µm)", cv2.GaussianBlur(pixels, (0, 0), 3)
    yield (
        "magnified four times",
        cv2.resize(pixels[y - 160 : y + 160, x - 192 : x + 192], None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC),
    )
    yield "synthetic", draw_section(list(LOOKS)[number % 5], 1792, 1536, number)[0]


def calibration_error(model, pairs):
    """Expected calibration error of the likeliest class, in five bins of equal size."""
    shares = [(model.predict(result.bag).probabilities, label) for result, label in pairs]
    rows = np.array(sorted((max(p.values()), max(p, key=p.get) == label) for p, label in shares if p))
    return sum(abs((part[:, 0] - part[:, 1]).sum()) for part in np.array_split(rows, 5)) / len(rows)


def report(what, flags):
    print(f"{what}: {sum(flags)} of {len(flags)}", flush=True)


def main(name, folder):
    model, folder = ovascope.load_model(name), Path(folder)
    rows = read_labels(folder / "labels.csv").rows
    pairs = [(ovascope.analyse(folder / f"{row.slide}.svs", model), row.label) for row in rows]
    ill = [(result, label) for result, label in pairs if label != "normal"]
    report(
        "Healthy slides with no carcinoma found",
        [r.prediction.decision.tumour_free for r, label in pairs if label == "normal"],
    )
    truth, calls = zip(*((label, str(result.call)) for result, label in ill), strict=True)
    print(f"Balanced accuracy: {balanced_accuracy_score(truth, calls):.2f}")
    first = [result for result, label in ill if label == model.manifest.scheme.classes[0]]
    report("Slides of the first class that are called so", [r.call == model.manifest.scheme.classes[0] for r in first])
    outlined = [r.annotated(ovascope.read_annotations(r.slide.path.with_suffix(".geojson"), r.slide)) for r in first]
    print(f"Their median Stage 1 NAAR: {np.median([result.quick_alignment[0].naar for result in outlined]):.2f}")
    report("Other slides with no carcinoma found", [r.prediction.decision.tumour_free for r, _ in ill])
    report("No call", [r.call is None and not r.prediction.decision.tumour_free for r, _ in pairs])
    report("Wrong calls that are flagged", [bool(r.doubts) for r, label in ill if r.call not in (label, None)])
    report("Right calls that are flagged", [bool(r.doubts) for r, label in ill if r.call == label])
    after, manifest = calibration_error(model, ill), model.manifest
    raw = [Calibration(offset=np.mean(manifest.thresholds)), Calibration()]
    model.manifest = manifest.model_copy(update={"calibrations": raw})
    print(f"Calibration error: {calibration_error(model, ill):.3f} before, {after:.3f} after")
    model.manifest, refused = manifest, {}
    with tempfile.TemporaryDirectory() as scratch:
        for number, (result, _) in enumerate(ill[:20]):
            for kind, pixels in altered(result, number):
                tifffile.imwrite(path := Path(scratch, "a.tif"), pixels, tile=(256, 256), compression="jpeg")
                with ovascope.open_slide(path, 0.5) as slide:
                    refused.setdefault(kind, []).append("unlike" in (ovascope.analyse(slide, model).reason or ""))
    for kind, flags in refused.items():
        report(f"No call when {kind}", flags)


if __name__ == "__main__":
    main(*sys.argv[1:])
