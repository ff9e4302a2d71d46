"""How long an extractor will take on this machine, told before its weights are fetched."""

import platform
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from ovascope.core.digests import digest_of
from ovascope.core.errors import OvascopeError
from ovascope.core.files import write_text
from ovascope.core.folders import cache_folder
from ovascope.core.progress import Job, Progress, duration
from ovascope.core.runtime import isolate_triton
from ovascope.features.devices import choose_device, cores, turn_on
from ovascope.features.extractors import Extractor
from ovascope.slides.opening import stored_bytes
from ovascope.slides.tiling import DEFAULT_MAGNIFICATION

USUAL_TO_SETTLE = 640  # patches
_USUAL_PATCHES = 10_000  # of a resection's slide at 20x
_WORTH_TELLING_SECONDS = 30
_EFFICIENCY = 0.6  # of a whole network, against one large product of matrices
_READ_SECONDS = 0.002  # for a patch, on one core
_PATCH_BYTES = 15_000  # of tissue, as scanners compress it
_SIDE, _TIMINGS = 768, 5


def usual_patches(magnification: int = DEFAULT_MAGNIFICATION) -> float:
    return _USUAL_PATCHES * (magnification / DEFAULT_MAGNIFICATION) ** 2


def seconds_per_patch(extractor: Extractor, device: str = "auto") -> float:
    """A rough figure. It is remembered, since finding it needs torch."""
    memo = cache_folder("speeds") / digest_of(extractor.definition, device, platform.node())[:32]
    with suppress(OSError, ValueError):
        return float(memo.read_text())
    seconds = _operations(extractor) / (_EFFICIENCY * _operations_per_second(device)) + _READ_SECONDS / cores()
    with suppress(OvascopeError):  # a read-only cache is still of use
        write_text(memo, str(seconds))
    return seconds


def forecast(work: str, patches: float, extractors: list[Extractor], device: str) -> Job[None]:
    """Tells the user of long work. `work` has {} where the time goes."""
    seconds = patches * sum(seconds_per_patch(extractor, device) for extractor in extractors)
    if seconds >= _WORTH_TELLING_SECONDS:
        yield Progress(work.format(duration(seconds)), announce=True)


def likely_patches(slides: Iterable[Path | None], most_each: float) -> float:
    """Without opening them: a small file cannot hold many patches."""
    sizes = [stored_bytes(path) if path else None for path in slides]
    return sum(most_each if size is None else min(most_each, size / _PATCH_BYTES) for size in sizes)


def forecast_slides(
    slides: Sequence[Path | None], most_each: float, extractors: list[Extractor], device: str
) -> Job[None]:
    work = f"{len(slides)} slides take about {{}} here, unless they have been read before."
    if (patches := likely_patches(slides, most_each)) > USUAL_TO_SETTLE:  # for fewer, even asking would take longer
        yield from forecast(work, patches, extractors, device)


def _operations(extractor: Extractor) -> int:
    isolate_triton()  # the counter imports it
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    from ovascope.features.encoder import INPUT_PX
    from ovascope.features.networks import build_network

    with torch.device("meta"), torch.no_grad():
        network = build_network(extractor).eval()
        with FlopCounterMode(display=False) as counter:
            network(torch.empty(1, 3, INPUT_PX, INPUT_PX))
    return counter.get_total_flops()


@cache
def _operations_per_second(name: str) -> float:
    import torch

    from ovascope.features.fast_inference import quick_dtype

    device = torch.device(choose_device(name))
    side = _SIDE if device.type == "cpu" else 4 * _SIDE
    matrix, seconds = torch.ones(side, side, dtype=quick_dtype(device), device=device), []
    with turn_on(device.type):
        for _ in range(_TIMINGS):
            start = time.perf_counter()
            (matrix @ matrix)[0, 0].item()  # which waits for a GPU
            seconds.append(time.perf_counter() - start)
    return 2 * side**3 / min(seconds)
