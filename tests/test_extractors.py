import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import DATA, SHARED, real_files, section
from PIL import Image

from ovascope import OvascopeError
from ovascope.core.progress import finish
from ovascope.core.runtime import isolate_triton
from ovascope.features.encoder import Encoder
from ovascope.features.extractors import EXTRACTORS, Extractor, get_extractor
from ovascope.features.fast_inference import quick_copy, quick_dtype
from ovascope.features.networks import build_network, load_network
from ovascope.features.similarity import unit
from ovascope.features.weights import find_weights

isolate_triton()
PATCHES = np.stack([section(label)[0][512:768, 640:896] for label in ("HGSC", "CC", "MC")])
IMAGES = torch.randn(2, 3, 224, 224, generator=torch.Generator().manual_seed(0))


def shallow(name, **arguments):
    row = EXTRACTORS[name]
    return row.model_copy(update={"arguments": row.arguments | {"depth": 2} | arguments})


def randomised(network):
    torch.manual_seed(0)
    for parameter in network.parameters():
        parameter.data.add_(torch.randn_like(parameter), alpha=0.02)
    return network.eval()


@real_files
@pytest.mark.parametrize("name", ["uni", "phikon-v2", "ctranspath"])
def test_a_file_of_the_published_names_and_shapes_loads(tmp_path, name):
    keys = json.loads((SHARED / "keys" / f"{name}.json").read_text())
    state = {key: torch.full(shape, 0.01, dtype=torch.half) for key, shape in keys.items()}
    path = tmp_path / EXTRACTORS[name].file
    if name == "phikon-v2":
        safetensors.torch.save_file(state, path)
    else:
        torch.save({"model": state} if name == "ctranspath" else state, path)
    network = load_network(EXTRACTORS[name], path)
    path.unlink()
    assert all((parameter == 0.01 * torch.ones(1).half()).all() for parameter in network.parameters())
    assert network(IMAGES[:1]).shape == (1, EXTRACTORS[name].width)


@pytest.mark.parametrize(
    ("name", "parameters"),
    {
        "uni": 303_350_784,
        "phikon-v2": 303_350_784,
        "ctranspath": 27_520_038,
        "uni2-h": 681_394_176,
        "virchow": 631_229_184,
        "virchow2": 631_239_424,
        "h-optimus-0": 1_134_774_272,
        "phikon": 85_798_656,
        "lunit-vit-s": 21_665_664,
        "keep": 303_350_784 + 1_377_792,
    }.items(),
)
def test_architectures_have_the_published_size(name, parameters):
    with torch.device("meta"):
        assert sum(parameter.numel() for parameter in build_network(EXTRACTORS[name]).parameters()) == parameters


@pytest.mark.parametrize("name", ["uni", "uni2-h", "virchow", "virchow2", "h-optimus-0", "lunit-vit-s", "keep"])
def test_two_block_copies_load_and_pool_as_their_makers_do(tmp_path, name):
    row = shallow(name)
    made = randomised(build_network(row))
    state = {
        re.sub(r"(ls\d)\.gamma", r"\1.weight", k) if name == "keep" else k: v for k, v in made.state_dict().items()
    }
    torch.save(
        state | ({"text.any": torch.ones(1), "logit_scale": torch.ones(())} if name == "keep" else {}), tmp_path / "w"
    )
    with torch.no_grad():
        expected = made(IMAGES)
        if name.startswith("virchow"):
            expected = torch.cat([expected[:, 0], expected[:, 5 if name == "virchow2" else 1 :].mean(1)], 1)
        loaded = load_network(row, tmp_path / "w")
        assert expected.shape == (2, row.width) and torch.allclose(loaded(IMAGES), expected, atol=1e-5)
        assert torch.allclose(quick_copy(loaded, torch.device("cpu"), torch.float32)(IMAGES), expected, atol=1e-4)


def test_ctranspath_stage_numbers_are_shifted_only_in_the_old_layout(tmp_path):
    made = randomised(build_network(EXTRACTORS["ctranspath"]))
    old = {
        re.sub(r"(\d)\.downsample", lambda m: f"{int(m[1]) - 1}.downsample", k): v for k, v in made.state_dict().items()
    }
    for state in ({"model": old | {"layers.0.blocks.1.attn_mask": torch.ones(1)}}, made.state_dict()):
        torch.save(state, tmp_path / "w")
        loaded = load_network(EXTRACTORS["ctranspath"], tmp_path / "w")
        assert torch.equal(loaded(IMAGES), made(IMAGES))
    assert torch.allclose(quick_copy(loaded, torch.device("cpu"), torch.float32)(IMAGES), made(IMAGES), atol=1e-4)


def test_phikon_layout_against_transformers(tmp_path):
    from transformers import ViTConfig, ViTModel

    theirs = randomised(ViTModel(ViTConfig(num_hidden_layers=2, layer_norm_eps=1e-6)))
    theirs.save_pretrained(tmp_path)
    ours = load_network(shallow("phikon"), tmp_path / "model.safetensors")
    assert torch.allclose(ours(IMAGES), theirs(IMAGES).last_hidden_state[:, 0], atol=1e-4)


def test_dinov2_mapping_against_transformers_on_real_weights():
    from transformers import Dinov2Config, Dinov2Model

    weights = finish(find_weights(get_extractor("facebook/dinov2-small")))
    config = Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518, patch_size=14)
    theirs = Dinov2Model.from_pretrained(weights.path.parent, config=config).eval()
    with torch.no_grad():
        assert torch.allclose(
            load_network(weights.extractor, weights.path)(IMAGES), theirs(IMAGES).pooler_output, atol=1e-4
        )


@pytest.mark.parametrize("name", ["resnet18", "dinov2-small"])
def test_default_features_match_pillow_and_plain_single_precision(name):
    weights = finish(find_weights(EXTRACTORS[name]))
    tiles = sorted((DATA / "tiles").glob("*/*/*"))[::200] if DATA.is_dir() else []
    patches = np.stack([*PATCHES, *(np.asarray(Image.open(tile).convert("RGB").resize((256, 256))) for tile in tiles)])
    resized = np.stack([Image.fromarray(patch).resize((224, 224), Image.BICUBIC) for patch in patches]) / 255
    images = torch.tensor((resized - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).permute(0, 3, 1, 2).float()
    plain, encoder = load_network(weights.extractor, weights.path)(images).numpy(), Encoder(weights, "cpu")
    assert (unit(encoder(patches)) * unit(plain)).sum(axis=1).min() > 0.999
    assert encoder.quick is not None and encoder.dtype == quick_dtype(encoder.device)


@pytest.mark.parametrize("fault", ["raises", "strays", "overflows"])
def test_the_quick_path_gives_way_to_the_plain_one(tiny, fault):
    encoder = Encoder(tiny.weights, "cpu")
    encoder.quick = None
    expected = encoder(PATCHES)
    wrong = {
        "raises": lambda x: 1 / 0,
        "strays": lambda x: torch.rand(len(x), 96),
        "overflows": lambda x: torch.full((len(x), 96), 1e9),
    }
    encoder.quick = wrong[fault]
    assert np.array_equal(encoder(PATCHES), expected)


NO_MEMORY = [
    torch.OutOfMemoryError(),
    RuntimeError("MPS backend out of memory (MPS allocated: 8.9 GB, other allocations: 1 MB, max allowed: 9.07 GB)."),
    RuntimeError("Invalid buffer size: 12.00 GB"),
]


@pytest.mark.parametrize("error", NO_MEMORY)
def test_out_of_memory_goes_on_with_smaller_batches_and_a_failed_compile_with_none(tiny, monkeypatch, error):
    encoder = Encoder(tiny.weights, "cpu")
    expected, quick = encoder(PATCHES), encoder.quick

    def small_card(images):
        if len(images) > 1:
            raise error
        return quick(images)

    monkeypatch.setattr(torch, "compile", lambda *_, **__: lambda images: 1 / 0)
    encoder.quick = small_card
    for due in (float("inf"), 0):
        encoder._compile_due = due
        assert encoder(PATCHES) == pytest.approx(expected, rel=0.01, abs=1e-3)
    assert (encoder.batch_size, encoder.quick, encoder._compiled) == (1, small_card, None)


@pytest.mark.parametrize("error", NO_MEMORY)
@pytest.mark.parametrize("step", ["to", "__call__"])
def test_a_network_that_does_not_fit_names_the_cure(tiny, monkeypatch, error, step):
    def fail(*_, **__):
        raise error

    network = load_network(tiny.weights.extractor, tiny.weights.path)
    monkeypatch.setattr("ovascope.features.encoder.load_network", lambda *_: network)
    monkeypatch.setattr(type(network), step, fail)
    with pytest.raises(OvascopeError, match="--device cpu"):
        Encoder(tiny.weights, "cpu")(PATCHES)


def test_a_torch_that_cannot_compile_goes_on_without(tiny, monkeypatch):
    def refuse(*_, **__):
        raise RuntimeError("torch.compile is not supported on this Python")

    encoder = Encoder(tiny.weights, "cpu")
    expected, encoder._compile_due = encoder(PATCHES), -1
    monkeypatch.setattr(torch, "compile", refuse)
    assert np.array_equal(encoder(PATCHES), expected) and encoder.quick is not None


def test_threads_take_turns_on_a_gpu_even_with_different_encoders(tiny, monkeypatch):
    encoders, inside, crowds = [Encoder(tiny.weights, "meta") for _ in range(2)], [], []

    def encode(self, patches):
        inside.append(self)
        time.sleep(0.02)  # long enough for another to barge in
        crowds.append(len(inside))
        inside.remove(self)
        return np.zeros((len(patches), 96), np.float16)

    monkeypatch.setattr(Encoder, "_encode", encode)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda encoder: encoder(PATCHES), encoders * 2))
    assert crowds == [1] * 4


@pytest.mark.parametrize("change", ["missing", "extra", "code", "garbage"])
def test_loading_is_strict_and_runs_no_code(tmp_path, tiny, change):
    class Payload:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    state = safetensors.torch.load_file(tiny.weights.path)
    broken = {
        "missing": {k: v for k, v in state.items() if k != "bn1.weight"},
        "extra": state | {"more": torch.ones(1)},
        "code": Payload(),
    }
    torch.save(broken[change], tmp_path / "w") if change in broken else (tmp_path / "w").write_text(
        "<html>Sign in</html>"
    )
    with pytest.raises(OvascopeError, match="tensors"):
        load_network(tiny.weights.extractor, tmp_path / "w")
    assert not (tmp_path / "ran").exists()


def test_a_description_cannot_bring_other_weights(tmp_path):
    (tmp_path / "x.toml").write_text(
        'name = "x"\narchitecture = "resnet18"\nwidth = 512\narguments = { checkpoint_path = "a" }'
    )
    with pytest.raises(OvascopeError, match="checkpoint_path"):
        get_extractor(str(tmp_path / "x.toml"))


@pytest.mark.parametrize(("value", "verdict"), [(None, "works"), (0.0, "same features"), (float("nan"), "not finite")])
def test_doctor_catches_broken_extractors(ovascope, tiny, tmp_path, monkeypatch, value, verdict):
    monkeypatch.setattr("ovascope.cli.doctor._SCREEN_TEST", "")
    state = safetensors.torch.load_file(tiny.weights.path)
    if value is not None:
        state["conv1.0.weight"].fill_(value)
    safetensors.torch.save_file(state, tmp_path / "w")
    run = ovascope("doctor", "--extractor", "tiny", "--weights", tmp_path / "w")
    assert verdict in run.out.splitlines()[-1] and run.status == (value is not None)


@pytest.mark.parametrize("name", ["ctranspath", "virchow2", "keep"])
def test_the_quick_copy_is_the_same_function(name):
    row = EXTRACTORS[name]
    small = {} if name == "ctranspath" else {"depth": 2}
    torch.manual_seed(0)
    network = build_network(
        row.model_copy(update={"arguments": row.arguments | small | {"init_values": 1.0} if small else {}})
    )
    images, quick = torch.randn(2, 3, 224, 224), quick_copy(network.eval(), torch.device("cpu"), torch.float32)
    with torch.inference_mode():
        assert torch.allclose(quick(images), network(images), atol=1e-3)


def test_timms_own_swin_files_load_with_their_spare_tables(tmp_path):
    row = Extractor(name="swin", architecture="swin_tiny_patch4_window7_224", width=768)
    state = build_network(row).state_dict()
    spare = ("head.fc.weight", "layers.0.blocks.0.attn.relative_position_index", "layers.0.blocks.1.attn_mask")
    torch.save(state | dict.fromkeys(spare, torch.zeros(3)), tmp_path / "swin.pth")
    loaded = load_network(row, tmp_path / "swin.pth").state_dict()
    assert all(torch.equal(loaded[key], value) for key, value in state.items())
