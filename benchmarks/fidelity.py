"""The cosine of each default feature vector to the plain single-precision network's: SLIDE PATCHES EXTRACTOR...

With GPU=1, a CPU runs what a GPU would: float16, compiled. That checks the arithmetic, and says nothing of speed.
"""

import os
import sys
import time

import numpy as np

from ovascope import open_slide
from ovascope.core.progress import finish
from ovascope.features import encoder, fast_inference
from ovascope.features.extractors import get_extractor
from ovascope.features.order import spread_order
from ovascope.features.similarity import unit
from ovascope.features.weights import find_weights
from ovascope.slides.tiling import find_patches, read_patch


def timed(network, pixels):
    """Unit features, and the processor's milliseconds for each patch."""
    start = time.process_time()
    return unit(network(pixels)), 1000 * (time.process_time() - start) / len(pixels)


path, count, *names = sys.argv[1:]
slide = open_slide(path)
patches = finish(find_patches(slide))
corners = patches.corners[spread_order(patches)[: int(count)]].tolist()
pixels = np.stack([read_patch(slide, x, y, patches.size) for x, y in corners])
if as_gpu := os.environ.get("GPU"):
    import torch

    encoder.quick_dtype, fast_inference.has_onednn = lambda device: torch.float16, lambda: False
for name in names:
    network = encoder.get_encoder(finish(find_weights(get_extractor(name))))
    if as_gpu:
        network._compile_due = -1
    quick, quick_ms = timed(network, pixels)
    regrouped = unit(network(pixels[:7][::-1].copy()))[::-1]
    path_taken = "plain" if network.quick is None else str(network.dtype)
    if network._compiled is not None:
        path_taken += ", compiled"
    network.quick = None
    plain, plain_ms = timed(network, pixels)
    cosines = (quick * plain).sum(axis=1)
    print(
        f"{network.extractor.name} ({path_taken}), {len(pixels)} patches: "
        f"least {cosines.min():.5f}, mean {cosines.mean():.5f}; "
        f"least in other batches {(regrouped * quick[:7]).sum(axis=1).min():.6f}; "
        f"{quick_ms:.1f} ms a patch, and {plain_ms:.1f} plain",
        flush=True,
    )
