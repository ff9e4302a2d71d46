"""Table 2: what each aggregator costs on this machine, at the paper's sizes."""

import statistics
import time
from collections.abc import Sequence

import torch

from ovascope.core.progress import Job, Progress
from ovascope.core.runtime import isolate_triton
from ovascope.features.devices import choose_device
from ovascope.models.aggregators import AGGREGATORS
from ovascope.study.statistics import Rows

PATCHES, WIDTH, CLASSES = 7864, 1024, 4


def complexity_table(aggregators: Sequence[str], device: str) -> Job[Rows]:
    isolate_triton()
    from torch.utils.flop_counter import FlopCounterMode  # imports triton

    device, rows = choose_device(device), []
    on_gpu = device.startswith("cuda")
    for done, name in enumerate(aggregators):
        yield Progress("Timing the aggregators", done, len(aggregators))
        with torch.device("meta"), FlopCounterMode(display=False) as counter:
            AGGREGATORS[name](WIDTH, CLASSES).eval()(torch.empty(PATCHES, WIDTH))
        network, bag = AGGREGATORS[name](WIDTH, CLASSES).to(device).eval(), torch.randn(PATCHES, WIDTH, device=device)
        seconds = []
        with torch.inference_mode(), torch.autocast("cuda", torch.float16, enabled=on_gpu):
            for _ in range(51 if on_gpu else 4):
                start = time.perf_counter()
                network(bag).cpu()
                seconds.append(time.perf_counter() - start)
        rows.append(
            {
                "aggregator": name,
                "parameters": sum(parameter.numel() for parameter in network.parameters()),
                "gflops": counter.get_total_flops() / 1e9,
                "milliseconds": 1000 * statistics.median(seconds[1:]),
                "device": torch.cuda.get_device_name(device) if on_gpu else device,
            }
        )
    return rows
