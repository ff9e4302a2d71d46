"""The default recipe beside the paper's, through the `train` command: TRAIN.csv ELSEWHERE.csv FEATURES [OPTION...]."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from sklearn.metrics import balanced_accuracy_score

import ovascope
from ovascope.cohort.labels import read_labels
from ovascope.features.imported import read_bag

RECIPES = {"default": [], "paper": ["--recipe", "paper"]}


def processor_seconds():
    return os.times().children_user + os.times().children_system


def main(table, elsewhere, features, *options):
    rows = read_labels(Path(elsewhere)).rows
    files = {path.stem: path for path in Path(features).iterdir()}
    bags = [read_bag(files[row.slide], None) for row in rows]
    print("| Recipe | Processor seconds | Balanced accuracy, out of fold | Elsewhere |")
    for name, recipe in RECIPES.items():
        with tempfile.TemporaryDirectory() as out:
            # With one worker, all the work is done in the process whose time is counted.
            arguments = [table, "--features", features, "--extractor", "given", "--workers", "1", "--out", f"{out}/m"]
            before = processor_seconds()
            subprocess.run(
                [sys.executable, "-m", "ovascope", "train", *arguments, *recipe, *options],
                check=True,
                capture_output=True,
            )
            seconds = processor_seconds() - before
            model = ovascope.load_model(f"{out}/m")
            there = balanced_accuracy_score([row.label for row in rows], [model.predict(bag).call for bag in bags])
        print(
            f"| {name} | {seconds:.1f} | {model.manifest.performance.balanced_accuracy:.3f} | {there:.3f} |", flush=True
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
