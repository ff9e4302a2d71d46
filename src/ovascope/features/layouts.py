"""From the tensor names in a published checkpoint to timm's."""

import math
import re
from collections.abc import Callable
from typing import TypeAlias

import torch
from torch import Tensor, nn
from torch.nn import functional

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
