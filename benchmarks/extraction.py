"""From the slide file to features on disk: TOOL EXTRACTOR SLIDE.

The pathology networks get random weights. `none` is no network at all, and shows how fast a GPU could be fed.
"""

import json
import os
import resource
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import timm
import torch
from torchvision.transforms import v2

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
NETWORKS = {"ctranspath": ("swin_tiny_patch4_window7_224", {}), "uni": ("vit_large_patch16_224", {"init_values": 1e-5})}
PEER_NETWORKS = NETWORKS | {"dinov2-large": ("vit_large_patch14_dinov2", {"img_size": 224})}
TRANSFORM = v2.Compose(
    [
        v2.ToImage(),
        v2.Resize(224),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    ]
)


def plain_network(name):
    if name == "none":
        return lambda images: images[:, :, 0, 0].clone()
    architecture, arguments = PEER_NETWORKS.get(name, (name, {}))
    network = timm.create_model(architecture, num_classes=0, **arguments).eval().to(DEVICE)
    with torch.no_grad():
        network(torch.zeros(8, 3, 224, 224, device=DEVICE))
    return network


def ovascope(name, slide):
    import safetensors.torch

    from ovascope import open_slide
    from ovascope.core.progress import finish
    from ovascope.features.encoder import get_encoder
    from ovascope.features.extraction import extract
    from ovascope.features.extractors import get_extractor
    from ovascope.features.networks import build_network
    from ovascope.features.weights import find_weights

    row = get_extractor("resnet18" if name == "none" else name)
    if file := Path("weights").absolute() if name in NETWORKS else None:
        safetensors.torch.save_file(build_network(row).state_dict(), file)
    weights = finish(find_weights(row, file))
    (encoder := get_encoder(weights))(np.full((8, 256, 256, 3), 180, np.uint8))
    if name == "none":  # with a GPU's threads and batches
        encoder.device, encoder.batch_size = torch.device("meta"), 64
        encoder._encode = lambda patches: np.ones((len(patches), row.width), np.float16)
    return lambda: len(finish(extract(open_slide(slide), [weights.spec("default")]))[0])


def lazyslide(name, slide):
    import lazyslide as zs
    from wsidata import open_wsi

    network = plain_network(name)

    def work():
        wsi = open_wsi(slide, store="out.zarr")
        zs.pp.find_tissues(wsi)
        zs.pp.tile_tissues(wsi, 256, mpp=0.5)
        zs.tl.feature_extraction(wsi, network, transform=TRANSFORM, device=DEVICE, pbar=False)
        wsi.write()
        return len(wsi.shapes["tiles"])

    return work


def dataloader(name, slide):
    """What most labs run: an OpenSlide read and a Pillow resize for each patch, in batches of 64."""
    import openslide
    from PIL import Image

    from ovascope import open_slide
    from ovascope.core.progress import finish
    from ovascope.slides.tiling import find_patches

    Image.MAX_IMAGE_PIXELS = None  # OpenSlide hands a flat image to Pillow, which holds all of it in memory
    network, patches, handle = plain_network(name), finish(find_patches(open_slide(slide))), openslide.open_slide(slide)

    def read(corners):
        images = (
            handle.read_region(corner, 0, (patches.size,) * 2).convert("RGB").resize((224, 224)) for corner in corners
        )
        return torch.stack([TRANSFORM(image) for image in images])

    def work():
        loader = torch.utils.data.DataLoader(
            patches.corners.tolist(), 64, num_workers=os.cpu_count() * 3 // 4, collate_fn=read
        )
        with torch.inference_mode(), torch.autocast("cuda", torch.float16, enabled=DEVICE == "cuda"):
            np.save("features.npy", torch.cat([network(batch.to(DEVICE)).cpu() for batch in loader]))
        return len(patches)

    return work


def processor_seconds():
    """Of this process and of its readers, living or ended."""
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return sum(sum(process.cpu_times()[:4]) for process in family)


if __name__ == "__main__":
    tool, *inputs = sys.argv[1:]
    work = globals()[tool](*inputs)
    start, used = time.perf_counter(), processor_seconds()
    patches, seconds = work(), time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    times = {"seconds": seconds, "processor_seconds": processor_seconds() - used}
    print(json.dumps({"rate": patches / seconds, **times, "patches": patches, "megabytes": peak}))
