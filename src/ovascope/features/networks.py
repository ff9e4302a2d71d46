"""Building an extractor's network, and loading a published checkpoint into it, strictly."""

import math
import pickle
import re
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, cast

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from ovascope.core.errors import OvascopeError, WeightsError
from ovascope.core.files import head, printable
from ovascope.core.runtime import import_timm
from ovascope.features.extractors import EXTRACTORS, Extractor

State: TypeAlias = dict[str, Tensor]

_TRANSFORMERS_NAMES = [
    (r"^embeddings\.cls_token", "cls_token"),
    (r"^embeddings\.position_embeddings", "pos_embed"),
    (r"^embeddings\.patch_embeddings\.projection", "patch_embed.proj"),
    (r"^encoder\.layer\.", "blocks."),
    (r"attention\.output\.dense", "attn.proj"),
    (r"layernorm_before", "norm1"),
    (r"layernorm_after", "norm2"),
    (r"intermediate\.dense", "mlp.fc1"),
    (r"output\.dense", "mlp.fc2"),
    (r"layer_scale(\d)\.lambda1", r"ls\1.gamma"),
    (r"^layernorm\.", "norm."),
]


def build_network(extractor: Extractor) -> nn.Module:
    """The architecture alone, with its tensors named as the layout's mapping leaves them."""
    timm = import_timm()
    arguments: dict[str, Any] = dict(extractor.arguments)
    if extractor.swiglu:
        arguments |= {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": nn.SiLU}
    try:
        network = timm.create_model(extractor.architecture, pretrained=False, num_classes=0, **arguments)
    except (RuntimeError, TypeError) as error:
        raise OvascopeError(
            f"timm cannot build {extractor.name}: {error}. Mend its architecture or arguments."
        ) from error
    if extractor.layout == "ctranspath":
        network.get_submodule("patch_embed").proj = _convolutional_stem()
    if extractor.layout == "keep":
        wide, width = cast(int, network.num_features), extractor.width
        projection = nn.Sequential(nn.Linear(wide, width), nn.GELU(), nn.Linear(width, width))
        network = nn.Sequential(OrderedDict(visual=network, visual_head=projection, unit=_UnitLength()))
    return network


class _UnitLength(nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        return nn.functional.normalize(features.float(), dim=1)


class _ClassAndMean(nn.Module):
    """The class token, then the mean of the patch tokens. Register tokens are neither."""

    def __init__(self, transformer: Any) -> None:
        super().__init__()
        self.transformer = transformer

    def forward(self, images: Tensor) -> Tensor:
        tokens = self.transformer.forward_features(images)
        return torch.cat([tokens[:, 0], tokens[:, self.transformer.num_prefix_tokens :].mean(dim=1)], dim=1)


def _convolutional_stem() -> nn.Module:
    layers: list[nn.Module] = []
    for given, made in ((3, 12), (12, 24)):
        layers += [nn.Conv2d(given, made, 3, stride=2, padding=1, bias=False), nn.BatchNorm2d(made), nn.ReLU()]
    return nn.Sequential(*layers, nn.Conv2d(24, 96, 1))


def load_network(extractor: Extractor, path: Path) -> nn.Module:
    state = read_state(path)
    # Random initial weights take seconds for a large transformer. Other networks compute buffers as they are built.
    with torch.device("meta" if extractor.architecture.startswith("vit_") and extractor.name in EXTRACTORS else "cpu"):
        network = build_network(extractor)
    try:
        network.load_state_dict(LAYOUTS[extractor.layout](state, network), strict=True, assign=True)
    except (KeyError, RuntimeError) as error:
        detail = " ".join(str(error).split("\n", 1)[-1].split())[:120]
        raise WeightsError(
            f"{path.name} does not hold {extractor.name}'s tensors ({detail}...). "
            f"Give {extractor.file} from {extractor.repository or 'its makers'}."
        ) from error
    network = _ClassAndMean(network) if extractor.pooling == "class+mean" else network
    return network.float().eval().requires_grad_(False)


def read_state(path: Path) -> State:
    try:
        # By content, since Hugging Face's cache keeps files under their digests.
        if head(path, 9)[8:] != b"{":
            state = torch.load(path, map_location="cpu", weights_only=True)
        elif printable(str(path)) == str(path):
            state = safetensors.torch.load_file(path)
        else:  # safetensors maps a file only if its path is UTF-8
            state = safetensors.torch.load(path.read_bytes())
        return dict(state.get("model", state))
    except (
        safetensors.SafetensorError,
        pickle.UnpicklingError,
        *(RuntimeError, EOFError, AttributeError, LookupError, ValueError),
    ) as error:
        raise WeightsError(
            f"{path.name} is not a whole file of plain tensors, so it was not loaded. Download it again."
        ) from error


def _from_timm(state: State, network: nn.Module) -> State:
    """Less the ImageNet classifier, which features do not pass through."""
    head = getattr(network, "pretrained_cfg", {}).get("classifier")
    if type(network).__name__ == "SwinTransformer":
        state = _from_swin(state, network)
    return {key: value for key, value in state.items() if key not in (f"{head}.weight", f"{head}.bias")}


def _from_transformers(state: State, network: nn.Module) -> State:
    renamed = {}
    for key, value in state.items():
        for pattern, name in _TRANSFORMERS_NAMES:
            key = re.sub(pattern, name, key)
        renamed[key] = value
    for unused in ("embeddings.mask_token", "pooler.dense.weight", "pooler.dense.bias"):
        renamed.pop(unused, None)
    for key in [key for key in renamed if ".attention.attention.query." in key]:
        parts = [renamed.pop(key.replace("query", part)) for part in ("query", "key", "value")]
        renamed[key.replace("attention.attention.query", "attn.qkv")] = torch.cat(parts)
    renamed["pos_embed"] = _regrid(renamed["pos_embed"], network.get_parameter("pos_embed").shape[1])
    return renamed


def _regrid(positions: Tensor, tokens: int) -> Tensor:
    """Resample as transformers does: bicubic without antialiasing. timm's default differs."""
    old, new = math.isqrt(positions.shape[1] - 1), math.isqrt(tokens - 1)
    if old == new:
        return positions
    grid = positions[:, 1:].unflatten(1, (old, old)).permute(0, 3, 1, 2)
    grid = functional.interpolate(grid, (new, new), mode="bicubic", antialias=False)
    return torch.cat([positions[:, :1], grid.flatten(2).transpose(1, 2)], dim=1)


def _from_swin(state: State, network: nn.Module) -> State:
    """Old Swin code merged patches at the end of a stage; timm now does so at the start of the next.

    Files of either kind hold tables that timm computes for itself.
    """
    shift = int("layers.0.downsample.reduction.weight" in state)
    return {
        re.sub(r"^layers\.(\d)\.downsample", lambda m: f"layers.{int(m[1]) + shift}.downsample", key): value
        for key, value in state.items()
        if not key.endswith(("relative_position_index", "attn_mask"))
    }


def _from_keep(state: State, network: nn.Module) -> State:
    """The image side. One copy of the file calls LayerScale's tensors `weight`, and timm calls them `gamma`."""
    return {
        re.sub(r"\.(ls[12])\.weight$", r".\1.gamma", key): value
        for key, value in state.items()
        if not key.startswith(("text.", "logit_scale"))
    }


LAYOUTS: dict[str, Callable[[State, nn.Module], State]] = {
    "timm": _from_timm,
    "transformers": _from_transformers,
    "keep": _from_keep,
    "ctranspath": _from_swin,
}
