"""One network over a slide of so many PATCHES, with UNI's 1,024 features each."""

import json
import resource
import sys
import time

import torch

from ovascope.models.aggregators import AGGREGATORS

bag, network = torch.ones(int(sys.argv[1]), 1024, dtype=torch.float16), AGGREGATORS["abmil"](1024, 2).eval()
network.explain(bag[:10])
before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
network.explain(bag)
steps = {
    "`abmil` over them, s": time.perf_counter() - start,
    "Their features, MB": bag.nbytes / 1e6,
    "What `abmil` needs besides, MB": (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1000,
}
print(json.dumps({"steps": steps}))
