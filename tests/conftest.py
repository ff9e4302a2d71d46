import os
import shutil
import tempfile
from types import SimpleNamespace

import pytest
from helpers import CLASSES, drawn_slide, write_table
from hypothesis import settings

from ovascope.batch.pool import Pool
from ovascope.cli.main import main
from ovascope.core.progress import finish

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
os.environ["NAPARI_CONFIG"] = f"{tempfile.mkdtemp()}/settings.yaml"


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A user's own extractor: a very small network with seeded weights, so that most tests need no download."""
    import safetensors.torch
    import torch

    from ovascope.features.extractors import get_extractor
    from ovascope.features.networks import build_network
    from ovascope.features.weights import find_weights

    folder = tmp_path_factory.mktemp("tiny")
    (folder / "tiny.toml").write_text('name = "tiny"\narchitecture = "test_resnet"\nwidth = 96\n')
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OVASCOPE_DATA", str(folder / "data"))
        patch.setenv("OVASCOPE_CACHE", str(folder / "cache"))
        row = get_extractor(str(folder / "tiny.toml"))
        torch.manual_seed(0)
        safetensors.torch.save_file(build_network(row).state_dict(), folder / "tiny.safetensors")
        weights = finish(find_weights(row, folder / "tiny.safetensors"))
    return SimpleNamespace(data=folder / "data", weights=weights, spec=weights.spec("default"))


@pytest.fixture(autouse=True)
def own_folders(tiny, tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("home")
    shutil.copytree(tiny.data, home / "data")
    monkeypatch.setenv("OVASCOPE_DATA", str(home / "data"))
    monkeypatch.setenv("OVASCOPE_CACHE", str(home / "cache"))
    monkeypatch.delenv("OVASCOPE_DEBUG", raising=False)
    return home


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    rows = [(f"case-{number:02}", label) for number, label in enumerate(CLASSES * 6)]
    for seed, (name, label) in enumerate(rows):
        drawn_slide(folder / f"{name}.svs", label, seed, outline=True)
    write_table(folder / "labels.csv", rows)
    return folder


@pytest.fixture(scope="session")
def trained(cohort, tiny, tmp_path_factory):
    """Makes a model of the cohort with the given aggregator, once."""
    from ovascope.cohort.cohort import Sources
    from ovascope.cohort.labels import read_labels
    from ovascope.training.recipe import load_recipe
    from ovascope.training.train import train_model

    folder = tmp_path_factory.mktemp("models")

    def make(aggregator, method="paper"):
        out = folder / (aggregator if method == "paper" else method)
        if not out.exists():
            kind = {"extractors": ["tiny"], "aggregators": [aggregator], "strategies": ["cascade"], "methods": [method]}
            brisk = {"epochs": 40, "learning_rate": 2e-3} if method == "paper" else {}
            labels = read_labels(cohort / "labels.csv")
            finish(train_model(labels, Sources(cohort), load_recipe(**kind, **brisk, folds=3), out, Pool(workers=1)))
        return out

    return make


@pytest.fixture
def model(trained):
    return trained("max")


@pytest.fixture
def sampled_model(trained):
    return trained("max", "sampled")


@pytest.fixture
def slide(tmp_path):
    return drawn_slide(tmp_path / "slides" / "new.svs")


@pytest.fixture
def ovascope(capsys):
    """Runs a command as the shell would."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as end:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert "Traceback" not in err and "Unexpected" not in err
        return SimpleNamespace(status=end.value.code, out=out, err=err)

    return run


_NETWORK_GUARD = """
import os, socket, sys

def note(what):
    with open(os.environ["NETWORK_LOG"], "a") as log:
        print(what, file=log)

def watch(event, details):
    if event in ("socket.connect", "socket.sendto", "socket.bind") and details[0].family != socket.AF_UNIX:
        if details[1][0] not in ("127.0.0.1", "::1"):
            note(details[1])
            raise OSError("only loopback is allowed")
        if event != "socket.bind":
            note("loopback")

note("watching")
sys.addaudithook(watch)
"""


@pytest.fixture
def network_log(tmp_path_factory, monkeypatch):
    """Python processes that start from now on can use only loopback, and log each attempt here."""
    folder = tmp_path_factory.mktemp("guard")
    (folder / "sitecustomize.py").write_text(_NETWORK_GUARD)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    monkeypatch.setenv("NETWORK_LOG", str(folder / "log"))
    return folder / "log"
