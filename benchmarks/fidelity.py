"""The cosine of each default feature vector to the plain single-precision network's: SLIDE PATCHES EXTRACTOR...

With GPU=1, a CPU runs what a GPU would: float16, compiled. That checks the arithmetic, and says nothing of speed.
"""

import os
import sys

import numpy as np

from ovascope import open_slide
from ovascope.core.progress import finish
from ovascope.features import encoder, fast_inference
from ovascope.features.extractors import get_extractor
from ovascope.features.order import spread_order
from ovascope.features.similarity import unit
from ovascope.features.weights import find_weights
from ovascope.slides.tiling import find_patches, read_patch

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
    quick = network(pixels)
    path_taken = (
        "plain" if network.quick is None else f"{network.dtype}{', compiled' * (network._compiled is not None)}"
    )
    network.quick = None
    cosines = (unit(quick) * unit(network(pixels))).sum(axis=1)
    print(
        f"{network.extractor.name} ({path_taken}), {len(pixels)} patches: "
        f"least {cosines.min():.5f}, median {np.median(cosines):.5f}"
    )
