"""Kills at seeded random moments. KILLS=50 scripts/test tests/test_kills.py is the long version."""

import json
import multiprocessing
import os
import random
import shutil
import time
from pathlib import Path

import pytest
from helpers import CLASSES, drawn_slide, feature_cohort, section
from PIL import Image

from ovascope import open_slide
from ovascope.workspace.store import Workspace

KILLS = int(os.environ.get("KILLS", 2))


@pytest.fixture
def start():
    """Starts one of `victims`' functions in a process that has its imports behind it."""
    context = multiprocessing.get_context("forkserver" if os.name == "posix" else "spawn")
    context.set_forkserver_preload(
        ["torch", "timm", "distributed", "ovascope.training.train", "ovascope.training.loop"]
    )
    from victims import run

    def start(name, *arguments):
        process = context.Process(target=run, args=(dict(os.environ), name, *arguments))
        process.start()
        return process

    return start


def kill_after(process, seconds):
    """Whether it was the kill that ended the process."""
    process.join(seconds)
    process.kill()
    process.join()
    assert process.exitcode <= 0  # above that, it failed by itself
    return process.exitcode < 0


@pytest.mark.parametrize("work", ["extraction", "pyramid", "training"])
def test_the_next_run_ends_with_the_same_result(start, tmp_path, own_folders, work):
    source = {
        "extraction": lambda: drawn_slide(tmp_path / "a.svs", size=(4608, 3584)),
        "pyramid": lambda: (
            Image.fromarray(section("HGSC", 4608, 3584, 100)[0]).save(tmp_path / "a.png", compress_level=1)
            or tmp_path / "a.png"
        ),
        "training": lambda: feature_cohort(tmp_path, CLASSES * 4),
    }[work]()
    out, rng = tmp_path / "out", random.Random(0)

    def finished():
        (process := start(work, source, out)).join()
        assert process.exitcode == 0
        content = {path.name: path.read_bytes() for path in out.glob("[!.]*")}
        shutil.rmtree(out), shutil.rmtree(own_folders / "cache")
        return content

    expected, began = finished(), time.monotonic()
    assert finished() == expected != {}
    whole = time.monotonic() - began
    for _ in range(KILLS):
        delay = rng.uniform(0.2, 1) * whole
        while not kill_after(start(work, source, out), delay):  # it was done first, which proves nothing
            shutil.rmtree(out), shutil.rmtree(own_folders / "cache")
            delay *= 0.7
        assert finished() == expected


def test_every_edit_that_was_made_is_there_after_a_kill(start, slide, tmp_path):
    rng, name, made = random.Random(0), open_slide(slide).fingerprint, Path(tmp_path / "made.json")
    for _ in range(KILLS):
        made.unlink(missing_ok=True)
        process = start("saving", name, made)
        while not made.exists():
            assert process.is_alive()
            time.sleep(0.01)
        assert kill_after(process, rng.uniform(0, 0.2))
        assert len(Workspace().regions(name)) - json.loads(made.read_text()) in (0, 1)
