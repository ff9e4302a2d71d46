"""Tuning the C allocator for networks that run on the CPU."""

import ctypes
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
