"""Times Ovascope beside its peers in one run, and prints the ratios.

Each measurement is a process of its own with an empty cache. Imports and loading the network are not counted,
on either side. The viewer's rows need a screen; use xvfb-run on a server.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

HERE = Path(__file__).parent


def measure(script: str, *arguments: object, python: str = sys.executable) -> dict:
    with tempfile.TemporaryDirectory() as home:
        folders = {
            "OVASCOPE_CACHE": f"{home}/cache",
            "OVASCOPE_DATA": f"{home}/data",
            "NAPARI_CONFIG": f"{home}/n.yaml",
        }
        command = [python, HERE / script, *map(str, arguments)]
        done = subprocess.run(command, cwd=home, env=os.environ | folders, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{script} {arguments} failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def row(what: str, ours: float, peer: str = "", theirs: float = 0, rate: bool = False) -> None:
    ratio = f"{peer} {theirs:.4g} | {ours / theirs if rate else theirs / ours:.2f}x" if peer else "|"
    print(f"| {what} | {ours:.4g} | {ratio} |", flush=True)


def extraction(options: argparse.Namespace) -> None:
    for name in options.extractor or ["ctranspath", "uni"]:
        for slide in options.small:
            ours = measure("extraction.py", "ovascope", name, slide)["rate"]
            for peer in options.peer or ["lazyslide"]:
                python = options.peers if peer.startswith("lazyslide") else sys.executable
                theirs = measure("extraction.py", peer, name, slide, python=python)["rate"]
                row(f"{name}, {slide.name}, patches/s", ours, peer, theirs, rate=True)
            if options.single:
                row(
                    "The same in single precision",
                    measure("extraction.py", "single", name, slide)["rate"],
                    peer,
                    theirs,
                    rate=True,
                )


def training(options: argparse.Namespace) -> None:
    for name, (ours, theirs) in measure("training.py").items():
        row(f"{name}, ms a step", 1000 * ours, "plain", 1000 * theirs)


def browsing(options: argparse.Namespace) -> None:
    ours = measure("browsing.py", "ovascope", options.large)
    theirs = measure("browsing.py", "napari-wsi", options.large, python=options.peers)
    for what in ours:
        row(f"{what}, ms", 1000 * ours[what], "napari-wsi", 1000 * theirs[what])


def viewer(options: argparse.Namespace) -> None:
    ours = measure("viewer.py", options.large, options.model, *filter(None, [options.annotations]))
    theirs = measure("extraction.py", "ovascope", ours.pop("extractor"), options.large)["rate"]
    row("Extraction in the viewer, patches/s", ours.pop("rate"), "outside it", theirs, rate=True)
    for what, value in ours.items():
        row(what, value)


def flat(options: argparse.Namespace) -> None:
    ours, theirs = (measure("flat.py", what, options.flat) for what in ("pyramid", "decode"))
    row(f"Pyramid of {ours['gigapixels']:.2g} Gpx, s", ours["seconds"], "decoding alone", theirs["seconds"])
    row("Its peak memory, MB", ours["megabytes"])


def peers_python() -> str:
    python = HERE.parent / ".venv-peers/bin/python"
    if not python.exists():
        venv.create(python.parents[1], with_pip=True)
        subprocess.run(
            [python, "-m", "pip", "install", "-q", "lazyslide", "napari-wsi", "napari[pyqt6]", "timm"], check=True
        )
    return str(python)


def main() -> None:
    def file(text: str) -> Path:
        return Path(text).resolve(strict=True)

    parts = {part.__name__: part for part in (extraction, training, browsing, viewer, flat)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", type=file, action="append", default=[], help="a slide to extract; may be repeated")
    parser.add_argument("--large", type=file, help="a slide of about 8,000 patches, for the viewer")
    parser.add_argument("--flat", type=file, help="a large PNG")
    parser.add_argument("--annotations", type=file, help="a file of many vertices, for the live numbers")
    parser.add_argument("--model", default="demo-resnet18", help="for the viewer; a name or an absolute path")
    parser.add_argument("--extractor", action="append")
    parser.add_argument("--peer", action="append", choices=["lazyslide", "dataloader"])
    parser.add_argument("--peers", help="a Python that has the peers; by default one is made in .venv-peers")
    parser.add_argument("--single", action="store_true", help="also time extraction without half precision")
    parser.add_argument("--only", action="append", choices=parts)
    options = parser.parse_args()
    options.peers = options.peers or peers_python()
    given = {"extraction": options.small, "training": True, "browsing": options.large, "viewer": options.large}
    print("| What | Ovascope | Peer | Times faster |\n|---|---|---|---|")
    for name in options.only or [name for name in parts if given.get(name, options.flat)]:
        parts[name](options)


if __name__ == "__main__":
    main()
