"""Choosing where torch computes. Torch is imported only when asked."""

import threading
from contextlib import AbstractContextManager, nullcontext
from functools import cache

from ovascope.core.errors import OvascopeError

_gpu_turn = threading.Lock()
# Only CUDA's allocator raises torch.OutOfMemoryError. Apple's, and CUDA's libraries, raise RuntimeErrors that say so.
_NO_MEMORY = ("out of memory", "Invalid buffer size", "_STATUS_ALLOC_FAILED")


def choose_device(name: str = "auto") -> str:
    import torch

    best = "cpu"
    if torch.cuda.is_available():
        best = "cuda"
    elif torch.backends.mps.is_available():
        best = "mps"
    if name == "auto":
        return best
    kind, _, number = name.partition(":")
    if name in ("cpu", best) or (kind == best == "cuda" and number in map(str, range(torch.cuda.device_count()))):
        return name
    raise OvascopeError(f"This machine has no device {name!r}. Use --device {best}, or leave the option out.")


def turn_on(device: str) -> AbstractContextManager[object]:
    """Hold it while computing. Two threads at once crash Apple's GPU, and can fill any GPU's memory."""
    return nullcontext() if device == "cpu" else _gpu_turn


def is_out_of_memory(error: BaseException) -> bool:
    import torch

    said = isinstance(error, RuntimeError) and any(words in str(error) for words in _NO_MEMORY)
    return said or isinstance(error, torch.OutOfMemoryError)


@cache
def has_onednn() -> bool:
    import torch

    return torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")


def has_bfloat16() -> bool:
    """Whether the CPU has instructions for it. Without them it is slower than single precision."""
    import torch

    return has_onednn() and torch.cpu._is_avx512_bf16_supported()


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
