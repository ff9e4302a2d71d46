"""Keeping the cache under its cap. Only files with Ovascope's own kind of name are ever removed."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ovascope.core.errors import OvascopeError
from ovascope.core.folders import cache_folder

PARTS = ("features", "pyramids", "training", "prompts", "digests")
_OUR_NAME = re.compile(r"\.?[0-9a-f]{16,64}(\.(h5|pieces|tiff|npz|part))?")
_DEFAULT_GB = 50


class Item(NamedTuple):
    used: float
    size: int
    path: Path


def cap_bytes() -> float:
    text = os.environ.get("OVASCOPE_CACHE_GB") or str(_DEFAULT_GB)
    if not re.fullmatch(r"\d+(\.\d+)?", text):
        raise OvascopeError(f"OVASCOPE_CACHE_GB is {text!r}. Set it to a number of gigabytes, such as 50.")
    return float(text) * 1e9


def items(part: str) -> list[Item]:
    found = []
    for path in cache_folder(part).glob("*"):
        if _OUR_NAME.fullmatch(path.name):
            with suppress(FileNotFoundError):  # another process may be clearing too
                size = sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())
                found.append(Item(path.stat().st_mtime, size, path))
    return found


def mark_used(path: Path) -> None:
    with suppress(OSError):  # a read-only cache is still of use
        os.utime(path)


def remove(path: Path) -> None:
    with suppress(OSError):  # Windows keeps a file that is open; it goes the next time
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def trim(keep: Path) -> None:
    """Drop what was used longest ago. Pyramids go first: they take minutes to make, and features hours."""
    pyramids, features = sorted(items("pyramids")), sorted(items("features"))
    excess = sum(item.size for item in pyramids + features) - cap_bytes()
    for item in pyramids + features:
        if excess > 0 and item.path != keep:
            remove(item.path)
            excess -= item.size
