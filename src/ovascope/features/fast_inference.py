"""A quicker copy of a network, with the same features to within rounding."""

import copy
import itertools
from typing import Any

import psutil
import torch
from torch import Tensor, nn
from torch.nn import functional

from ovascope.features.devices import has_bfloat16, has_onednn


def quick_dtype(device: torch.device) -> torch.dtype:
    if device.type != "cpu":
        return torch.float16
    return torch.bfloat16 if has_bfloat16() else torch.float32


def quick_copy(network: nn.Module, device: torch.device, dtype: torch.dtype) -> nn.Module:
    """Matrices are in `dtype`, while norms and a transformer's residual stream stay in single precision.

    In float16 it must run under autocast. In bfloat16 the layers convert for themselves, which keeps attention exact.
    """
    shared = {id(parameter): nn.Parameter(parameter.data, False) for parameter in network.parameters()}
    quick = copy.deepcopy(network, shared)
    for module in list(quick.modules()):
        _fold_batch_norms(module)
        _shorten_last_block(module)
    room = psutil.virtual_memory().available > 2 * sum(parameter.nbytes for parameter in network.parameters())
    if device.type == "cpu" and has_onednn() and room:  # packed matrices are a second copy
        _fit_to_cpu(quick, dtype)
    if dtype == torch.float16:
        for module in quick.modules():
            if isinstance(module, nn.Linear | nn.Conv2d):
                module.half()
    return quick.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def _fold_batch_norms(module: nn.Module) -> None:
    """In ResNets and the CTransPath stem, a norm that follows a convolution becomes part of it."""
    if type(module).__name__ in ("Sequential", "ResNet", "BasicBlock", "Bottleneck"):
        children = list(module.named_children())
        for (name, layer), (norm_name, norm) in itertools.pairwise(children):
            if type(layer) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                setattr(module, name, nn.utils.fuse_conv_bn_eval(layer, norm))
                setattr(module, norm_name, nn.Identity())


def _fit_to_cpu(network: nn.Module, dtype: torch.dtype) -> None:
    from timm.layers import GELU, Mlp
    from timm.models.resnet import ResNet
    from timm.models.swin_transformer import WindowAttention

    for module in list(network.modules()):
        if type(module) is WindowAttention:  # timm leaves Swin's attention unfused unless it is asked
            vars(module)["fused_attn"] = True
        fused = type(module) is Mlp and (type(module.act) is GELU or repr(module.act) == repr(nn.GELU()))
        for name, layer in list(module.named_children()):
            if type(layer) is nn.Linear:
                setattr(module, name, _PackedLinear(layer, dtype, gelu := fused and name == "fc1"))
                if gelu:
                    module.act = nn.Identity()
    if dtype == torch.bfloat16 and type(network) is ResNet:
        _stages_in_bfloat16(network)


def _stages_in_bfloat16(resnet: Any) -> None:
    """Not the stem: it takes small differences of bright pixels, where rounding costs most."""
    for stage in (resnet.layer1, resnet.layer2, resnet.layer3, resnet.layer4):
        stage.bfloat16()
    resnet.layer1.register_forward_pre_hook(lambda _, given: given[0].bfloat16())
    resnet.layer4.register_forward_hook(lambda _, given, made: made.float())


def _shorten_last_block(module: nn.Module) -> None:
    from timm.models.vision_transformer import Block, VisionTransformer

    if type(module) is VisionTransformer and module.global_pool == "token" and type(module.blocks[-1]) is Block:
        module.blocks[-1] = _ClassTokenOnly(module.blocks[-1])


class _ClassTokenOnly(nn.Module):
    """A transformer block for the first token alone, since nothing reads the others after it."""

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        self.block = block

    def forward(self, tokens: Tensor, **_: object) -> Tensor:
        block: Any = self.block
        attention = block.attn
        qkv = attention.qkv(block.norm1(tokens)).unflatten(2, (3, attention.num_heads, -1))
        query, key, value = qkv.permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(attention.q_norm(query[:, :, :1]), attention.k_norm(key), value)
        first = tokens[:, :1] + block.ls1(attention.proj(attention.norm(mixed.transpose(1, 2).flatten(2))))
        return first + block.ls2(block.mlp(block.norm2(first)))


class _PackedLinear(nn.Module):
    """A linear layer whose matrix is laid out for oneDNN once, not at every call, as torch's compiler does it."""

    def __init__(self, layer: nn.Linear, dtype: torch.dtype, gelu: bool) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias  # some architectures read the weight themselves
        self._matrix = torch.ops.mkldnn._reorder_linear_weight(layer.weight.to(dtype), 1024)
        self._out = dtype if gelu else torch.float32  # only another matrix follows the activation
        self._then: tuple[str, list[float], str] = ("gelu", [], "none") if gelu else ("none", [], "")

    def forward(self, values: Tensor) -> Tensor:
        product = torch.ops.mkldnn._linear_pointwise(
            values.to(self._matrix.dtype), self._matrix, self.bias, *self._then
        )
        return product.to(self._out)
