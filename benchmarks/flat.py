"""A flat image: `decode FILE` only streams it, and `pyramid FILE` builds the viewer's pyramid."""

import json
import resource
import sys
import time

import pyvips

from ovascope import open_slide
from ovascope.core.progress import finish
from ovascope.slides.pyramid import build_pyramid

what, path = sys.argv[1:]
image, start = pyvips.Image.new_from_file(path, access="sequential"), time.perf_counter()
if what == "pyramid":
    finish(build_pyramid(open_slide(path)))
else:
    for top in range(0, image.height, 64):
        pyvips.Region.new(image).fetch(0, top, image.width, min(64, image.height - top))
seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
print(json.dumps({"seconds": seconds, "megabytes": peak, "gigapixels": image.width * image.height / 1e9}))
