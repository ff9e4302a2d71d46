"""What only a GPU runs, run here on the CPU."""

from functools import partial

import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import section, trident_file

from ovascope.batch.pool import Pool
from ovascope.core.progress import finish
from ovascope.features import encoder, fast_inference
from ovascope.features.extractors import get_extractor
from ovascope.features.networks import build_network
from ovascope.features.similarity import unit
from ovascope.features.weights import find_weights
from ovascope.models.aggregators import AGGREGATORS
from ovascope.training import loop
from ovascope.training.cross_validation import _workers_on_a_device
from ovascope.training.fits import BagFile, Fit
from ovascope.training.recipe import Training


def test_the_compiled_network_takes_whole_batches_in_half_precision(tiny, monkeypatch):
    patches = np.stack([section()[0][y : y + 256, 600:856] for y in range(0, 1000, 100)])
    plain, traced = encoder.Encoder(tiny.weights, "cpu")(patches), []

    def backend(graph, inputs):
        traced.append(graph)
        return graph.forward

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    monkeypatch.setattr(encoder, "quick_dtype", lambda device: torch.float16)
    monkeypatch.setattr(fast_inference, "has_onednn", lambda: False)
    quick = encoder.Encoder(tiny.weights, "cpu")
    quick._compile_due = -1
    assert (unit(quick(patches)) * unit(plain)).sum(axis=1).min() > 0.9999
    assert len(traced) == 1 and quick._compiled is not None  # in one piece, and not again for the short last batch


@pytest.mark.parametrize("name", AGGREGATORS)
def test_a_training_step_never_asks_for_a_value_and_so_never_waits_for_the_device(name):
    network = AGGREGATORS[name](16, 3).to("meta")  # whose tensors have none, and mix with no other device's
    logits, on_patches = network.train_on(torch.empty(9000, 16, device="meta"), 1)
    (loop.focal_loss(logits, 1, 0.5, 2) + (0 if on_patches is None else on_patches)).backward()
    assert all(parameter.grad is not None for parameter in network.parameters())


def small_fit(folder, name, size, settings):
    rng, examples = np.random.default_rng(0), []
    for number in range(4):
        path = trident_file(folder / f"{number}.h5", rng.normal(size=(size, 8)) + 3 * np.eye(8)[number % 2])
        examples.append((BagFile(path, None, path.name, path.name, size), number % 2))
    return Fit(name, 8, 2, False, settings, 0, examples, examples, [bag for bag, _ in examples], folder)


@pytest.mark.parametrize("name", AGGREGATORS)
def test_training_learns_in_half_precision(name, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "HALF_PRECISION_ON", ("cpu",))
    monkeypatch.setattr("ovascope.models.aggregators.has_onednn", lambda: False)
    settings = Training(epochs=25 if name == "max" else 8, learning_rate=1e-3)  # the scaler skips the first steps
    fit = small_fit(tmp_path, name, 520 if name == "max" else 20, settings)  # past its shortcut's start
    finish(loop.run_fit(fit, "cpu"))
    assert fit.scores[0].argmax(axis=1).tolist() == [0, 1, 0, 1]


def test_training_needs_no_foreach_kernels_which_apples_gpu_lacks(tmp_path, monkeypatch):
    for check in ("_device_has_foreach_support", "_has_foreach_support"):
        monkeypatch.setattr(f"torch.nn.utils.clip_grad.{check}", lambda *arguments: False)
    fit = small_fit(tmp_path, "mean", 20, Training(epochs=8, learning_rate=1e-3))
    finish(loop.run_fit(fit, "cpu"))
    assert fit.scores[0].argmax(axis=1).tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(("gpus", "workers", "on_each"), [("0", 4, 4), ("0,1", 3, 2), ("0,1", None, 1)])
def test_workers_share_half_of_their_gpus_memory(monkeypatch, gpus, workers, on_each):
    monkeypatch.setattr("ovascope.batch.pool.choose_device", lambda name: "cuda")
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (8000, 9000))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", gpus)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    sharing = _workers_on_a_device(Pool(workers=workers), 15)
    assert loop.bag_budget_bytes(torch.device("cuda"), sharing) == 4000 / on_each


@pytest.mark.parametrize("operation", ["_reorder_linear_weight", "_linear_pointwise"])
def test_a_torch_without_the_private_operations_gives_the_same_features(tmp_path, monkeypatch, operation):
    (tmp_path / "v.toml").write_text('name = "v"\narchitecture = "test_vit"\nwidth = 64\n[arguments]\nimg_size = 224')
    row = get_extractor(str(tmp_path / "v.toml"))
    safetensors.torch.save_file(build_network(row).state_dict(), tmp_path / "v.safetensors")
    weights = finish(find_weights(row, tmp_path / "v.safetensors"))
    patches = np.random.default_rng(0).integers(0, 255, (3, 256, 256, 3), np.uint8)
    monkeypatch.setattr(encoder, "quick_dtype", lambda device: torch.float32)
    expected = encoder.Encoder(weights, "cpu")(patches)

    def gone(*_):
        raise AttributeError(operation)

    monkeypatch.setattr(fast_inference, "has_onednn", lambda: True)
    monkeypatch.setattr(torch.ops.mkldnn, operation, gone)
    plain = encoder.Encoder(weights, "cpu")
    assert plain(patches) == pytest.approx(expected, abs=5e-3) and plain.quick is None
