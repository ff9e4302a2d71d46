"""Patches in, feature vectors out."""

import math
import threading
import time
from collections.abc import Callable

import numpy as np
import torch
from cachetools import LRUCache, cached
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from ovascope.core.errors import OvascopeError, trace
from ovascope.core.runtime import reuse_freed_memory
from ovascope.features.devices import choose_device, is_out_of_memory, turn_on
from ovascope.features.fast_inference import quick_copy, quick_dtype
from ovascope.features.networks import load_network
from ovascope.features.spot_checks import SpotChecks
from ovascope.features.weights import Weights

INPUT_PX = 224
_COMPILE_AFTER_SECONDS = 30  # about what compiling costs, and more than one slide takes on a GPU


class Encoder:
    """Runs a quick copy of the network, and gives way to the plain one if that fails or strays from it.

    A copy in bfloat16 gives way to one in single precision first.
    Several threads may call it at once. On a GPU they take turns, with those of every other encoder.
    """

    def __init__(self, weights: Weights, device: str) -> None:
        reuse_freed_memory()
        self.extractor = row = weights.extractor
        self.device = torch.device(device)
        # Large batches fall out of a CPU's cache and run slower.
        self.batch_size = {"cuda": 256, "mps": 32}.get(self.device.type, 4)
        self.dtype = quick_dtype(self.device)
        self.quick: nn.Module | None = None
        self._compiled: Callable[[Tensor], Tensor] | None = None
        self._compile_due = _COMPILE_AFTER_SECONDS if self.device.type == "cuda" else math.inf
        self._checks, self._compiled_checks = SpotChecks(), SpotChecks()
        self._seconds, self._changing = 0.0, threading.Lock()
        network = load_network(row, weights.path)
        try:
            with turn_on(device):
                self._move_in(network)
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise self._too_large() from error
            raise

    def _move_in(self, network: nn.Module) -> None:
        self._plain = network.to(self.device)
        self._mean = 255 * torch.tensor(self.extractor.mean, device=self.device).view(3, 1, 1)
        self._std = 255 * torch.tensor(self.extractor.std, device=self.device).view(3, 1, 1)
        self._copy_network()

    def _copy_network(self) -> None:
        try:
            self.quick = quick_copy(self._plain, self.device, self.dtype)
        except (RuntimeError, AttributeError) as error:  # too little memory, or a torch without some operation
            trace(error)

    def _too_large(self) -> OvascopeError:
        return OvascopeError(f"{self.extractor.name} does not fit in the GPU's free memory. Use --device cpu.")

    def buffer(self, shape: tuple[int, ...]) -> NDArray[np.uint8]:
        """Room for a batch of patches, which a GPU can fetch without another copy."""
        return torch.empty(shape, dtype=torch.uint8, pin_memory=self.device.type == "cuda").numpy()

    @torch.inference_mode()
    def __call__(self, patches: NDArray[np.uint8]) -> NDArray[np.float16]:
        parts, done = [np.empty((0, self.extractor.width), np.float16)], 0
        while done < len(patches):
            with turn_on(self.device.type):
                try:
                    parts.append(self._encode(patches[done : done + self.batch_size]))
                    done += len(parts[-1])
                except RuntimeError as error:
                    if not is_out_of_memory(error):
                        raise
                    if self.batch_size == 1:
                        raise self._too_large() from error
                    self.batch_size //= 2
        return np.concatenate(parts)

    def _encode(self, patches: NDArray[np.uint8]) -> NDArray[np.float16]:
        start, images = time.monotonic(), self._prepare(patches)
        features = self._run_quickly(images)
        if features is None:
            features = self._plain(images).half()
            if not features.isfinite().all():
                raise OvascopeError(f"{self.extractor.name} gave features that are not finite. Check its weights.")
        if features.shape[1:] != (self.extractor.width,):
            raise OvascopeError(
                f"{self.extractor.name} gives features of shape {tuple(features.shape[1:])}. Mend its width."
            )
        result = features.cpu().numpy()
        self._seconds += time.monotonic() - start
        return result

    def _run_quickly(self, images: Tensor) -> Tensor | None:
        if (quick := self.quick) is None:
            return None
        if self._seconds > self._compile_due:
            self._compile(quick)
        compiled = self._compiled if len(images) == self.batch_size else None  # another size would compile again
        # A short batch says nothing of the compiled network.
        checks = self._checks if compiled is None else self._compiled_checks
        try:
            with torch.autocast(self.device.type, torch.float16, enabled=self.dtype == torch.float16):
                features = (quick if compiled is None else compiled)(images).half()
            if not features.isfinite().all():  # half precision overflowed on these patches
                return None
            if not checks.are_due() or checks.accept(self._cosines(features[:2], images[:2])):
                return features
        except Exception as error:  # compilers fail in many ways, and none of them need stop the work
            if is_out_of_memory(error):
                raise
            trace(error)
        self._compiled = None
        if compiled is None:
            self._give_up(quick)
        return None

    def _give_up(self, quick: nn.Module) -> None:
        with self._changing:
            if self.quick is quick:  # or another thread has seen to it
                self.quick, self._checks = None, SpotChecks()
                if self.dtype == torch.bfloat16:
                    self.dtype = torch.float32
                    self._copy_network()

    def _compile(self, quick: nn.Module) -> None:
        self._compile_due = math.inf
        try:
            self._compiled = torch.compile(quick, dynamic=False)
        except RuntimeError as error:  # torch refuses at once on a Python that its compiler does not know
            trace(error)

    def _cosines(self, features: Tensor, images: Tensor) -> list[float]:
        return functional.cosine_similarity(features.float(), self._plain(images)).tolist()

    def _prepare(self, patches: NDArray[np.uint8]) -> Tensor:
        images = torch.from_numpy(patches).permute(0, 3, 1, 2)
        if self.device.type == "cuda":  # Apple's GPU cannot resize in this way with every torch, so its CPU does
            images = images.to(self.device, non_blocking=True).float()
        images = functional.interpolate(images, INPUT_PX, mode=self.extractor.resize, antialias=True)
        return images.to(self.device).float().clamp_(0, 255).sub_(self._mean).div_(self._std)


def _identity(weights: Weights, device: str = "auto") -> tuple[str, str, str]:
    return weights.extractor.model_dump_json(), weights.sha256, choose_device(device)


@cached(LRUCache(4), _identity, condition=threading.Condition())
def get_encoder(weights: Weights, device: str = "auto") -> Encoder:
    """The last few encoders stay loaded, so that a batch of slides pays for loading once."""
    return Encoder(weights, choose_device(device))
