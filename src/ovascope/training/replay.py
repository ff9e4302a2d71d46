"""Replaying training steps on a GPU, where launching a step's kernels takes longer than running them.

Bags differ in size, so each gets a recording of its own: no padding, and no masks.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import torch
from torch import Tensor

from ovascope.core.errors import trace

Step: TypeAlias = Callable[[], object]
Recorder: TypeAlias = Callable[[Step], Step]


def cuda_recorder() -> Recorder:
    memory = torch.cuda.graph_pool_handle()  # shared, since steps run one at a time and leave nothing in it

    def record(step: Step) -> Step:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=memory, capture_error_mode="thread_local"):
            step()
        return graph.replay

    return record


class Replayer:
    """Computes a bag's gradients. A recording is trusted only after it has given the plain step's gradients."""

    def __init__(self, step: Callable[[int], None], parameters: Sequence[Tensor], record: Recorder | None) -> None:
        self._step, self._parameters, self._record = step, parameters, record
        self.recordings: dict[int, Step] = {}

    def run(self, number: int, may_record: bool) -> None:
        step = partial(self._step, number)
        if self._record and may_record and number not in self.recordings:
            try:
                if (plain := self._gradients(step)).any():  # or any recording would pass
                    recording = self._record(step)
                    if not torch.allclose(self._gradients(recording), plain, rtol=0.05, atol=0.01):
                        raise RuntimeError("A recorded training step gave other gradients than the plain one.")
                    self.recordings[number] = recording
            except RuntimeError as error:
                trace(error)
                self._record, self.recordings = None, {}
        self.recordings.get(number, step)()

    def _gradients(self, step: Step) -> Tensor:
        """Their direction, under the same dropout each time. An overflow, which the scaler skips, counts as none."""
        device = self._parameters[0].device
        for gradient in (p.grad for p in self._parameters if p.grad is not None):
            gradient.zero_()  # or a recording that does nothing would show the last step's
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            step()
        flat = torch.cat([p.grad.flatten() for p in self._parameters if p.grad is not None])
        return (flat / flat.abs().max()).nan_to_num(0)
