"""Ovascope's training against plain autograd on bags that are loaded for each step. Bags are of uneven size."""

import json
import time
from pathlib import Path
from unittest.mock import patch

import h5py
import numpy as np
import torch

from ovascope.core.progress import finish
from ovascope.features.devices import choose_device
from ovascope.models.aggregators import AGGREGATORS
from ovascope.training.fits import BagFile, Fit
from ovascope.training.loop import focal_loss, run_fit
from ovascope.training.recipe import Training

DEVICE = choose_device()
EPOCHS = 2 if DEVICE == "cpu" else 60
SIZES = (2000, 5000, 7864, 7864, 11_000, 14_000)


def plain_logits(network, bag):
    hidden = network.project(bag)
    if not hasattr(network, "second"):
        return (
            network.pool(hidden)[0]
            if hasattr(network, "gate")
            else network.last(network.drop(network.first(hidden.max(0).values).relu()))
        )
    top, rows = network.gate(hidden).topk(network.kept(len(bag)), dim=0)
    tokens = torch.cat([network.token, hidden[rows[:, 0]] * top.sigmoid()])[None]
    return network.classify(network.norm(network.second(network.first(tokens))[0, 0]))


def plain(name, examples):
    def load(file):
        with h5py.File(file.path) as stored:
            return torch.from_numpy(stored["features"][()]).to(DEVICE).float()

    network = AGGREGATORS[name](1024, 2).to(DEVICE)
    optimiser = torch.optim.Adam(network.parameters(), 1e-4, weight_decay=1e-4)
    for _ in range(EPOCHS):
        for file, target in examples:
            with torch.autocast("cuda", torch.float16, enabled=DEVICE == "cuda"):
                loss = focal_loss(plain_logits(network.train(), load(file)).float(), target, 1, 2)
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
            optimiser.step()
        with torch.no_grad():
            [plain_logits(network.eval(), load(file)).cpu() for file, _ in examples[:2]]


def seconds_a_step(work):
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) / EPOCHS / len(SIZES)


def compare(name, examples):
    fit = Fit(name, 1024, 2, False, Training(epochs=EPOCHS, patience=EPOCHS), 0, examples, examples[:2], [], Path())
    with patch("ovascope.models.aggregators.product", torch.nn.functional.linear):
        theirs = seconds_a_step(lambda: plain(name, examples))
    return seconds_a_step(lambda: finish(run_fit(fit))), theirs


if __name__ == "__main__":
    torch.set_num_threads(1)  # a core for each fold, on both sides
    torch.optim.Adam([torch.zeros(1)])  # its first use imports much
    examples = []
    for number, size in enumerate(SIZES):
        with h5py.File(path := Path(f"{number}.h5"), "w") as file:
            file["features"] = np.random.default_rng(number).normal(size=(size, 1024)).astype(np.float16)
        examples.append((BagFile(path, None, path.name, path.name, size), number % 2))
    print(json.dumps({"steps": {name: compare(name, examples) for name in ("max", "dtp-transmil", "abmil")}}))
