"""Building an extractor's network and loading its weights, strictly."""

import pickle
from pathlib import Path

import safetensors.torch
import torch
from torch import nn

from ovascope.core.errors import WeightsError
from ovascope.core.files import head
from ovascope.core.triton import isolate_triton
from ovascope.features.extractors import Extractor
from ovascope.features.layouts import LAYOUTS, State


def build_network(extractor: Extractor) -> nn.Module:
    """The architecture alone, with random weights."""
    isolate_triton()
    import timm

    network = timm.create_model(extractor.architecture, pretrained=False, num_classes=0, **extractor.arguments)
    if extractor.layout == "ctranspath":
        network.get_submodule("patch_embed").proj = _convolutional_stem()
    return network.eval().requires_grad_(False)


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
    state = _read_state(path)
    network = build_network(extractor)
    try:
        network.load_state_dict(LAYOUTS[extractor.layout](state, network), strict=True)
    except (KeyError, RuntimeError) as error:
        detail = " ".join(str(error).split("\n", 1)[-1].split())[:120]
        raise WeightsError(
            f"{path.name} does not hold {extractor.name}'s tensors ({detail}...). "
            f"Give {extractor.file} from {extractor.repository or 'its makers'}."
        ) from error
    return network


def _read_state(path: Path) -> State:
    try:
        # By content, since Hugging Face's cache keeps files under their digests.
        if head(path, 9)[8:] == b"{":
            state = safetensors.torch.load_file(path)
        else:
            state = torch.load(path, map_location="cpu", weights_only=True)
        return dict(state.get("model", state))
    except (
        safetensors.SafetensorError,
        pickle.UnpicklingError,
        *(RuntimeError, EOFError, AttributeError, LookupError, ValueError),
    ) as error:
        raise WeightsError(
            f"{path.name} is not a whole file of plain tensors, so it was not loaded. Download it again."
        ) from error
