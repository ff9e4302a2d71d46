"""From Analyse to a settled call, in a window that has been open for a while: SLIDE MODEL."""

import json
import os
import sys
from pathlib import Path

from window import analysis, current, has_call, idle, until

import ovascope

path, model = sys.argv[1:]
analysis.choose(ovascope.load_model(model))
until(idle, lambda: current.open(Path(path)))
seconds, _ = until(has_call, analysis.analyse)
print(
    json.dumps({"seconds": seconds, "read": analysis.result.analysed, "patches": len(analysis.result.bag)}), flush=True
)
os._exit(0)
