"""Choosing where torch computes. Torch is imported only when asked."""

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
