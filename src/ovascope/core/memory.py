"""Tuning the C allocator and Python's collector."""

import ctypes
import gc
import platform
from functools import cache

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # mallopt's option numbers


@cache
def reuse_freed_memory() -> None:
    """glibc hands each large tensor back to the system, and the next one pays for fresh pages again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_TRIM_THRESHOLD, 256 << 20)


@cache
def spare_lasting_objects() -> None:
    """Call once torch is loaded. napari collects garbage at each layer's removal, and would search all its objects."""
    gc.freeze()
