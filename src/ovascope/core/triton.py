"""Keeping triton from crashing a process that has drawn with Mesa."""

import ctypes
import importlib.util
import os
from functools import cache
from pathlib import Path
from types import ModuleType


@cache
def isolate_triton() -> None:
    """Call before importing timm or torch.optim, which import triton where it is installed.

    Triton and Mesa each carry their own LLVM. Loaded after Mesa, triton binds to Mesa's and crashes.
    Loading its library first with RTLD_DEEPBIND binds it to its own; the import then finds it loaded.
    """
    spec = importlib.util.find_spec("triton")
    if spec and spec.origin and hasattr(os, "RTLD_DEEPBIND"):
        for library in Path(spec.origin).parent.glob("_C/libtriton*.so"):
            ctypes.CDLL(str(library), mode=os.RTLD_NOW | os.RTLD_DEEPBIND)


def import_timm() -> ModuleType:
    isolate_triton()
    return importlib.import_module("timm")
