"""The layers that every patch of a slide passes through, and so take most of an aggregator's time."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from ovascope.features.devices import has_onednn

HIDDEN = 512
_PATCHES_AT_ONCE = 4096
_WORTH_CONVERTING = 1 << 18  # rows times outputs


def product(rows: Tensor, matrix: Tensor, bias: Tensor | None = None) -> Tensor:
    """`functional.linear`. Torch's usual library for it, MKL, runs at half of oneDNN's speed on AMD's cores."""
    if rows.is_cpu and rows.ndim == 2 and len(rows) * len(matrix) >= _WORTH_CONVERTING and has_onednn():
        return functional.linear(rows.to_mkldnn(), matrix, bias).to_dense()
    return functional.linear(rows, matrix, bias)


class PatchLinear(nn.Linear):
    def forward(self, rows: Tensor) -> Tensor:
        return product(rows, self.weight, self.bias)


def in_parts(layer: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
    """Without gradients, so that a large slide needs room for little more than the result."""
    result = rows.new_empty((len(rows), layer(rows[:1].float()).shape[1]), dtype=torch.float32)
    for part, room in zip(rows.split(_PATCHES_AT_ONCE), result.split(_PATCHES_AT_ONCE), strict=True):
        room.copy_(layer(part.float()))
    return result


class Gate(nn.Module):
    def __init__(self, outputs: int = 1) -> None:
        super().__init__()
        self.v, self.u, self.w = PatchLinear(HIDDEN, 256), PatchLinear(HIDDEN, 256), nn.Linear(256, outputs)

    def forward(self, hidden: Tensor) -> Tensor:
        return in_parts(self._scores, hidden) if torch.is_inference_mode_enabled() else self._scores(hidden)

    def _scores(self, hidden: Tensor) -> Tensor:
        return self.w(self.v(hidden).tanh() * self.u(hidden).sigmoid())
