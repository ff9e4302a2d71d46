"""Building an extractor's network and loading its weights, strictly."""

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any, cast

import safetensors.torch
import torch
from torch import Tensor, nn

from ovascope.core.errors import OvascopeError, WeightsError
from ovascope.core.files import head, printable
from ovascope.core.triton import import_timm
from ovascope.features.extractors import EXTRACTORS, Extractor
from ovascope.features.layouts import LAYOUTS, State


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
        layers += [
            nn.Conv2d(given, made, 3, stride=2, padding=1, bias=False),
            nn.BatchNorm2d(made),
            nn.ReLU(),
        ]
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
