"""Choosing where torch computes. Torch is imported only when asked."""

import threading
from functools import cache

from ovascope.core.errors import OvascopeError


def choose_device(name: str = "auto") -> str:
    import torch

    best = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    if name == "auto":
        return best
    kind, _, number = name.partition(":")
    if name in ("cpu", best) or (kind == best == "cuda" and number in map(str, range(torch.cuda.device_count()))):
        return name
    raise OvascopeError(f"This machine has no device {name!r}. Use --device {best}, or leave the option out.")


@cache
def has_onednn() -> bool:
    import torch

    return torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")


@cache
def cores() -> int:
    """As many as the machine and OMP_NUM_THREADS allow."""
    import torch

    return torch.get_num_threads()


def keep_to_one_core() -> None:
    """For the rest of this thread's life, and in no other thread."""
    import torch

    # Torch takes the last number that any thread set as its default for new threads, so one more sets it back.
    restore = threading.Thread(target=torch.set_num_threads, args=(cores(),))
    torch.get_num_threads()  # or a thread's first operation would apply that default
    torch.set_num_threads(1)
    restore.start()
    restore.join()
