"""Patches in, feature vectors out."""

import threading

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from ovascope.core.errors import OvascopeError
from ovascope.core.memory import reuse_freed_memory
from ovascope.features.devices import choose_device
from ovascope.features.networks import load_network
from ovascope.features.weights import Weights

INPUT_PX = 224


class Encoder:
    def __init__(self, weights: Weights, device: str) -> None:
        reuse_freed_memory()
        self.extractor = row = weights.extractor
        self.device = torch.device(device)
        # Large batches fall out of a CPU's cache and run slower.
        self.batch_size = {"cuda": 128, "mps": 32}.get(self.device.type, 8)
        self._network = load_network(row, weights.path).to(self.device)
        self._mean, self._std = (255 * torch.tensor(v, device=device).view(3, 1, 1) for v in (row.mean, row.std))

    @torch.inference_mode()
    def __call__(self, patches: NDArray[np.uint8]) -> NDArray[np.float16]:
        images = self._prepare(torch.from_numpy(patches).to(self.device))
        with torch.autocast("cuda", torch.float16, enabled=self.device.type == "cuda"):
            features = self._network(images).half()
        if not features.isfinite().all():  # half precision can overflow on the way
            features = self._network(images).half()
        if not features.isfinite().all():
            raise OvascopeError(f"{self.extractor.name} gave features that are not finite. Check its weights.")
        return features.cpu().numpy()

    def _prepare(self, patches: torch.Tensor) -> torch.Tensor:
        images = patches.permute(0, 3, 1, 2)
        if self.device.type != "cpu":  # only the CPU resizes bytes
            images = images.float()
        images = functional.interpolate(images, INPUT_PX, mode=self.extractor.resize, antialias=True)
        return (images.float().clamp(0, 255) - self._mean) / self._std


_loaded: dict[tuple[str, str, str], Encoder] = {}
_loading = threading.Lock()
_MOST_LOADED = 4


def get_encoder(weights: Weights, device: str = "auto") -> Encoder:
    """The last few encoders stay loaded, so that a batch of slides pays for loading once."""
    key = (weights.extractor.model_dump_json(), weights.sha256, choose_device(device))
    with _loading:
        _loaded[key] = _loaded.pop(key) if key in _loaded else Encoder(weights, key[2])
        if len(_loaded) > _MOST_LOADED:
            del _loaded[next(iter(_loaded))]
        return _loaded[key]
